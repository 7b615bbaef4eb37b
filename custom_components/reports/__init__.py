"""Results as files: JSON, STL, CSV and offline HTML."""

from .case.files import write_case
from .case.result import CaseResult
from .cohort.listing import write_cohort

__all__ = ["CaseResult", "write_case", "write_cohort"]
