"""Every control of a report's viewer, in headless Chromium."""

import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread

from custom_components.errors import Notice
from custom_components.io import Volume
from custom_components.io.points import LESION_KINDS, read_points
from custom_components.lesions.evidence import Candidate, Evidence, Lesion
from custom_components.morphometry.aorta import POINT_KINDS
from custom_components.morphometry.grid import sample, world_bounds
from custom_components.reports.case.viewer import view_of
from tests.reports.test_browser import NO_WEBGL, SCREENS, colours, opened, overflowing, page, settle  # noqa: F401
from tests.reports.writing import write_case
from tests.toys import AORTA, HEAD, TASKS

# ruff: noqa: F811
NAME = 'Müller, "the second"'
CROSSHAIR = "Array.from(viewers.slices.frac2mm(viewers.slices.scene.crosshairPos)).slice(0, 3)"
VALUES = f"viewers.slices.volumes.map((volume) => volume.getValue(...volume.mm2vox({CROSSHAIR})))"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    settle(page)


def choose(page, label, option):
    page.get_by_label(label).select_option(option)
    settle(page)


def pixels(page):
    return imread(io.BytesIO(page.locator("#slices").screenshot()))[..., :3]


def points_in(line, kinds, folder):
    (folder / "points.csv").write_text(f"case,kind,r_mm,a_mm,s_mm\n{line}\n", encoding="utf-8")
    return read_points(folder / "points.csv", kinds)


@pytest.fixture(scope="module")
def folder(aorta, tmp_path_factory):
    write_case(folder := tmp_path_factory.mktemp("case"), replace(aorta, name=NAME))
    return folder


def test_mask_window_view_and_zoom_change_the_picture_and_reset_restores_it(page, folder):
    first = pixels(opened(page, folder))
    choose(page, "View", "Axial")
    filled = sum(map(len, colours(page, "#slices")))
    choose(page, "Mask", "Outline")
    assert all(100 < len(one) < filled / 5 for one in colours(page, "#slices"))
    choose(page, "Mask", "Hidden")
    assert sum(map(len, colours(page, "#slices"))) == 0

    def grey():
        image = pixels(page)[..., 2]
        return np.median(image[image > 0.05])

    assert grey() == pytest.approx((35 + 150) / 800, abs=0.03)  # the tissue has 35 HU
    choose(page, "Window", "Soft tissue")
    assert grey() == pytest.approx((35 + 160) / 400, abs=0.03)
    lumen = np.count_nonzero(pixels(page).min(axis=2) > 0.9)
    press(page, "Zoom in")
    assert np.count_nonzero(pixels(page).min(axis=2) > 0.9) == pytest.approx(1.5**2 * lumen, rel=0.15)
    press(page, "Zoom out")
    assert np.count_nonzero(pixels(page).min(axis=2) > 0.9) == lumen
    for name in ("Zoom in", "Reset"):
        press(page, name)
    assert np.abs(pixels(page) - first).mean() < 1e-4


def test_a_click_gives_a_line_that_points_reads_back(page, folder, aorta, tmp_path):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    choose(opened(page, folder), "View", "Axial")
    press(page, "Zoom in")
    row, column = colours(page, "#slices")[0].mean(axis=0)
    page.locator("#slices").click(position={"x": column, "y": row})
    choose(page, "The crosshair", "renal")
    press(page, "Copy")
    page.get_by_role("button", name="Copied").wait_for()
    (point,) = points_in(page.evaluate("navigator.clipboard.readText()"), POINT_KINDS, tmp_path)[NAME]
    assert point.kind == "renal" and point.ras_mm[:2] == pytest.approx((0, 0), abs=1.5)  # the lumen's axis
    press(page, "Next slice")
    assert 0.5 < float(page.input_value("#point-line").rpartition(",")[2]) - point.ras_mm[2] < 2
    press(page, "Previous slice")
    assert page.evaluate(CROSSHAIR)[2] == pytest.approx(point.ras_mm[2], abs=0.7)


@pytest.mark.parametrize("canvas", ["#slices", "#surfaces"])
def test_the_wheel_scrolls_the_page(page, folder, canvas):
    opened(page, folder).evaluate("scrollTo(0, 400)")
    page.locator(canvas).hover()
    height, place = page.evaluate("scrollY"), page.evaluate(CROSSHAIR)
    page.mouse.wheel(0, -150)
    page.wait_for_function(f"() => scrollY < {height} - 100")
    assert page.evaluate(CROSSHAIR) == place


