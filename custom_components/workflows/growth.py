"""Growth from each of a patient's visits to the next."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..errors import Fault, UserError
from ..io.dicom.study_date import study_date
from ..io.visits import Listed, read_visits
from ..matching import Comparison, Mismatch, Visit
from ..memory import is_out_of_memory, out_of_memory
from ..reports.growth.files import FAILED, INDEX, ONE_VISIT, GrowthFolder, Pair
from ..reports.written import Written
from ..results.case import Case
from ..results.folder import Results
from ..results.lock import claim
from ..results.outliner import stored_outliner
from ..results.review import EXCLUDED
from ..results.sources import ScanFile
from ..results.update import Request
from ..results.visit import visit_of
from ..rules import suggestion
from ..tasks.follow_up import FollowUp, follow_up_of
from .update import scans_in

DAYS_A_YEAR = 365.25
LONGEST_YEARS = 40  # beyond this a year was mistyped, or one date is an anonymiser's

logger = logging.getLogger(__name__)


def growth(
    results: Path,
    visits: Path,
    output_dir: Path,
    *,
    image_dir: Path | None = None,
    date_order: str | None = None,
    hu_offset: float = 0,
    overwrite: bool = False,
) -> None:
    """A patient or a pair that cannot be compared costs only itself, and the run then ends with an error."""
    measured = Results.open(results)
    follow_up, names = follow_up_of(measured.task.name), measured.names()
    patients: dict[str, list[Listed]] = {}
    for visit in read_visits(visits, names, date_order):
        patients.setdefault(visit.patient, []).append(visit)
    if all(len(listed) == 1 for listed in patients.values()):
        raise UserError(f"No patient has two visits in {visits}. Give one patient's scans the same name under patient.")
    if follow_up.needs_scans and not (image_dir or measured.sources.scan_paths()):
        raise UserError(
            "Lesions are paired by registering the scans. Give their folder with --image_dir.", Fault.SETTING
        )
    cases = [visit.case for listed in patients.values() for visit in listed]
    study = _Study(follow_up, measured, names, scans_in(measured, image_dir, cases, hu_offset) if image_dir else None)
    with claim(output_dir):
        task = follow_up.task
        folder = GrowthFolder(Written(output_dir, overwrite=overwrite), task.name, task.title, list(patients))
        for patient in tqdm(sorted(patients), desc="Growth", unit="patient"):
            pairs, pictures = study.follow(patients[patient])
            if pairs:
                shareable = [replace(one, error=one.error and measured.sources.hide_paths(one.error)) for one in pairs]
                folder.add(patient, shareable, pictures)
        folder.finish()
    _conclude(folder.studied, output_dir)


@dataclass(frozen=True, eq=False)
class _Study:
    """``scans`` are those of ``--image_dir``. Without it, the results folder says where they are."""

    follow_up: FollowUp
    results: Results
    names: list[str]
    scans: dict[str, ScanFile] | None

    def follow(self, listed: list[Listed]) -> tuple[list[Pair], list[dict[str, Any] | None]]:
        """A patient's pairs of successive visits, and the pictures of each."""
        if excluded := [visit for visit in listed if self._is_excluded(visit.case)]:
            logger.info("Left out, as the review excluded them: %s", ", ".join(visit.case for visit in excluded))
        if len(excluded) == len(listed):
            return [], []
        listed = [visit for visit in listed if visit not in excluded]
        if len(listed) == 1:
            return [Pair(listed[0].case, status=ONE_VISIT)], [None]
        typed = {visit.case for visit in listed if visit.day}
        try:
            timeline = self._timeline(listed, typed)
        except UserError as error:
            return [_failed(Pair(), error)], [None]
        read, previous = lru_cache(2)(self._read), None
        pairs: list[Pair] = []
        pictures: list[dict[str, Any] | None] = []
        for (first_day, first), (last_day, last) in pairwise(timeline):
            years = (last_day - first_day).days / DAYS_A_YEAR
            if doubt := self._doubt_about_dates(first, last, typed):
                pairs.append(_failed(Pair(first, last), doubt))
                pictures.append(None)
                continue
            try:
                comparison: Comparison = self.follow_up.compare(read(first), read(last), previous)
                pair, drawn, previous = Pair.of(comparison, years), self.follow_up.pictures(comparison), comparison
            except Exception as error:  # even a fault of ours must not cost the other patients
                pair, drawn = _failed(Pair(first, last, round(years, 4)), error), None
            pairs.append(pair)
            pictures.append(drawn)
        return pairs, pictures

    def _timeline(self, listed: list[Listed], typed: set[str]) -> list[tuple[date, str]]:
        """The messages name no date, as they go into the results."""
        timeline = sorted((self._day(visit), visit.case) for visit in listed)
        for (first_day, first), (last_day, last) in pairwise(timeline):
            if (first in typed) != (last in typed):
                continue  # that pair is refused for its true cause
            if first_day == last_day:
                advice = "List one scan for each visit, such as the arterial phase, or correct the dates."
                raise Mismatch("same_date", f"{first} and {last} have the same date. {advice}")
            if (last_day - first_day).days > LONGEST_YEARS * DAYS_A_YEAR:
                raise Mismatch(
                    "far_apart", f"{first} and {last} are over {LONGEST_YEARS} years apart. Check their dates."
                )
        return timeline

    def _doubt_about_dates(self, first: str, last: str, typed: set[str]) -> Mismatch | None:
        """Anonymisers shift the headers' dates. That keeps their order, but no interval to a typed date."""
        if (first in typed) != (last in typed):
            return Mismatch(
                "mixed_dates",
                f"Of {first} and {last}, one has a typed date and one a date from its DICOM header, which an "
                "anonymiser may have shifted. Type both dates, or neither.",
            )
        earlier, later = self._header_day(first), self._header_day(last)
        if earlier and later and earlier > later:
            return Mismatch(
                "dates_disagree",
                f"The typed dates put {first} before {last}, but their DICOM headers give the other order. Correct "
                "the typed dates. If the headers are wrong, give these scans as NIfTI.",
            )
        return None

    def _header_day(self, case: str) -> date | None:
        with suppress(UserError):  # a scan that cannot be read is refused when its pair reads it
            return study_date(scan.source) if (scan := self._scan(case)) else None
        return None

    def _day(self, visit: Listed) -> date:
        if day := visit.day or self._header_day(visit.case):
            return day
        raise Mismatch("no_date", f"{visit.case} has no date, in the table of visits or in a DICOM scan. Fill it in.")

    def _case(self, name: str) -> Case:
        if name not in self.names:
            hint = suggestion(name, self.names)
            hint = hint if hint.endswith("?") else "Check its name."
            raise Mismatch("no_result", f"There is no result for {name}: it was not run, or it failed. {hint}")
        return Case(self.results.path, name, self.results.task)

    def _is_excluded(self, name: str) -> bool:
        with suppress(UserError):  # its pair reports that
            return self._case(name).review.verdict == EXCLUDED
        return False

    def _scan(self, name: str) -> ScanFile | None:
        if self.scans is None:
            known, sources = self.results.known_scan(name), self.results.sources
            has_gone = not ((path := sources.scan_path(name, known)) and path.exists())
            scan = None if has_gone and not self.follow_up.needs_scans else sources.scan(name, known)
        elif not (scan := self.scans.get(name)):
            raise Mismatch("no_scan", f"--image_dir has no scan named {name}. Give the scans that the results are of.")
        if not scan and self.follow_up.needs_scans:
            raise Mismatch("no_scan", f"The scan of {name} is not known. Give the folder of scans with --image_dir.")
        return scan

    def _read(self, name: str) -> Visit:
        case, scan = self._case(name), self._scan(name)
        request = Request(scan=scan and scan.unread(), outliner=partial(stored_outliner, self.results))
        return visit_of(self.results, case, request)


