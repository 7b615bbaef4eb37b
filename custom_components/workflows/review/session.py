"""What a reviewer can do to the cases of a results folder. Each action is on disk before it is answered."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

from ...errors import Fault, UserError
from ...io import read_json, write_bytes
from ...io.digests import digest_of
from ...io.points import ANEURYSM, NOT_ANEURYSM, Point
from ...io.source import AUTOMATIC_MASK
from ...lesions.corrections import NOTHING_AT_POINT, Contradiction
from ...reports import CaseResult
from ...reports.case.files import MEASUREMENTS, REPORT
from ...results.case import Case, Changed, listing_of, review_keys
from ...results.current_mask import Masks
from ...results.folder import Results, Status
from ...results.jobs import ATTEMPTS, fail
from ...results.outliner import stored_outliner
from ...results.record import MEASURES, PAGES, ScanIdentity
from ...results.review import Review
from ...results.update import Describe, Draft, Request, needs_computing, restate, update_case

SCANS_IN_MEMORY = 2  # for two tabs

logger = logging.getLogger(__name__)


class Step(NamedTuple):
    """What an action replaced: the review, and any files of a correction."""

    before: Review
    after: Review
    files: dict[str, bytes]


def _giving(review: Review) -> Callable[[Review], Review]:
    return lambda _: review


def _once(describe: Describe) -> Describe:
    """For one mask, which is measured again only if more is known of it."""
    last: list[Any] = [None, None]

    def remembering(*case: Any, **known: Any) -> CaseResult:
        if known != last[0]:
            last[:] = known, describe(*case, **known)
        return last[1]

    return remembering


class Session:
    """Actions take turns. ``on_change`` is told how each case went, so that the table can follow."""

    def __init__(self, results: Results, on_change: Callable[[Status], None]) -> None:
        self.results, self.on_change = results, on_change
        self.turn, self.loading = threading.RLock(), threading.RLock()
        self.steps: dict[str, list[Step]] = defaultdict(list)
        self.errors: dict[str, str | None] = {name: one["error"] for name, one in results.failures().items()}
        self.pages, self.drawing = ThreadPoolExecutor(1), dict[str, Future[None]]()
        self.last_opened = ""
        self._loaded = lru_cache(SCANS_IN_MEMORY)(self._load)

    def state(self, name: str) -> dict[str, Any]:
        """What a case's page needs for its controls. ``figures`` changes whenever the page must be loaded again."""
        try:
            case = self.results.case(name)
            record, review, is_current = case.record or self.results.new_record(), case.review, case.is_current
        except UserError as error:
            return {"case": name, "figures": str(error), "error": str(error), "points": [], "corrections": []}
        return {
            "case": name,
            "folder": str(case.path.absolute()),
            "figures": digest_of(record.mask_files, record.mask_points, record.measured_with, REPORT in case.listing),
            "mask": record.mask,
            "error": None if is_current else self.errors.get(name),
            "is_current": is_current,
            "has_page": is_current and not record.has_only_figures,
            "summary": self._summary(case) if is_current and record.has_only_figures else None,
            **review.stated(record.mask),
            "has_lapsed": bool(review.verdict and not case.verdict),
            "points": [vars(one.point) for one in review.points],
            "z_range_mm": review.z_range_mm,
            "takes_range": case.task.is_long_vessel,
            "corrections": [source.path.name for source in case.corrections],
            "can_undo": bool(self.steps[name]),
        }

    def _summary(self, case: Case) -> str | None:
        """The figures that the list shows, for the moment in which the report is being drawn."""
        try:
            values, layout = read_json(case.path / MEASUREMENTS), case.task.layout
        except UserError:
            return None
        figures = [
            f"{heading}: {one.part[one.key] * one.scale:.1f} {one.unit}"
            for heading, one in zip(layout.headings, layout.headlines(values), strict=False)
            if one.part[one.key] is not None
        ]
        return " · ".join([values["finding"], *figures])

    def has_page(self, name: str) -> bool:
        """Whether its report is current, and is of this release, so that it has a place for the controls."""
        try:
            case = self.results.case(name)
            return not needs_computing(self.results, case, Request(outputs=[PAGES])) and case.has_stated_its_verdict
        except UserError:
            return False

    def is_drawing(self, name: str) -> bool:
        return name in self.drawing and not self.drawing[name].done()

    def refresh(self, name: str, *, waits_for_page: bool = False) -> None:
        """Measure the case if its files have changed. If that fails, the case says why."""
        if waits_for_page and name in self.drawing:
            wait([self.drawing[name]])
        with self.turn:
            try:
                self._apply(name, lambda case: case.review, waits_for_page=waits_for_page)
            except Exception as error:
                self._tell(fail(self.results, name, error))

    def warm_up(self, name: str) -> None:
        """Read what a click will need, while the person is still looking. They may have gone on to another case."""
        self.last_opened = name
        with suppress(UserError), self.loading:
            case = self.results.case(name)
            if self.last_opened == name and (request := self._request(case)).scan and case.task.counts_lesions:
                request.outliner(case, request.scan)

    def set_verdict(
        self, name: str, verdict: str | None, reviewer: str | None, mask: str | None, seen: str | None = None
    ) -> None:
        """``mask`` and the verdict ``seen`` are those that the person was looking at."""

        def change(case: Case) -> Review:
            if verdict and not (case.record and case.is_current and case.record.mask == mask):
                raise UserError("The mask has changed since this page showed it. Look at it again.", Fault.BUSY)
            if case.verdict not in (None, seen):
                raise UserError(f"The case has just been {case.verdict} elsewhere. Look at it again.", Fault.BUSY)
            return replace(case.review, verdict=verdict, reviewer=verdict and reviewer, verdict_of=None)

        self._act(name, change)

    def set_note(self, name: str, note: str | None) -> None:
        self._act(name, lambda case: replace(case.review, note=note))

    def set_range(self, name: str, z_range_mm: Any) -> None:
        if not self.results.task.is_long_vessel:
            raise UserError("A z range is for aortas.")
        self._act(name, lambda case: replace(case.review, z_range_mm=z_range_mm), even_if_it_fails=not z_range_mm)

    def add_point(self, name: str, point: Point) -> None:
        self._act(name, lambda case: self._with_point(case, point))

    def remove_point(self, name: str, point: Point) -> None:
        self._act(name, lambda case: case.review.without_points([point]), even_if_it_fails=True)

    def discard_corrections(self, name: str) -> None:
        """They go to ``.earlier``, and the model's mask is current again."""
        with self.turn:
            case = self.results.case(name)
            if not (case.corrections and case.has_base):
                raise UserError("This case has no other mask to go back to.")
            files = {file.name: file.read_bytes() for source in case.corrections for file in source.files}
            case.set_aside(files)
            self.refresh(name)
            self.steps[name].append(Step(case.review, self.results.case(name).review, files))

    def undo(self, name: str) -> None:
        with self.turn:
            case, steps = self.results.case(name), self.steps[name]
            if not steps:
                raise UserError("There is nothing to undo in this case.")
            if steps[-1].after != case.review or (steps[-1].files and case.corrections):
                steps.clear()
                raise UserError("The case was changed elsewhere since then, so that step cannot be undone.", Fault.BUSY)
            for file, content in steps[-1].files.items():
                write_bytes(case.path / file, content)
            self._apply(name, lambda _: steps[-1].before)
            steps.pop()

    def draft(self, name: str) -> Draft:
        case = self.results.case(name)
        return Draft.of(self.results, case, self._request(case))

    def _act(self, name: str, change: Callable[[Case], Review], *, even_if_it_fails: bool = False) -> None:
        with self.turn:
            case = self.results.case(name)
            try:
                before, after = self._apply(name, change)
            except UserError:
                if not (even_if_it_fails and case.record and not case.is_current):
                    raise
                # A case may have failed for several points, which must then be removed one by one.
                before, after = case.review, case.commit(case.record, review=change(case), keep=case.listing).review
                self.refresh(name)
            if after != before:
                self.steps[name].append(Step(before, after, {}))

    def _apply(
        self, name: str, change: Callable[[Case], Review], *, waits_for_page: bool = False, attempts: int = ATTEMPTS
    ) -> tuple[Review, Review]:
        """The review before and after. The figures are on disk when this returns, and the slower outputs follow."""
        case = self.results.case(name)
        if case.record is None:
            raise UserError(self.errors.get(name) or f"{name} has no result.")
        review = change(case)
        request = Request(_giving(review), {*case.record.outputs, MEASURES, PAGES})
        is_same = case.is_current and review_keys(review) == review_keys(case.review)
        try:
            if is_same and case.record.has_only_figures and not waits_for_page:
                updated = restate(self.results, case, review)
            else:
                if needs_computing(self.results, case, request):
                    request = replace(self._request(case), change=request.change, outputs=request.outputs)
                    request = replace(request, describe=_once(case.task.describe), figures_first=not waits_for_page)
                updated, _ = update_case(self.results, case, request)
        except Changed:
            if not attempts:
                raise
            return self._apply(name, change, waits_for_page=waits_for_page, attempts=attempts - 1)
        if request.figures_first:
            rest = replace(request, change=_giving(updated.review), figures_first=False)
            self.drawing[name] = self.pages.submit(self._write_page, updated, rest)
        if updated is not case or self.errors.get(name):
            self._tell({"case": name, "error": None})
        return case.review, updated.review

    def _write_page(self, case: Case, request: Request) -> None:
        """If the case changes meanwhile, this is dropped. If it fails, the watcher tries again and says why."""
        with suppress(UserError):
            if listing_of(case.path) == case.listing:
                update_case(self.results, case, request)
                self._tell({"case": case.name, "error": None})

    def _with_point(self, case: Case, point: Point) -> Review:
        """The new point overrules those that it contradicts. One that changes nothing is refused."""
        review = case.review.with_points([point])
        if point.kind not in (ANEURYSM, NOT_ANEURYSM):
            return review
        while True:
            try:
                draft = Draft.of(self.results, case, replace(self._request(case), change=_giving(review)))
                break
            except Contradiction as error:
                if point not in error.points:
                    raise
                review = review.without_points([one for one in error.points if one != point])
        idle = [one for one in draft.current.warnings if one.code == NOTHING_AT_POINT and one.ras_mm == point.ras_mm]
        if idle and point.kind == NOT_ANEURYSM and len(review.points) <= len(case.review.points):
            return review.without_points([point])  # the lesion went with the point that had outlined it
        if idle:
            raise UserError(idle[0])
        return review

    def _request(self, case: Case) -> Request:
        record = case.record or self.results.new_record()
        self.results.sources.reload()
        if self.results.sources.has_changed(case.name, record.scan):
            return Request()  # which then says so
        with self.loading:
            return self._loaded(case.name, record.scan, record.written.get(AUTOMATIC_MASK))

    def _load(self, name: str, known: ScanIdentity | None, _automatic: str | None) -> Request:
        case, scan = self.results.case(name), self.results.sources.scan(name, known)
        automatic = Masks(case, scan).automatic
        outliner = cache(lambda: stored_outliner(self.results, case, scan) if scan else None)
        in_memory = {AUTOMATIC_MASK: automatic.mask} if automatic else {}
        return Request(scan=scan, outliner=lambda *_: outliner(), in_memory=in_memory)

    def _tell(self, status: Status) -> None:
        self.errors[status["case"]] = status["error"]
        if status["error"]:
            logger.warning("%s: %s", status["case"], status["error"])
        self.on_change(status)
