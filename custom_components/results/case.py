"""A case's folder: whose file is whose, whether its outputs are current, and how they are replaced safely."""

import zipfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from ..errors import Fault, UserError
from ..io import Source, atomic_path
from ..io.atomic import PARTIAL_PREFIX, writing
from ..io.digests import bytes_digest, digest_of
from ..io.labels.own_masks import is_models_own
from ..io.layouts.label_files import corrections_among
from ..io.layouts.tree import file_source
from ..io.points import MASK_POINT_KINDS
from ..io.source import AUTOMATIC_MASK, CASE_RECORD, GIVEN_MASK, RESULT_MASK, RESULT_SCAN
from ..reports.case.dicom import DICOM_SEG, DICOM_SR
from ..reports.case.files import MEASUREMENTS, REPORT, THUMBNAIL
from ..tasks import Task
from .lock import exclusive
from .migrations import LEGACY_FILES, legacy_case
from .record import Record, ScanIdentity, Segmentation
from .review import REVIEW, Review

CORRECTED_MASK, PROBABILITY, OUTLINES = "corrected.nii.gz", "probability.npz", "outlines.json"
# What the outputs are computed from. Everything else that we write can be made again from these and the scan.
KEPT = (AUTOMATIC_MASK, PROBABILITY, OUTLINES, GIVEN_MASK, CORRECTED_MASK, RESULT_SCAN)
BASES = (AUTOMATIC_MASK, GIVEN_MASK)
NO_OUTPUTS: dict[str, Any] = {"mask_points": None, "measured_with": None}
EARLIER = ".earlier"


class Changed(UserError):
    """A person or another process changed a case while it was being computed. The work must be done again."""


def own_names(task: Task) -> tuple[str, ...]:
    """The patterns of the files that a run may write for a case."""
    outputs = RESULT_MASK, MEASUREMENTS, REPORT, THUMBNAIL, DICOM_SEG, DICOM_SR, *task.geometry_files
    return (*KEPT, CASE_RECORD, REVIEW, *outputs)


def listing_of(folder: Path) -> dict[str, tuple[int, int]]:
    """The visible files, each with its size and time. A file that vanishes meanwhile is left out."""
    listing = {}
    for file in sorted(folder.glob("[!.]*")):
        with suppress(FileNotFoundError):
            if file.is_file():
                listing[file.name] = (status := file.stat()).st_size, status.st_mtime_ns
    return listing


def review_keys(review: Review) -> dict[str, Any]:
    """Hashes of the parts of a review that decide the mask, and of those that decide the measures."""
    changing = [one for one in review.points if one.point.kind in MASK_POINT_KINDS]
    return {
        "mask_points": digest_of([[vars(one.point), one.placed_on] for one in changing]),
        "measured_with": digest_of([vars(one.point) for one in review.points], review.z_range_mm),
    }


