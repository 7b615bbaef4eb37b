"""Measuring what has changed in a results folder."""

import logging
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from ..io import Source, find_scans
from ..io.layouts.references import scans_of
from ..io.source import VOLUME_SUFFIXES, absolute, has_suffix
from ..reports.cohort.listing import COHORT_FILES
from ..results.folder import Results
from ..results.jobs import conclude, run_jobs, running, tabulating, update_job
from ..results.outliner import stored_outliner
from ..results.sources import ScanFile
from ..results.update import Request

logger = logging.getLogger(__name__)


def update(folder: Path, *, image_dir: Path | None = None, hu_offset: float = 0) -> None:
    """``image_dir`` is needed only where the folder does not know its scans, or they have moved."""
    results = Results.open(folder)
    with running(results, COHORT_FILES):
        names, outliner = results.names(), partial(stored_outliner, results)
        scans = scans_in(results, image_dir, names, hu_offset) if image_dir else {}
        results.sources.remember(scans, image_dir)
        with tabulating(results, "update", None) as statuses:
            jobs = {name: update_job(results, name, Request(scan=scans.get(name), outliner=outliner)) for name in names}
            statuses += run_jobs(results, jobs, "Updating")
        for file in sorted(folder.glob("[!.]*")):
            if has_suffix(file, VOLUME_SUFFIXES) and absolute(file) not in results.sources.scan_paths():
                logger.warning(
                    "%s lies in no case's folder, so it was not measured. If it is a correction, move it there.", file
                )
        conclude(statuses, folder)


def scans_in(results: Results, image_dir: Path, names: Iterable[str], hu_offset: float = 0) -> dict[str, ScanFile]:
    """Each case's scan: the one of its name, or the only one in its folder."""
    results.sources.given.append(image_dir)
    found, scans = find_scans(image_dir, exclude=[results.path]), {}
    for name in names:
        labels = [Source(name, Path(), (), case=folder) for folder in (name, "")]
        if source := next(iter(scans_of(labels, found).values()), None):
            known = results.known_scan(name)
            scans[name] = ScanFile(source, hu_offset or (known.hu_offset if known else 0))
    return scans