def _failed(pair: Pair, error: Exception) -> Pair:
    if is_out_of_memory(error):
        error = out_of_memory(f"compare {pair.from_case} with {pair.to_case}")
    if not isinstance(error, UserError):
        logger.exception("Unexpected error between %s and %s", pair.from_case, pair.to_case)
        error = UserError(f"{type(error).__name__}: {error}", Fault.UNEXPECTED)
    code = error.cause if isinstance(error, Mismatch) else error.code
    return replace(pair, status=FAILED, error=str(error), error_code=code)


def _conclude(studied: dict[str, list[Pair]], output_dir: Path) -> None:
    pairs = [(patient, pair) for patient, own in studied.items() for pair in own]
    alone = [patient for patient, pair in pairs if pair.status == ONE_VISIT]
    failed = [(patient, pair) for patient, pair in pairs if pair.status == FAILED]
    if alone:
        logger.warning("With one visit only, and so not compared: %s", ", ".join(alone))
    logger.info("Pairs of visits compared: %d. Open %s", len(pairs) - len(alone) - len(failed), output_dir / INDEX)
    if failed:
        lines = (
            f"- {patient}{f' ({pair.from_case} to {pair.to_case})' if pair.to_case else ''}: {pair.error}"
            for patient, pair in failed
        )
        raise UserError("\n".join([f"{len(failed)} could not be compared:", *lines]))
