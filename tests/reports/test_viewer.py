"""Every control of a report's viewer, in headless Chromium."""

import io
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread

from custom_components.io import Volume
from custom_components.io.points import LESION_KINDS, read_points
from custom_components.morphometry.aorta import POINT_KINDS
from custom_components.morphometry.grid import sample
from custom_components.transforms.evidence import Candidate, Evidence, Lesion
from tests.reports.test_browser import NO_WEBGL, browser, colours, page  # noqa: F401
from tests.reports.writing import write_case
from tests.toys import AORTA, HEAD, TASKS

# ruff: noqa: F811
NAME = 'Müller, "the second"'
CROSSHAIR = "Array.from(viewers.slices.frac2mm(viewers.slices.scene.crosshairPos)).slice(0, 3)"
VALUES = f"viewers.slices.volumes.map((volume) => volume.getValue(...volume.mm2vox({CROSSHAIR})))"


def opened(page, folder):
    page.goto((folder / "report.html").as_uri())
    page.wait_for_selector("#viewer.ready")
    return page


def settle(page):
    page.wait_for_selector("#viewer:not([aria-busy=true])")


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
    for name in ("Zoom in", "Next slice", "Reset"):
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
    opened(page, folder).locator(canvas).hover()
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
