"""Checking a labelled data set."""

from ..datasets.inputs import Inputs
from ..datasets.inspection import inspect_all, read_case, refuse, summarise, undeclared_labels
from ..datasets.split import split_cases


def check(inputs: Inputs) -> None:
    """Print the summary, and raise one error that lists every problem."""
    cases, problems = inputs.labelled()
    facts, problems = inspect_all(cases, problems, lambda case: read_case(inputs, case)[2])
    print(summarise(facts, cases))
    refuse(problems or undeclared_labels(inputs, facts))
    split_cases(cases, [case["digest"] for case in facts], (1, 0, 0), seed=0)  # refuses a copied scan on two sides
    print("No problems found.")