def test_shift_and_the_wheel_move_through_the_slices(page, folder):
    choose(opened(page, folder), "View", "Axial")
    page.locator("#slices").hover()
    height, place = page.evaluate("scrollY"), page.evaluate(CROSSHAIR)
    page.keyboard.down("Shift")
    page.mouse.wheel(0, 100)
    page.wait_for_function(f"() => Math.abs({CROSSHAIR}[2] - {place[2]}) > 0.5")
    assert page.evaluate("scrollY") == height


@pytest.fixture(scope="module")
def crowded():
    """Seven cubes and a single voxel, all over a head, and a bright candidate that is not in the mask."""
    mask = Volume(np.zeros((260, 260, 160), np.uint8), np.diag([-0.5, 0.5, 0.5, 1]))
    for number in range(7):
        x, y, z = 20 + 25 * number, 20 + 30 * number, 20 + 15 * number
        mask.array[x : x + 12 - number, y : y + 12 - number, z : z + 12 - number] = 1
    mask.array[250, 9, 151] = 1
    scan = Volume(np.where(mask.array, 400, 35).astype(np.int16), mask.affine)
    scan.array[38:43, 218:223, 58:63] = 300
    known = Evidence(0.1, [Lesion([-12.75, 12.75, 12.75], 0.62, True)], [Candidate(0.41, [-20, 110, 30], 3.5, 15.6)])
    return TASKS[HEAD].describe(NAME, mask, scan, evidence=known.as_json())


def test_every_lesion_and_candidate_has_a_button_that_lands_on_it(page, crowded, tmp_path):
    write_case(tmp_path, crowded)
    opened(page, tmp_path)
    for lesion in crowded.morphometry.values["lesions"]:
        press(page, f"Lesion {lesion['number']}")
        assert page.evaluate(CROSSHAIR) == pytest.approx(lesion["centroid_ras_mm"], abs=0.5)
        assert page.evaluate(VALUES) == [pytest.approx(400, abs=6), 1]
    assert lesion["number"] == 8 and sample(crowded.mask, np.array([page.evaluate(CROSSHAIR)]), order=0) == 1
    press(page, "Whole region")
    assert page.evaluate(VALUES)[1] == 1 and page.evaluate("viewers.slices.volumes[0].dims[1]") > 120
    assert "pointed at, confidence 0.62" in page.inner_text(".card h2")
    page.locator(".candidate button").click()
    settle(page)
    assert page.evaluate(VALUES) == [pytest.approx(300, abs=6), 0] and page.locator(".candidate img").count() == 3
    (point,) = points_in(page.inner_text(".candidate code"), LESION_KINDS, tmp_path)[NAME]
    assert (point.kind, point.ras_mm) == ("aneurysm", (-20, 110, 30))
    page.locator(".review li", has_text="speck").get_by_role("button").click()
    settle(page)
    assert page.evaluate(CROSSHAIR) == pytest.approx([-125, 4.5, 75.5], abs=0.1)


def test_a_missed_aorta_can_be_pointed_at(page, aorta, tmp_path):
    empty = Volume(np.zeros_like(aorta.mask.array), aorta.mask.affine)
    write_case(tmp_path, TASKS[AORTA].describe("empty", empty, aorta.scan))
    assert opened(page, tmp_path).input_value("#point-line").startswith("empty,aorta,")
    page.evaluate("caseViewer.goTo([0, 0, 40])")  # the lumen's axis
    assert page.evaluate(VALUES) == [pytest.approx(350, abs=40), 0]


def test_a_small_report_is_under_a_megabyte(lesions, tmp_path):
    write_case(tmp_path, lesions)
    assert (tmp_path / "report.html").stat().st_size < 1_000_000


def test_the_margin_of_each_printed_page_names_its_case(page, aorta, tmp_path):
    name = "Müller &amp; </style> 7"
    write_case(tmp_path, replace(aorta, name=name))
    page.add_init_script(NO_WEBGL)
    page.goto((tmp_path / "report.html").as_uri())
    margins = """[...document.styleSheets[0].cssRules].filter((rule) => rule instanceof CSSPageRule)
        .flatMap((rule) => [...rule.cssRules]).map((margin) => margin.style.content)"""
    assert f'"{name} · Abdominal aorta"' in page.evaluate(margins)


def kind_in_line(page):
    return page.input_value("#point-line").rsplit(",", 4)[1]


