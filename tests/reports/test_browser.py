"""The pages in headless Chromium."""

import io
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread

from custom_components.reports.case.verdict import write_verdict
from tests.reports.writing import write_case, write_cohort

HOSTILE = 'site 1/患者 #2?<img src=x onerror="window.ran=1"><script>window.ran=1<!--'
SCREENS = [(768, 100), (768, 150), (1024, 100), (1080, 150), (1440, 150), (400, 100)]  # pixels, and text in percent
NO_WEBGL = "HTMLCanvasElement.prototype.getContext = () => null"


@pytest.fixture
def page(browser):
    """A page that fails the test if it logs an error or asks for anything but itself."""
    context = browser.new_context(viewport={"width": 1080, "height": 700})
    context.set_default_timeout(120_000)
    page = context.new_page()
    errors, requests = [], []
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: None if request.is_navigation_request() else requests.append(request.url))
    yield page
    context.close()
    assert not errors
    assert not [url for url in requests if not url.startswith(("data:", "blob:"))]


@pytest.fixture(scope="module")
def output(aorta, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    write_case(folder / HOSTILE, replace(aorta, name=HOSTILE))
    failure = {"case": "broken", "status": "failed", "error": HOSTILE}
    write_cohort(folder, aorta.bundle, [{"case": HOSTILE, "status": "done", "error": None}, failure])
    return folder


def opened(page, folder):
    """A report with its viewer started and open."""
    page.goto((folder / "report.html").as_uri())
    page.wait_for_selector("#viewer.ready", state="attached")
    page.get_by_role("button", name="Open the viewer").click()
    return page


def settle(page):
    page.wait_for_selector("#viewer:not([aria-busy=true])")


def overflowing(page, width, text_percent):
    """The elements that leave the screen or cut off their own text, in a window of this width."""
    page.set_viewport_size({"width": width, "height": 1024})
    page.evaluate(f"document.documentElement.style.fontSize = '{15 * text_percent / 100}px'")
    return page.evaluate("""[...document.querySelectorAll("html, main, main *:not(input, select)")].filter((one) =>
        one.getBoundingClientRect().right > innerWidth + 1 || (one.clientWidth && one.scrollWidth > one.clientWidth + 1)
        || (getComputedStyle(one).overflowY === "hidden" && one.scrollHeight > one.clientHeight + 1)
    ).map((one) => one.outerHTML.slice(0, 80))""")


def colours(page, selector):
    """Where a canvas shows the first label's red and the second's blue, as (row, column) pairs."""
    pixels = imread(io.BytesIO(page.locator(selector).screenshot()))
    red, green, blue = np.moveaxis(pixels[..., :3], -1, 0)
    is_crosshair = green - blue > red - green
    return np.argwhere((red > green + 0.12) & (red > blue + 0.12) & ~is_crosshair), np.argwhere(
        (blue > red + 0.08) & (green > red)
    )


def test_the_viewer_draws_the_aorta_the_right_way_round(page, output):
    opened(page, output / HOSTILE)
    lumen, thrombus = colours(page, "#surfaces")
    assert len(lumen) > 500 and len(thrombus) > 500
    assert (thrombus.mean(axis=0) < lumen.mean(axis=0)).all()  # from the front, right and superior is left and up
    assert min(map(len, colours(page, "#slices"))) > 500
    values_at = """(ras) => viewers.slices.volumes.map((volume) => volume.getValue(...volume.mm2vox(ras)))"""
    assert page.evaluate(values_at, [0, 0, 20]) == [pytest.approx(350, abs=40), 1]
    assert page.evaluate(values_at, [18, 18, 52])[1] == 2
    assert page.evaluate(values_at, [-18, 18, 52])[1] == 0


def test_the_viewer_jumps_to_a_lesion(page, lesions, tmp_path):
    write_case(tmp_path, lesions)
    assert opened(page, tmp_path).locator(".card").count() == 2
    assert len(colours(page, "#surfaces")[0]) > 200
    page.get_by_role("button", name="Lesion 2").click()
    settle(page)
    position = page.evaluate("Array.from(viewers.slices.frac2mm(viewers.slices.scene.crosshairPos))")
    assert position[:3] == pytest.approx([-8, 3.5, 0], abs=0.7)


def test_the_report_reads_and_prints_without_webgl(page, output, aorta):
    page.add_init_script(NO_WEBGL)
    page.goto((output / HOSTILE / "report.html").as_uri())
    page.get_by_role("button", name="Open the viewer").click()
    assert "needs JavaScript and WebGL" in page.inner_text("#viewer")
    assert f"{aorta.morphometry.values['aneurysm']['max_diameter_mm']:.1f}" in page.inner_text(".tile")
    drawn = page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)")
    assert len(drawn) >= 5 and all(drawn)
    page.emulate_media(media="print")
    assert not page.locator("#viewer").is_visible()
    assert page.locator(".warnings").is_visible()


def test_users_text_stays_text_and_the_index_links_to_the_report(page, output):
    page.add_init_script(NO_WEBGL)
    page.goto((output / "index.html").as_uri())
    assert HOSTILE in page.inner_text(".failed") and page.evaluate("window.ran") is None
    page.get_by_role("link", name=HOSTILE).click()
    page.wait_for_url("**/report.html")
    assert page.inner_text("h1") == HOSTILE and page.evaluate("window.ran") is None
    assert page.inner_text(".warnings") == "A <i>warning</i>."
    assert "a test <b>model</b>" in page.inner_text(".facts")


@pytest.mark.parametrize("case", ["aorta", "lesions"])
def test_a_report_fits_small_screens_and_large_text(page, case, request, tmp_path):
    write_case(tmp_path, request.getfixturevalue(case))
    page.add_init_script(NO_WEBGL)
    page.goto((tmp_path / "report.html").as_uri())
    for screen in SCREENS:
        assert overflowing(page, *screen) == [], screen


def test_a_report_says_where_its_mask_came_from_and_shows_the_verdict(page, lesions, tmp_path):
    write_case(tmp_path, replace(lesions, mask_source="corrected"))
    write_verdict(tmp_path, tmp_path, {"verdict": "excluded", "reviewer": "<b>Ng", "review_note": "Motion"})
    page.add_init_script(NO_WEBGL)
    page.goto((tmp_path / "report.html").as_uri())
    assert "A mask that a person corrected" in page.inner_text("header")
    assert page.inner_text("#verdict") == "Excluded by <b>Ng. Note: Motion"