class Case:
    """The folder as it was when this object was made. ``record`` is None if no run has made a case of it yet."""

    def __init__(self, root: Path, name: str, task: Task) -> None:
        self.root, self.name, self.task, self.path = root, name, task, root / name
        self.listing = listing_of(self.path)
        self._digests: dict[str, str] = {}
        self._legacy = None if CASE_RECORD in self.listing else legacy_case(self.path, task)
        self.record = Record.read(self.path / CASE_RECORD) if CASE_RECORD in self.listing else None
        if legacy := self._legacy:
            self.record = replace(legacy.record, **review_keys(legacy.review) if legacy.is_finished else {})

    @cached_property
    def review(self) -> Review:
        review = Review.read(self.path / REVIEW, self.task.point_kinds) if REVIEW in self.listing else Review()
        if not self._legacy:
            return review
        points = {one.point: one for one in (*self._legacy.review.points, *review.points)}
        z_range_mm = review.z_range_mm or self._legacy.review.z_range_mm
        return replace(review, points=tuple(points.values()), z_range_mm=z_range_mm)

    @property
    def scan(self) -> ScanIdentity | None:
        return self.record.scan if self.record else None

    @property
    def segmentation(self) -> Segmentation | None:
        return self.record.segmentation if self.record else None

    def digest(self, name: str) -> str | None:
        if name in self.listing and name not in self._digests:
            try:
                self._digests[name] = bytes_digest(self.path / name).hex()
            except FileNotFoundError as error:
                raise self._changed() from error
        return self._digests.get(name)

    def is_ours(self, name: str) -> bool:
        """Whether the file is there, and is as a run left it."""
        if self.record is None or (digest := self.digest(name)) is None:
            return False
        return digest == self.record.written.get(name) or digest in self.record.replaced

    def file_of(self, name: str) -> Path | None:
        """Where the automatic or the given mask is. If its own file is missing, ``mask.nii.gz`` may be a copy."""
        if name == GIVEN_MASK and name in self.listing:
            return self.path / name
        expected = self.record.written.get(name) if self.record else None
        return next((self.path / one for one in (name, RESULT_MASK) if expected and self.digest(one) == expected), None)

    @cached_property
    def corrections(self) -> list[Source]:
        """Every mask that a person saved in the folder, under any name, or over one of ours."""
        edited = [RESULT_MASK] * (RESULT_MASK in self.listing and not self.is_ours(RESULT_MASK))
        edited += [AUTOMATIC_MASK] * self._has_edited_automatic
        reserved = {RESULT_MASK, AUTOMATIC_MASK, GIVEN_MASK, RESULT_SCAN, DICOM_SR}
        reserved |= {DICOM_SEG} if self.is_ours(DICOM_SEG) else set()
        others = corrections_among([self.path / name for name in self.listing if name not in reserved])
        return [*(file_source(self.path / name, self.name) for name in edited), *others]

    @cached_property
    def mask_files(self) -> dict[str, str]:
        """The hash of each file that the current mask is made from."""
        bases = {base: file.name for base in BASES if (file := self.file_of(base))}
        drawn = {f"correction {file.name}": file.name for source in self.corrections for file in source.files}
        return {role: self.digest(name) or "" for role, name in (bases | drawn).items()}

    @property
    def has_base(self) -> bool:
        """Whether there is a mask under its corrections."""
        return any(map(self.file_of, BASES))

    @property
    def is_reviewed(self) -> bool:
        """Whether it holds any work of a person."""
        return bool(self.corrections or self.file_of(GIVEN_MASK)) or self.review != Review()

    @property
    def has_current_mask(self) -> bool:
        record, key = self.record, review_keys(self.review)["mask_points"]
        if not record or record.mask_files != self.mask_files or record.mask_points != key:
            return False
        return record.is_elsewhere or RESULT_MASK in self.listing

    @property
    def is_current(self) -> bool:
        """Whether its figures are those of its masks and its review as they are now."""
        record, key = self.record, review_keys(self.review)["measured_with"]
        if not (record and self.has_current_mask and record.measured_with == key):
            return False
        return record.name in (None, self.name) and (MEASUREMENTS not in record.written or self.is_ours(MEASUREMENTS))

    @property
    def verdict(self) -> str | None:
        """The verdict about the current mask."""
        return self.review.stated(self.record.mask)["verdict"] if self.record and self.has_current_mask else None

    @property
    def may_have_verdict(self) -> bool:
        """Whether it has a verdict about its last mask. Only an update shows whether that is still the current one."""
        if not self.record or not (self.has_base or self.corrections):
            return False
        return bool(self.review.stated(self.record.mask)["verdict"])

    @property
    def has_stated_its_verdict(self) -> bool:
        """Whether its outputs say what the review says, and the verdict is tied to a mask."""
        record, review = self.record, self.review
        return (
            record is not None
            and record.stated == review.stated(record.mask)
            and review == review.with_verdict_of(record.mask)
        )

    def require_current_mask(self) -> None:
        """For whatever reads ``mask.nii.gz`` and does not update the case."""
        if not self.has_current_mask or (self.record and self.record.is_elsewhere):
            raise UserError(f"{self.path / RESULT_MASK} is not up to date. Run aneurysm-bundles update {self.root}")

    def foreign_files(self) -> list[str]:
        """Those that have a name of ours, and that no run wrote so."""
        people_write = (CASE_RECORD, REVIEW, RESULT_MASK, AUTOMATIC_MASK, GIVEN_MASK, CORRECTED_MASK)
        return [name for name in self.own_files() if name not in people_write and not self.is_ours(name)]

    def own_files(self) -> list[str]:
        patterns = own_names(self.task)
        return [name for name in self.listing if any(fnmatchcase(name, pattern) for pattern in patterns)]

    def commit(
        self,
        record: Record,
        staged: Path | None = None,
        *,
        review: Review | None = None,
        keep: Collection[str] = (),
        remove: Collection[str] = (),
        archive: Collection[str] = (),
    ) -> "Case":
        """Move the files in ``staged`` into place, and delete those of ours that are not to be kept.

        A kill at any moment loses nothing: the record is written first, and it then knows the old files and the new.

        Args:
            keep: names of our outputs that are still true. The files in ``KEPT`` stay unless they are in ``remove``.
            archive: files to save in ``.earlier`` first. Any that is a person's and would be lost is saved too.
        """
        new = {file.name: bytes_digest(file).hex() for file in sorted(staged.iterdir())} if staged else {}
        old = self.record.written if self.record else {}
        written = {name: old[name] for name in old if name in (*keep, *KEPT) and name not in remove} | new
        ours = [name for name in self.own_files() if self.is_ours(name)]
        stale = {name for name in (*ours, *self.foreign_files()) if written.get(name) != self.digest(name)}
        drawn = {file.name for source in self.corrections for file in source.files}
        gone = (stale - drawn - {GIVEN_MASK} - new.keys()) | set(remove)
        lost = {*gone, *new}.difference(ours)
        copies = {name: file for name in BASES if name not in new and (file := self.file_of(name)) and name in written}
        review = review or (self.review if self._legacy else None)
        record = replace(record, written=written, replaced=[])
        unfinished = replace(record, replaced=[self._digests[name] for name in ours], **NO_OUTPUTS)
        with exclusive(self.root), writing(self.path):
            self._require_unchanged()
            self._archive(sorted({*lost, *archive} & self.listing.keys()))
            for name, file in copies.items():
                if file.name != name:
                    _copy(file, self.path / name)
            if review and (review != Review() or REVIEW in self.listing):
                review.write(self.path / REVIEW)
            unfinished.write(self.path / CASE_RECORD)
            for name in (*gone, *LEGACY_FILES):
                (self.path / name).unlink(missing_ok=True)
            # The current mask goes last, so that an edit of it is replaced only once its copy is in place.
            for name in sorted(new, key=RESULT_MASK.__eq__):
                assert staged
                (staged / name).replace(self.path / name)
            record.write(self.path / CASE_RECORD)
            for leftover in self.path.glob(f"{PARTIAL_PREFIX}*"):
                leftover.unlink()
            return Case(self.root, self.name, self.task)

    def withdraw(self) -> None:
        """Take away outputs that are no longer true. What they were computed from stays."""
        if self.record and (self.record.measured_with or self.record.replaced):
            if self.has_current_mask:
                self.commit(replace(self.record, measured_with=None), keep=[RESULT_MASK], archive=[MEASUREMENTS])
            else:
                self.commit(replace(self.record, **NO_OUTPUTS), archive=[MEASUREMENTS, RESULT_MASK])

    def with_edit_rescued(self) -> "Case":
        """An edit that was saved over the model's own mask gets a name of its own, so that no run replaces it."""
        if not (self.record and self._has_edited_automatic):
            return self
        names = (f"automatic_edited_{number}.nii.gz" for number in count(1))
        with exclusive(self.root), writing(self.path):
            (self.path / AUTOMATIC_MASK).rename(self.path / next(name for name in names if name not in self.listing))
            return Case(self.root, self.name, self.task)

    def set_aside(self, names: Iterable[str] | None = None) -> "Case":
        """Move these files to ``.earlier``. By default the whole case goes, with its review."""
        drawn = [file.name for source in self.corrections for file in source.files]
        names = sorted({*self.own_files(), *drawn} if names is None else names, key=CASE_RECORD.__eq__)
        with exclusive(self.root), writing(self.path):
            self._require_unchanged()
            worth_keeping = (RESULT_MASK, AUTOMATIC_MASK, GIVEN_MASK, CORRECTED_MASK, MEASUREMENTS)
            self._archive([name for name in names if name in worth_keeping or not self.is_ours(name)])
            for name in (*names, *(LEGACY_FILES if MEASUREMENTS in names or CASE_RECORD in names else ())):
                (self.path / name).unlink(missing_ok=True)
            with suppress(OSError):
                self.path.rmdir()
            return Case(self.root, self.name, self.task)

    def copy_to(self, target: "Case") -> "Case":
        """Its record comes last, so the copy is a case only once it is whole."""
        with exclusive(target.root), writing(target.path):
            for name in sorted((*self.listing, *LEGACY_FILES), key=lambda name: name in (CASE_RECORD, *LEGACY_FILES)):
                if (self.path / name).is_file():
                    _copy(self.path / name, target.path / name)
            return Case(target.root, target.name, target.task)

    def move_to(self, target: "Case") -> None:
        """File by file, as another case's folder may lie within this one."""
        with exclusive(self.root), writing(self.path):
            self.copy_to(target)
            for name in (*LEGACY_FILES, MEASUREMENTS, CASE_RECORD, *self.listing):
                (self.path / name).unlink(missing_ok=True)
            with suppress(OSError):
                self.path.rmdir()

    @property
    def _has_edited_automatic(self) -> bool:
        if AUTOMATIC_MASK not in self.listing or self.is_ours(AUTOMATIC_MASK):
            return False
        with suppress(UserError):  # a damaged one is named when it is read as a correction
            return not is_models_own(file_source(self.path / AUTOMATIC_MASK, self.name))
        return True

    def _require_unchanged(self) -> None:
        if listing_of(self.path) != self.listing:
            raise self._changed()

    def _changed(self) -> Changed:
        return Changed(f"The files in {self.path} changed during the run. Run it again.", Fault.BUSY)

    def _archive(self, names: Collection[str]) -> None:
        """In a zip, where neither a person nor a run takes it for a result."""
        if names:
            targets = (self.root / EARLIER / self.name / f"{number}.zip" for number in count(1))
            with (
                atomic_path(next(path for path in targets if not path.exists())) as partial,
                zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
            ):
                for name in names:
                    archive.write(self.path / name, name)


def _copy(source: Path, target: Path) -> None:
    with atomic_path(target) as partial:
        partial.write_bytes(source.read_bytes())
