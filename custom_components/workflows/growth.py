"""Growth from each of a patient's visits to the next."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..errors import Fault, UserError
from ..io import Source, find_scans
from ..io.dicom.study_date import study_date
from ..io.layouts.references import scans_of
from ..io.layouts.tree import existing
from ..io.visits import Listed, read_visits
from ..matching import Comparison, Mismatch, Visit
from ..memory import is_out_of_memory, out_of_memory
from ..reports.growth import FAILED, INDEX, ONE_VISIT, GrowthFolder, Pair
from ..reports.written import Written
from ..results.lock import claim
from ..rules import suggestion
from ..runtime import Inputs
from ..runtime.case_folder import CaseFolder
from ..runtime.measured import MeasuredCase
from ..runtime.results import Results
from ..tasks import GenericTask
from ..tasks.follow_up import FollowUp, follow_up_of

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
    follow_up, folders = _results_in(existing(results))
    patients: dict[str, list[Listed]] = {}
    for visit in read_visits(visits, folders, date_order):
        patients.setdefault(visit.patient, []).append(visit)
    if all(len(listed) == 1 for listed in patients.values()):
        raise UserError(f"No patient has two visits in {visits}. Give one patient's scans the same name under patient.")
    if follow_up.needs_scans and image_dir is None:
        raise UserError(
            "Lesions are paired by registering the scans. Give their folder with --image_dir.", Fault.SETTING
        )
    scans = find_scans(image_dir, exclude=[results]) if image_dir else None
    study = _Study(follow_up, Inputs(follow_up.task, hu_offset=hu_offset), folders, scans)
    with claim(output_dir):
        task = follow_up.task
        folder = GrowthFolder(Written(output_dir, overwrite=overwrite), task.name, task.title, list(patients))
        for patient in tqdm(sorted(patients), desc="Growth", unit="patient"):
            folder.add(patient, *study.follow(patients[patient]))
        folder.finish()
    _conclude(folder.studied, output_dir)


def _results_in(results: Path) -> tuple[FollowUp, dict[str, CaseFolder]]:
    # Listing the cases needs no anatomy, and which one this is shows only in them.
    folders = {folder.name: folder for folder in Results(results, GenericTask("any", ["any"])).cases()}
    bundles = {bundle for folder in folders.values() if (bundle := folder.bundle())}
    if not bundles:
        raise UserError(f"{results} holds no results. Give the --output_dir of an inference or a measurement.")
    if len(bundles) > 1:
        raise UserError(f"{results} holds the results of {' and '.join(sorted(bundles))}. Give those of one bundle.")
    return follow_up_of(bundles.pop()), folders


@dataclass(frozen=True, eq=False)
class _Study:
    follow_up: FollowUp
    inputs: Inputs
    folders: dict[str, CaseFolder]
    scans: list[Source] | None

    def follow(self, listed: list[Listed]) -> tuple[list[Pair], list[dict[str, Any] | None]]:
        """A patient's pairs of successive visits, and the pictures of each."""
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
            return study_date(scan) if (scan := self._scan(case)) else None
        return None

    def _day(self, visit: Listed) -> date:
        if visit.day:
            return visit.day
        if self.scans is None:
            raise Mismatch("no_date", f"{visit.case} has no date. Fill it in, or give DICOM scans with --image_dir.")
        if (scan := self._scan(visit.case)) and (day := study_date(scan)):
            return day
        raise Mismatch("no_date", f"{visit.case} has no date, in the table of visits or in a DICOM scan. Fill it in.")

    def _scan(self, case: str) -> Source | None:
        """As measurement finds it: by name, or as the one scan in the case's folder or beside its label."""
        labels = [Source(case, Path(), (), case=folder) for folder in (case, "")]
        return next(iter(scans_of(labels, self.scans or ()).values()), None)

    def _read(self, case: str) -> Visit:
        if case not in self.folders:
            hint = suggestion(case, self.folders)
            hint = hint if hint.endswith("?") else "Check its name."
            raise Mismatch("no_result", f"There is no result for {case}: it was not run, or it failed. {hint}")
        if (scan := self._scan(case)) is None and self.scans:
            raise Mismatch("no_scan", f"--image_dir has no scan named {case}. Give the scans that the results are of.")
        return MeasuredCase(self.inputs, self.folders[case], scan).read()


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
