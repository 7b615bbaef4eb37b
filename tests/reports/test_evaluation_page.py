"""The evaluation page in headless Chromium."""

import re
from pathlib import Path
from urllib.parse import unquote, urlparse

import numpy as np
import pytest

from custom_components.morphometry.lesion import measure as lesions
from tests.io.writers import write_nifti
from tests.reports.test_browser import page  # noqa: F401
from tests.toys import AORTA, BOTH, HEAD, read, run, toy_scan

NAMES = ("good", "shifted #1 <b>é", "wrong")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Three cases for each bundle, whose labels agree less and less with their scans."""
    folder = tmp_path_factory.mktemp("data")
    for bundle in BOTH:
        for seed, (name, shift) in enumerate(zip(NAMES, (0, 3, 10), strict=True), start=50):
            hu, label, affine = toy_scan(bundle, seed)
            write_nifti(folder / bundle / "images" / f"{name}.nii.gz", hu, affine)
            write_nifti(folder / bundle / "labels" / f"{name}.nii.gz", np.roll(label, shift, 1), affine)
    return folder


@pytest.mark.parametrize(("bundle", "report"), [(HEAD, True), (HEAD, False), (AORTA, True)])
def test_cases_are_listed_worst_first_with_live_links_on_a_tablet(page, trained, data, bundle, report, tmp_path):  # noqa: F811
    run(bundle, "evaluate", dataset_dir=data / bundle, ckpt_dir=trained(bundle)[1], output_dir=tmp_path, report=report)
    page.set_viewport_size({"width": 768, "height": 1024})
    page.goto((tmp_path / "evaluation.html").as_uri())
    assert page.locator("#case-list .case").all_inner_texts() == list(NAMES[::-1])
    links = [Path(unquote(urlparse(url).path)) for url in page.eval_on_selector_all("a", "all => all.map(a => a.href)")]
    assert all(link.is_file() for link in links)
    expected = [tmp_path / name / file for name in NAMES[::-1] for file in ("surfaces.png", "report.html")]
    assert [link for link in links if link.parent != tmp_path] == expected * report
    assert not re.findall(r"\w+_\w+", page.inner_text("main"))
    overflowing = "all => all.filter(part => part.scrollWidth > part.clientWidth).length"
    assert page.eval_on_selector_all("html, main, .wide", overflowing) == 0
    if bundle == HEAD:
        last = read(tmp_path / "summary.json")["lesions"]["froc"]["curve"][-1]
        assert (last["sensitivity"], last["false_positives_per_scan"]) == (2 / 3, 1 / 3)
        assert page.locator("#rates tr").nth(2).locator("td").all_inner_texts()[:2] == ["0.5", "0.67"]
        assert page.get_by_alt_text("against false marks").evaluate("image => image.naturalWidth") > 0


def test_each_mask_is_measured_once(trained, data, tmp_path, monkeypatch):
    measured, find_neck = [], lesions.find_neck
    monkeypatch.setattr(lesions, "find_neck", lambda *given: measured.append(1) or find_neck(*given))
    flags = {"dataset_dir": data / HEAD, "report": False}
    run(HEAD, "evaluate", **flags, ckpt_dir=trained(HEAD)[1], output_dir=tmp_path / "own")
    assert len(measured) == 2 * len(NAMES)  # a prediction and a label each
    run(HEAD, "evaluate", **flags, prediction_dir=tmp_path / "own", output_dir=tmp_path / "again")
    own, again = (read(tmp_path / name / "summary.json") for name in ("own", "again"))
    assert (own["agreement"], own["lesions"]) == (again["agreement"], again["lesions"])
