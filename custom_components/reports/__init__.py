"""Results as files: JSON, STL, CSV and offline HTML."""

from .case import write_case
from .cohort import write_cohort
from .result import CaseResult

__all__ = ["CaseResult", "write_case", "write_cohort"]
