"""The list of cases, and the links between it and the reports, in headless Chromium."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from custom_components import reports
from custom_components.io import Volume, read_json, write_json
from custom_components.morphometry.doubt import Doubt
from tests.reports.test_browser import HOSTILE, NO_WEBGL, browser, page  # noqa: F401
from tests.reports.writing import write_case, write_cohort
from tests.toys import AORTA, BOTH, TASKS

SCORES = {"case 10": 0.2, "case 9": 0.7, HOSTILE: 0.4, "no page": 0.6}
DIAMETERS = {"case 10": 9.5, "case 9": 41, HOSTILE: 100, "no page": 30}
BY_URGENCY = ["broken", "empty", "case 9", "no page", HOSTILE, "case 10"]


@pytest.fixture(scope="module")
def folder(aorta, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    for name, score in SCORES.items():
        morphometry = replace(aorta.morphometry, doubts=[Doubt("test", score, f"A reason of {score}.")])
        result = replace(aorta, name=name, morphometry=morphometry, warnings=aorta.warnings * (name == "case 10"))
        if name == "no page":
            reports.write_case(folder / name, result, None)
        else:
            write_case(folder / name, result)
        values = read_json(folder / name / "measurements.json")
        values["segments"]["abdominal"]["max_diameter_mm"] = DIAMETERS[name]
        write_json(folder / name / "measurements.json", values)
    empty = Volume(np.zeros_like(aorta.mask.array), aorta.mask.affine)
    write_case(folder / "empty", TASKS[AORTA].describe("empty", empty, None))
    cases = [{"case": name, "status": "done", "error": None} for name in (*SCORES, "empty")]
    write_cohort(folder, AORTA, [*cases, {"case": "broken", "status": "failed", "error": "It is truncated."}])
    return folder


@pytest.fixture
def index(page, folder):  # noqa: F811
    page.add_init_script(NO_WEBGL)
    page.goto((folder / "index.html").as_uri())
    return page


def listed(index):
    return index.locator("#cohort tbody tr:visible bdi").all_inner_texts()


def test_it_opens_with_the_doubtful_first_and_counts_no_empty_mask_as_measured(index):
    assert listed(index) == BY_URGENCY
    assert index.inner_text(".finding").startswith("4 measured, 1 with nothing to measure, 1 failed. 3 doubtful.")
    assert "bifurcation" not in index.inner_text("#cohort")
    widths = "Promise.all([...document.images].map((image) => image.decode().then(() => image.naturalWidth)))"
    assert index.evaluate(widths) == [240] * len(SCORES)


def test_columns_sort_as_numbers_or_names_with_gaps_last(index):
    index.get_by_role("button", name="Abdominal diameter").click()
    assert listed(index) == [HOSTILE, "case 9", "no page", "case 10", "broken", "empty"]
    index.get_by_role("button", name="Abdominal diameter").click()
    assert listed(index) == ["case 10", "no page", "case 9", HOSTILE, "broken", "empty"]
    index.get_by_role("button", name="Case").click()
    assert listed(index) == ["broken", "case 9", "case 10", "empty", "no page", HOSTILE]
    index.get_by_role("button", name="Review score").click()
    assert listed(index) == BY_URGENCY


def test_each_filter_and_the_search(index):
    expected = {"doubtful": BY_URGENCY[1:4], "warned": ["case 10"], "measured": BY_URGENCY[2:]}
    for choice, names in (expected | {"unmeasured": ["empty"], "failed": ["broken"], "": BY_URGENCY}).items():
        index.select_option("#show", choice)
        assert listed(index) == names
    index.fill("#search", "0.7 REASON")
    assert listed(index) == ["case 9"] and index.inner_text("#count") == "1 of 6 shown"


def follow(index, name):
    """Open a report, and take "Next case" until the list comes back."""
    index.get_by_role("link", name=name).click()
    seen = []
    while True:
        index.wait_for_selector("nav, #filters:not([hidden])")
        if not index.locator("nav").count():
            return seen
        seen.append(index.inner_text("h1"))
        with index.expect_navigation():
            index.get_by_role("link", name="Next case").click()


def test_next_case_follows_the_list_as_the_reader_left_it(index):
    assert follow(index, "empty") == ["empty", "case 9", HOSTILE, "case 10"]
    assert "That was the last case." in index.inner_text("main")
    index.get_by_role("button", name="Abdominal diameter").click()
    index.select_option("#show", "measured")
    assert follow(index, HOSTILE) == [HOSTILE, "case 9", "case 10"]
    assert index.input_value("#show") == "measured"


def test_a_report_in_a_subfolder_links_back_to_its_row(index):
    index.get_by_role("link", name=HOSTILE).click()
    index.get_by_role("link", name="All cases").click()
    assert index.inner_text("tr:target bdi") == HOSTILE
    assert index.get_by_role("link", name="no page").count() == 0


def test_it_fits_a_tablet(index):
    index.set_viewport_size({"width": 768, "height": 1024})
    overflows = "[...document.querySelectorAll('html, td, th')].some((one) => one.scrollWidth > one.clientWidth + 1)"
    assert not index.evaluate(overflows)


@pytest.mark.parametrize("bundle", BOTH)
def test_results_of_the_first_release_are_listed_with_no_score(page, bundle, tmp_path):  # noqa: F811
    shutil.unpack_archive(Path(__file__).parents[1] / "releases/0.1.0.tar.xz", tmp_path, filter="data")
    out, names = tmp_path / bundle / "results", ["Smith_0", "Smith_1"]
    write_cohort(out, bundle, [{"case": name, "status": "done", "error": None} for name in names])
    page.goto((out / "index.html").as_uri())
    assert listed(page) == names and not page.locator(".failed").count()
    assert "2 from an earlier release, with no review score" in page.inner_text(".finding")
