"""The list of cases, and the links between it and the reports, in headless Chromium."""

import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from custom_components import reports
from custom_components.io import Volume, read_json, write_json
from custom_components.morphometry.doubt import Doubt
from tests.reports.test_browser import HOSTILE, NO_WEBGL, SCREENS, overflowing, page  # noqa: F401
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
    return index.locator("#cohort tbody tr:visible .case-name").all_inner_texts()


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
    assert index.inner_text("tr:target .case-name") == HOSTILE
    assert index.get_by_role("link", name="no page").count() == 0


def test_it_fits_small_screens_and_large_text(index):
    for screen in SCREENS:
        assert overflowing(index, *screen) == [], screen


def test_a_printed_list_has_plain_headings_and_says_that_it_is_filtered(index):
    index.select_option("#show", "doubtful")
    index.fill("#search", "reason")
    index.emulate_media(media="print")
    head = index.inner_text("thead")
    assert "Filtered to 2 of 6 cases. Doubtful" in head and "Search for “reason”" in head and "Review score" in head
    # Chromium repeats neither a sticky heading nor a button on the later pages.
    assert index.locator("th").first.evaluate("(one) => getComputedStyle(one).position") == "static"
    assert index.locator("th button").first.evaluate("(one) => one.getClientRects().length") == 0


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "out")


def relist(folder, **changes):
    """Write the list again, with more to say of some cases."""
    cases = {name: {"case": name, "status": "done"} for name in (*SCORES, "empty")}
    write_cohort(folder, AORTA, [case | changes.get(name, {}) for name, case in cases.items()])


def remeasure(folder, change):
    change(values := read_json(folder / "measurements.json"))
    write_json(folder / "measurements.json", values)


def test_the_greatest_diameter_may_be_in_the_chest_or_an_iliac_artery(index, copy):
    for name, segment, size in (("case 10", "thoracic", 162), ("no page", "left_iliac", 120)):
        part = {"max_diameter_mm": size, "reasons": {}}
        remeasure(copy / name, lambda values: values["segments"].update({segment: part}))  # noqa: B023
    relist(copy)
    index.goto((copy / "index.html").as_uri())
    index.get_by_role("button", name="Greatest diameter anywhere").click()
    cells = [text.split() for text in index.locator("[data-label^=Greatest]").all_inner_texts()]
    assert cells[:2] == [["162.0", "mm", "chest"], ["120.0", "mm", "left", "iliac"]] and cells[-1] == ["–"]
    assert listed(index)[:3] == ["case 10", "no page", HOSTILE]


def test_reviews_are_shown_counted_and_filtered(index, copy):
    changes = {
        "case 9": {"verdict": "accepted", "reviewer": "<b>Ng", "review_note": "A <i>stent", "mask_source": "corrected"},
        "case 10": {"verdict": "excluded", "mask_source": "automatic"},
        "no page": {"mask_source": "pointed"},
        HOSTILE: {"status": "outdated", "error": "Its mask has changed.", "mask_source": "given"},
    }
    relist(copy, **changes)
    index.goto((copy / "index.html").as_uri())
    assert "3 measured, 1 with nothing to measure, 1 outdated, 0 failed." in index.inner_text("header")
    assert index.inner_text("#progress") == "1 accepted, 1 excluded, 3 not reviewed yet. 2 corrected."
    assert all(words in index.inner_text(".accepted") for words in ("Accepted by <b>Ng", "A <i>stent", "Corrected"))
    assert "Outdated. Its mask has changed." in index.inner_text(".outdated")
    assert not index.locator(".outdated :is(a, img, .number)").count()
    expected = {"unreviewed": [HOSTILE, "empty", "no page"], "accepted": ["case 9"], "excluded": ["case 10"]}
    for choice, names in (expected | {"corrected": ["case 9", "no page"], "outdated": [HOSTILE], "failed": []}).items():
        index.select_option("#show", choice)
        assert listed(index) == names


@pytest.fixture(params=["offline", "served"])
def address(request, copy):
    """Where the list is. A server gives it at the folder's address, and the reports link to it as index.html."""
    if request.param == "offline":
        yield (copy / "index.html").as_uri()
        return
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=copy)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def take_next(tab):
    with tab.expect_navigation():
        tab.click("#next-case")
    tab.wait_for_selector("nav, #filters:not([hidden])")
    return tab.inner_text("h1")


def test_next_case_keeps_the_order_and_the_filter_in_a_new_tab(index, address):
    index.context.add_init_script(NO_WEBGL)
    index.goto(address)
    index.get_by_role("button", name="Case").click()
    index.select_option("#show", "measured")
    with index.context.expect_page() as new:
        index.get_by_role("link", name="case 9").click(modifiers=["ControlOrMeta"])
    assert take_next(new.value) == "case 10"
    index.select_option("#show", "failed")  # the other tab goes on as it began
    assert take_next(new.value) == HOSTILE


def test_next_case_goes_on_from_a_case_that_was_corrected_and_accepted(index, address, copy):
    index.goto(address)
    index.select_option("#show", "unreviewed")
    index.get_by_role("link", name="case 9").click()
    remeasure(copy / "case 9", lambda values: values.update(review_score=0))  # so it now ranks last
    relist(copy, **{"case 9": {"verdict": "accepted"}, HOSTILE: {"verdict": "excluded"}})
    assert take_next(index) == "case 10"
    take_next(index)
    assert listed(index) == ["empty", "no page", "case 10"] and "after" not in index.url


@pytest.mark.parametrize("bundle", BOTH)
def test_results_of_the_first_release_are_listed_with_no_score(page, bundle, tmp_path):  # noqa: F811
    shutil.unpack_archive(Path(__file__).parents[1] / "releases/0.1.0.tar.xz", tmp_path, filter="data")
    out, names = tmp_path / bundle / "results", ["Smith_0", "Smith_1"]
    write_cohort(out, bundle, [{"case": name, "status": "done", "error": None} for name in names])
    page.goto((out / "index.html").as_uri())
    assert listed(page) == names and not page.locator(".failed").count()
    assert "2 from an earlier release, with no review score" in page.inner_text(".finding")
