"""``python -m benchmarks.speed.index``: how long the list of 1,000 aortas takes to write, open, sort and filter."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from custom_components.io import read_json, write_json
from custom_components.reports import write_case, write_cohort
from custom_components.reports.case.files import MEASUREMENTS, THUMBNAIL
from custom_components.reports.cohort.listing import INDEX
from custom_components.reports.written import Written
from custom_components.simulation.simulators import simulate_case

from ..anatomies import AORTA, TASKS

CASES = 1000
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


@contextmanager
def timed(what: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    print(f"RESULT {what}: {time.perf_counter() - started:.2f} s")


def fill(folder: Path) -> list[str]:
    """With one simulated case under many names and scores."""
    scan, label = simulate_case(TASKS[AORTA], 0)
    write_case(folder, TASKS[AORTA].describe("case", label, scan), None)
    values, picture = read_json(folder / MEASUREMENTS), (folder / THUMBNAIL).read_bytes()
    names = [f"case_{number}" for number in range(CASES)]
    for name, score in zip(names, np.random.default_rng(0).random(CASES), strict=True):
        write_json(folder / name / MEASUREMENTS, values | {"review_score": round(score, 3)})
        (folder / name / THUMBNAIL).write_bytes(picture + name.encode())  # or the browser would decode only one
    return names


def main(folder: Path) -> None:
    task, cases = TASKS[AORTA], [{"case": name, "status": "done", "error": None} for name in fill(folder)]
    with timed("write"):
        write_cohort(Written(folder), task.name, task.title, task.layout, cases)
    print(f"RESULT size: {(folder / INDEX).stat().st_size / 1e6:.1f} MB")
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        with timed("open"):
            page.goto((folder / INDEX).as_uri())
            page.evaluate(PAINTED)
        with timed("sort"):
            page.evaluate("document.querySelector('th button').click()")
            page.evaluate(PAINTED)
        with timed("filter"):
            page.select_option("#show", "doubtful")
            page.evaluate(PAINTED)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
