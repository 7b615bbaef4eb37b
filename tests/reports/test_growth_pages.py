"""The growth pages in headless Chromium."""

import io

import numpy as np
import pytest
from matplotlib.image import imread

from custom_components.errors import UserError
from custom_components.io import write_volume
from custom_components.reports.tables import write_csv
from custom_components.workflows.growth import growth
from tests.matching.patients import abdomen, head, posed
from tests.reports.test_browser import page  # noqa: F401
from tests.toys import AORTA, HEAD, run, table

# ruff: noqa: F811
PATIENT = '=../患者 #2?<img src=x onerror="window.ran=1"><script>window.ran=1<!--'


def study(folder, bundle, first, second):
    for case, (scan, mask) in {"first": first, "second": second}.items():
        write_volume(folder / "scans" / f"{case}.nii.gz", scan)
        write_volume(folder / "masks" / f"{case}.nii.gz", mask)
    run(bundle, "measure", dataset_dir=folder / "masks", output_dir=folder / "out")
    rows = [("first", PATIENT, "2020-01-01"), ("second", PATIENT, "2022-01-01"), ("x", "lost", ""), ("y", "lost", "")]
    columns = ["case", "patient", "date"]
    write_csv(folder / "visits.csv", [dict(zip(columns, row, strict=True)) for row in rows], columns)
    with pytest.raises(UserError, match="1 could not be compared"):
        growth(folder / "out", folder / "visits.csv", folder / "d", image_dir=folder / "scans")
    return folder / "d"


@pytest.fixture(scope="module")
def aortas(tmp_path_factory):
    later = abdomen(1, 48, -20, 150, posed((4, 0, 8), (0, 9, 50)), (1.8, 1.8, 2.5))
    return study(tmp_path_factory.mktemp("aortas"), AORTA, abdomen(1, 40, 0, 120, posed(), (2, 2, 2)), later)


def opened(page, folder):
    page.goto((folder / "growth.html").as_uri())
    page.get_by_role("link", name=PATIENT).click()
    page.wait_for_url("**/patients/*.html")
    assert all(page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)"))


def test_the_list_puts_failures_first_and_every_link_resolves(page, aortas):
    page.goto((aortas / "growth.html").as_uri())
    failed, grown = page.locator("tr").all_inner_texts()[1:]
    assert "lost" in failed and "x has no date" in failed and "Abdominal: grown by" in grown
    links = page.evaluate("[...document.links].map((link) => link.href)")
    assert sorted(links) == sorted(path.as_uri() for path in (aortas / "growth.csv", *aortas.glob("patients/*")))
    opened(page, aortas)
    page.get_by_role("link", name="All patients").click()
    page.wait_for_url("**/growth.html")


def test_users_text_stays_text(page, aortas):
    opened(page, aortas)
    assert page.inner_text("h1") == PATIENT and page.evaluate("window.ran") is None
    assert table(aortas / "growth.csv")[0]["patient"] == f"'{PATIENT}"


def test_a_patients_page_shows_the_tables_figures_and_colours_only_the_sac(page, aortas):
    opened(page, aortas)
    row = table(aortas / "growth.csv")[1]
    shown = [float(cell) for cell in page.locator(".growth-changed td.number").all_inner_texts()[:4]]
    assert shown == pytest.approx(
        [float(row[key]) for key in ("from_mm", "to_mm", "change_mm", "mm_per_year")], abs=0.06
    )
    assert page.locator(".growth-profile img").count() == 1 and page.locator(".growth-sections img").count() == 2
    pixels = imread(io.BytesIO(page.locator(".growth-wall img").screenshot()))
    red, _, blue = np.moveaxis(pixels[:, : pixels.shape[1] // 5, :3], -1, 0)
    rows = np.flatnonzero((red > blue + 0.25).any(axis=1)) / len(pixels)
    assert 0.25 < rows[0] < 0.5 < rows[-1] < 0.8
    page.set_viewport_size({"width": 768, "height": 1000})
    assert page.evaluate("document.documentElement.scrollWidth") == 768


def test_a_heads_page_has_a_card_for_each_lesion(page, tmp_path):
    earlier = head(1, {(-10, 0, 7): 6, (10, 0, 6): 4}, posed(), (0.8, 0.8, 0.8))
    later = head(1, {(-10, 0, 8): 8, (0, 3.5, 3): 5}, posed((15, 0, -8), (0, 50, 90)), (0.7, 0.7, 1))
    opened(page, study(tmp_path, HEAD, earlier, later))
    assert page.locator("h3").all_inner_texts() == ["Lesion 1: grown", "Lesion 2: vanished", "Lesion 3: new"]
    assert page.locator(".growth-sections img").count() == 6 and page.locator(".growth-wall").count() == 1