def test_the_kind_suits_each_place_and_reset_keeps_the_point(page, crowded, tmp_path):
    write_case(tmp_path, crowded)
    press(opened(page, tmp_path), "Lesion 2")
    assert kind_in_line(page) == "not_aneurysm"
    press(page, "Candidate 1")
    assert kind_in_line(page) == "aneurysm"
    choose(page, "The crosshair", "not_aneurysm")
    press(page, "Next slice")
    line = page.input_value("#point-line")
    press(page, "Reset")
    assert page.input_value("#point-line") == line and kind_in_line(page) == "not_aneurysm"
    page.evaluate("caseViewer.goTo([-60, 20, 60])")
    assert kind_in_line(page) == "aneurysm"


def test_an_aorta_offers_no_line_until_its_kind_is_known(page, aorta, tmp_path):
    values = aorta.morphometry.values
    renal = {"ras_mm": [0, 0, 70], "position_mm": 10, "source": "estimated"}
    values = values | {"landmarks": values["landmarks"] | {"lowest_renal": renal}}
    write_case(tmp_path, replace(aorta, morphometry=replace(aorta.morphometry, values=values)))
    press(opened(page, tmp_path), "Lowest renal")
    press(page, "Previous slice")
    assert kind_in_line(page) == "renal"
    press(page, "Widest section")
    assert page.input_value("#point-line") == "" and page.is_disabled("#copy")


@pytest.fixture(scope="module")
def doubtful(crowded, tmp_path_factory):
    """One lesion, and 24 candidates of 2 mm that are spread over the head and grow brighter by 10 HU each."""
    mask = Volume(np.zeros_like(crowded.mask.array), crowded.mask.affine)
    mask.array[20:30, 20:30, 20:30] = 1
    scan, marks = Volume(np.where(mask.array, 400, 35).astype(np.int16), mask.affine), []
    for number, cell in enumerate(np.array(list(np.ndindex(4, 3, 2))) * (60, 90, 90) + (60, 50, 40), 1):
        scan.array[tuple(map(slice, cell - 2, cell + 3))] = 200 + 10 * number
        marks.append(Candidate(0.4, (cell * (-0.5, 0.5, 0.5)).tolist(), 2, 8))
    result = TASKS[HEAD].describe("many", mask, scan, evidence=Evidence(0.1, [], marks).as_json())
    write_case(folder := tmp_path_factory.mktemp("many"), result)
    return folder


@pytest.mark.parametrize("width", [768, 1366])
def test_the_last_candidate_has_a_close_up_in_sight_of_its_card(page, doubtful, width):
    page.set_viewport_size({"width": width, "height": 900})
    page.goto((doubtful / "report.html").as_uri())
    button = page.locator(".candidate").last.get_by_role("button")
    button.click()
    settle(page)
    is_in_sight = """(one) => {
        const { x, y, width, height } = one.getBoundingClientRect();
        return document.elementFromPoint(x + width / 2, y + height / 2) === one;
    }"""
    assert button.evaluate(is_in_sight) and page.locator("#slices").evaluate(is_in_sight)
    assert page.inner_text("#place-name") == "Candidate 24"
    assert page.inner_text("#place") == "RAS −120.0, 115.0, 65.0 mm · about 438 HU · not in the mask · 0.5 mm voxels"
    assert "440\xa0HU" in page.locator(".candidate").last.inner_text()
    page.keyboard.press("Escape")
    assert not page.is_visible("#slices")


def test_many_candidates_print_on_few_pages_and_fit_small_screens(page, doubtful):
    page.add_init_script(NO_WEBGL)
    page.goto((doubtful / "report.html").as_uri())
    assert page.locator(".candidate img").count() == 3 * 24
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 3
    for screen in SCREENS:
        assert overflowing(page, *screen) == [], screen


def test_the_3d_pane_centres_on_the_chosen_lesion(page, crowded, tmp_path):
    write_case(tmp_path, crowded)
    box = opened(page, tmp_path).locator("#surfaces").bounding_box()
    for lesion in crowded.morphometry.values["lesions"][::6]:
        press(page, f"Lesion {lesion['number']}")
        assert page.evaluate("viewers.surfaces.pivot3D") == pytest.approx(lesion["point_ras_mm"], abs=0.01)
        from_middle = np.abs(colours(page, "#surfaces")[0] - [box["height"] / 2, box["width"] / 2]).max(axis=1)
        assert np.count_nonzero(from_middle < 10) > 200  # of 400 pixels, some of which are the crosshair's


