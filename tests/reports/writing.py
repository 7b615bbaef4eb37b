"""The reports' writers, given their task's page and layout as a run gives them."""

from custom_components import reports
from custom_components.reports.written import Written
from tests.toys import TASKS


def write_case(folder, result):
    reports.write_case(folder, result, TASKS[result.bundle].page(result))


def write_cohort(folder, bundle, cases):
    reports.write_cohort(Written(folder), bundle, TASKS[bundle].title, TASKS[bundle].layout, cases)
