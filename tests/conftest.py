import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("ANEURYSM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("real scans are not here: name their folder in ANEURYSM_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """``trained(bundle)`` gives a toy data set and a model that has learnt it. Do not write into either."""
    from tests import toys

    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared

    def trained(bundle):
        data, model = shared / bundle / "data", shared / bundle / "model"
        with FileLock(shared / f"{bundle}.lock"):
            if not (model / "done").exists():
                toys.write_dataset(data, bundle, range(6))
                toys.train(bundle, data, model, epochs=10, patches_per_scan=10, lr_decay=0.5, decay_epochs=3)
                (model / "done").touch()
        return data, model

    return trained


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        flags = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]  # WebGL without a GPU
        yield driver.chromium.launch(executable_path=path, args=flags)
