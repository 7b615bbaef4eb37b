"""How a mask enters a case: from a model, from a file elsewhere, or with its case when a scan is renamed."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..errors import Fault, UserError
from ..io import Source, Volume, content_digest, write_volume
from ..io.digests import digest_of, opaque_key
from ..io.labels.own_masks import models_own
from ..io.source import AUTOMATIC_MASK, GIVEN_MASK, RESULT_MASK, RESULT_SCAN, absolute
from ..reports.case.files import MEASUREMENTS
from .case import CORRECTED_MASK, NO_OUTPUTS, PROBABILITY, Case
from .current_mask import Masks, conflict
from .folder import ADVICE, Results
from .model_output import write_probability
from .record import Segmentation
from .sources import ScanFile, Sources

ANOTHER_INPUT = "the result of another input with this name"

logger = logging.getLogger(__name__)


def is_of_something_else(results: Results, case: Case, scan: ScanFile | None) -> bool:
    """Whether the folder holds what a run must first put aside. Unless the run may overwrite, that is refused."""
    content = None
    if case.record is None:
        content = next((f"a {name} that no run wrote" for name in case.foreign_files()), None)
    elif case.record.bundle != results.task.name:
        content = f"a result of {case.record.bundle}"
    elif scan and (known := case.record.scan) and known.files != scan.digest:
        is_same_file = results.sources.scan_path(case.name, known) == absolute(scan.source.path)
        if is_same_file and not case.is_reviewed:
            return True
        if not scan.is_same_as(known):
            content = "a person's review of the scan as it was before it changed" if is_same_file else ANOTHER_INPUT
    if content:
        _refuse(results, case, content)
    return bool(content)


def store_segmentation(
    results: Results, case: Case, scan: ScanFile, mask: Volume, probability: Volume | None, segmentation: Segmentation
) -> Case:
    """The review and the corrections stay. The outputs of the earlier mask go, until the case is updated."""
    record = replace(case.record or results.new_record(), scan=scan.identity, segmentation=segmentation, **NO_OUTPUTS)
    with results.staging(case) as staged:
        write_volume(staged / AUTOMATIC_MASK, mask, scan.scan.forms, models_own(content_digest(mask)))
        if probability:
            write_probability(staged / PROBABILITY, probability)
        if scan.scan.regridded:
            write_volume(staged / RESULT_SCAN, scan.scan)
        remove = [name for name in (PROBABILITY, RESULT_SCAN) if not (staged / name).exists()]
        archive = [RESULT_MASK, MEASUREMENTS] * (case.record is not None)
        return case.commit(record, staged, remove=remove, archive=archive)


def import_mask(
    results: Results,
    case: Case,
    scan: ScanFile | None,
    source: Source,
    read: Callable[[Volume | None], Volume],
    digest: str,
) -> Case:
    """Keep a copy of a mask from elsewhere. In a case that a model has segmented, it is a correction.

    Args:
        read: gives the mask, on the grid that it is passed.
        digest: changes whenever ``read`` would give another mask.
    """
    record, origin = case.record or results.new_record(), [_path_key(source.path), digest]
    holds_it = case.is_ours(CORRECTED_MASK) or case.is_ours(GIVEN_MASK) or case.corrections
    if record.imported and record.imported[1] == digest and holds_it:
        return case
    name = CORRECTED_MASK if record.segmentation else GIVEN_MASK
    is_new_version = bool(record.imported and record.imported[0] == origin[0])
    masks = Masks(case, scan or results.sources.scan(case.name, case.scan))
    grid = masks.scan if is_new_version and name == GIVEN_MASK else masks.grid
    try:
        mask = read(grid)
        if not is_new_version:
            masks.require_one_grid()
    except UserError:
        if is_new_version or not case.record:
            raise
        read(scan.scan if scan else None)  # a mask that can be read, but only on another grid, is another patient's
        _refuse(results, case, ANOTHER_INPUT)
        return import_mask(results, case.set_aside(), scan, source, read, digest)
    if problem := case.task.mask_problem(mask, masks.scan):
        raise UserError(f"{source.path} {problem}")
    converted = [file.name for file in source.files if file.parent == case.path]
    other = None if converted else masks.correction
    is_its_earlier_version = is_new_version and other and other.path.name == name and case.is_ours(name)
    if other and other.digest != content_digest(mask) and not is_its_earlier_version:
        raise conflict(case, [other.path, source.path])
    record = replace(record, imported=origin, is_elsewhere=False, **NO_OUTPUTS)
    with results.staging(case) as staged:
        write_volume(staged / name, mask, masks.forms if grid else None)
        remove = [one for one in converted if one != name]
        return case.commit(record, staged, remove=remove, archive=[name, RESULT_MASK, MEASUREMENTS])


def was_copied_from(case: Case, other: Case) -> bool:
    return bool(case.record and case.record.imported and case.record.imported[0] == _path_key(other.path))


def import_case(results: Results, case: Case, other: Case) -> Case:
    """Copy a case of another results folder, with its review. It is copied again whenever it changes there."""
    origin = [_path_key(other.path), _state(other)]
    if case.record and case.record.imported == origin:
        return case
    if case.record:
        if case.record.imported != [origin[0], _state(case)]:
            _refuse(results, case, "a review of its own")
        case = case.set_aside()
    results.sources.take_over(Sources(other.root), case.name, other.scan)
    copy = other.copy_to(case)
    assert copy.record
    return copy.commit(replace(copy.record, imported=origin), keep=list(copy.record.written))


def follow_renamed_scans(results: Results, scans: Mapping[str, ScanFile]) -> None:
    """Give a case the new name of its scan, so that its review stays with it."""
    digests: dict[str, str] = {}
    for name, scan in scans.items():
        with suppress(UserError):  # its case reports that
            digests[name] = scan.digest
    known = {name: results.known_scan(name) for name in results.names()}
    left = {scan.files: name for name, scan in known.items() if scan and scan.files not in (None, digests.get(name))}
    moves = {name: left[digest] for name, digest in digests.items() if digest in left}
    for _ in moves:  # a scan may have taken the name that another has given up
        for new, old in list(moves.items()):
            path = results.sources.scan_path(old, known.get(old))
            has_left = old in scans or path is None or not path.exists() or path == absolute(scans[new].source.path)
            if old in known and new not in known and has_left:
                with suppress(UserError):
                    results.case(old).move_to(results.case(new))
                    known[new] = known.pop(old)
                    logger.info("The scan of %s is now named %s, and its results have moved with it.", old, new)


def _state(case: Case) -> str:
    return digest_of(case.mask_files, [vars(one.point) for one in case.review.points], case.review.verdict)


def _path_key(path: Path) -> str:
    return opaque_key(str(path.resolve()))  # a hash, as folders are named after patients


def _refuse(results: Results, case: Case, content: str) -> None:
    if not results.overwrite:
        raise UserError(f"{case.path} holds {content}. {ADVICE}", Fault.PROTECTED)