def test_a_head_with_no_finding_shows_the_whole_scan(page, lesions, tmp_path):
    empty = Volume(np.zeros_like(lesions.mask.array), lesions.mask.affine)
    write_case(tmp_path, TASKS[HEAD].describe("none", empty, lesions.scan))
    opened(page, tmp_path).evaluate("caseViewer.goTo([8, 0, 5])")
    assert page.input_value("#point-line") == "none,aneurysm,8.00,0.00,5.00"
    assert page.evaluate(VALUES) == [pytest.approx(350, abs=40), 0]


def test_a_warning_leads_to_its_place_however_far_from_the_mask(page, crowded, tmp_path):
    mask = Volume(np.zeros_like(crowded.mask.array), crowded.mask.affine)
    mask.array[20:32, 20:32, 20:32] = 1
    places = {"It was removed.": (-20, 110, 30), "It was mistyped.": (4000, 0, 0)}
    warnings = [Notice(text, text, place) for text, place in places.items()]
    write_case(tmp_path, TASKS[HEAD].describe("far", mask, crowded.scan, warnings=[*warnings, Notice("c", "Nowhere.")]))
    assert opened(page, tmp_path).locator(".warnings button").count() == 2
    for (text, place), hu in zip(places.items(), (300, -300), strict=True):
        page.locator(".warnings li", has_text=text).get_by_role("button").click()
        settle(page)
        assert page.evaluate(CROSSHAIR) == pytest.approx(place, abs=0.01) and page.inner_text("#place-name") == text
        assert page.evaluate(VALUES) == [pytest.approx(hu, abs=6), 0]
    assert "−300 HU or less" in page.inner_text("#place")
    press(page, "Lesion 1")
    press(page, "Whole region")
    assert re.search(r"0\.\d mm voxels", page.inner_text("#place"))  # the mistyped place made nothing coarse


def test_another_script_finds_its_hooks(page, crowded, tmp_path):
    write_case(tmp_path, crowded)
    page.add_init_script("document.addEventListener('viewer-ready', () => (window.kinds = caseViewer.pointKinds))")
    assert opened(page, tmp_path).evaluate("kinds") == list(LESION_KINDS)
    assert page.inner_html("#viewer-actions") == "" and page.locator("#point-controls #copy, a#next-case").count() == 2
    for kind in ("lesion", "candidate"):
        given = page.locator(f"[data-kind={kind}]").evaluate_all("(all) => all.map((one) => one.dataset.ras)")
        expected = [list(one["point_ras_mm"]) for one in crowded.morphometry.values[f"{kind}s"]]
        assert [list(map(float, ras.split(","))) for ras in given] == expected


def test_a_reload_returns_to_the_same_view(page, crowded, tmp_path):
    write_case(tmp_path, crowded)
    press(opened(page, tmp_path), "Lesion 3")
    for label, option in {"View": "Coronal", "Window": "Soft tissue", "Mask": "Outline"}.items():
        choose(page, label, option)
    press(page, "Zoom in")
    before, state = pixels(page), json.loads(page.evaluate("JSON.stringify(caseViewer.state())"))
    page.reload()
    page.wait_for_selector("#viewer.ready", state="attached")
    page.evaluate("(state) => caseViewer.restore(state)", state)
    assert page.evaluate("caseViewer.state()") == state | {"place": pytest.approx(state["place"], abs=1e-3)}
    assert state["open"] and np.abs(pixels(page) - before).mean() < 1e-4


def test_another_script_can_show_more_of_the_scan(page, crowded, tmp_path):
    mask = Volume(np.zeros_like(crowded.mask.array), crowded.mask.affine)
    mask.array[20:32, 20:32, 20:32] = 1
    write_case(tmp_path, TASKS[HEAD].describe("one", mask, crowded.scan))
    opened(page, tmp_path).evaluate("caseViewer.goTo([-20, 110, 30])")
    assert "outside" in page.inner_text("#place") and page.evaluate("caseViewer.ras()") == pytest.approx(
        [-20, 110, 30], abs=0.01
    )
    whole = view_of(mask, crowded.scan, world_bounds(mask), 1.0)
    page.evaluate("(view) => caseViewer.showView(view, [-20, 110, 30])", whole)
    assert page.evaluate(VALUES) == [pytest.approx(300, abs=6), 0]
    press(page, "Lesion 1")
    assert (
        page.evaluate(VALUES) == [pytest.approx(400, abs=6), 1] and page.evaluate("caseViewer.state().view") == "added"
    )
