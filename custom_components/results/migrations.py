"""Reading a case of release 0.1.0 or 0.2.0, which had hidden stamps and no review. Nothing is written here."""

import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import Fault, UserError
from ..io import read_json
from ..io.digests import bytes_digest, joint_digest, opaque_key
from ..io.points import ANEURYSM, NOT_ANEURYSM, Point
from ..io.source import AUTOMATIC_MASK, GIVEN_MASK, RESULT_MASK
from ..reports.case.dicom import DICOM_SEG, DICOM_SR
from ..reports.case.files import MEASUREMENTS, REPORT
from ..reports.case.result import AUTOMATIC, CORRECTED, GIVEN, POINTED
from ..tasks import Task
from .record import DICOM_SEG_OUTPUT, DICOM_SR_OUTPUT, FLOW_SURFACE, MEASURES, PAGES, Record, ScanIdentity, Segmentation
from .review import PlacedPoint, Review

INFERRED, MEASURED = STAMPS = (".inference.json", ".measurement.json")
LEGACY_FILES = (*STAMPS, ".evaluation.json", ".thumbnail.webp")
OUTPUT_OF = {MEASUREMENTS: MEASURES, REPORT: PAGES, DICOM_SEG: DICOM_SEG_OUTPUT, DICOM_SR: DICOM_SR_OUTPUT}
# Version 1 had no codes, so its warnings are known by how they start.
LASTING_IN_VERSION_1 = {
    "The model was trained on simulated": "simulation_only",
    "The scan shows no arterial": "no_contrast",
    "The clean-up removed": "cleanup_removed",
}
DROPPED = re.compile(r"The not_aneurysm point at RAS \((\S+), (\S+), (\S+)\) dropped")
LANDMARK_KINDS = {"lowest_renal": "renal", "bifurcation": "bifurcation"}
Json = dict[str, Any]


class LegacyCase(NamedTuple):
    record: Record
    review: Review
    is_finished: bool


def legacy_bundle(folder: Path) -> tuple[str, tuple[str, ...]] | None:
    """The bundle, and its labels if it is a user's own. A copy of the case may have lost its hidden files."""
    values = _measures(folder)
    stated = [_stamp(folder / name).get("bundle") for name in STAMPS if (folder / name).is_file()]
    bundle = next(filter(None, [*stated, values.get("bundle")]), None)
    return bundle and (bundle, tuple(values.get("labels", ())))


def legacy_failures(results: Path) -> dict[str, Json]:
    if (path := results / ".failures.json").is_file():
        return read_json(path)["cases"]
    run = read_json(path) if (path := results / "run.json").is_file() else {}  # 0.1.0 kept them there alone
    cases = run["cases"] if run.get("run") in ("inference", "measurement") else []
    return {case["case"]: {"run": None, "error": case["error"]} for case in cases if case["error"]}


def legacy_case(folder: Path, task: Task) -> LegacyCase | None:
    inferred, measured = (_stamp(folder / name) if (folder / name).is_file() else {} for name in STAMPS)
    values = _measures(folder)
    if not (inferred or measured or values):
        return None
    present = {file.name: bytes_digest(file).hex() for file in folder.glob("[!.]*") if file.is_file()}
    mask = present.get(RESULT_MASK)
    known = {entry for stamp in (*_history(inferred), *_history(measured)) for entry in stamp.get("files", {}).items()}
    written = dict(present.items() & known)
    maker = next(
        (stamp for stamp in _history(inferred) if mask and stamp.get("files", {}).get(RESULT_MASK) == mask), {}
    )
    facts = (maker or inferred).get("facts", {})

    # A mask from elsewhere could be measured into a case's folder, which then held only its figures.
    own_masks = [digest for name, digest in (*known, (RESULT_MASK, mask)) if name == RESULT_MASK and digest]
    is_of_own_mask = measured.get("content") in [joint_digest([bytes.fromhex(digest)]) for digest in own_masks]
    was_here = measured.get("path") == opaque_key(str((folder / RESULT_MASK).resolve()))
    is_elsewhere = bool(measured.get("key") and not (is_of_own_mask or was_here)) or not (mask or inferred)
    is_measured = bool(maker or (mask and measured.get("content") == joint_digest([bytes.fromhex(mask)])))

    followed = [Point(one["kind"], tuple(one["ras_mm"])) for one in (facts.get("evidence") or {}).get("followed", ())]
    later = list(_points_in(values, of_lesions=bool(measured)))
    later = [one for one in later if one.kind != ANEURYSM or all(known.kind != ANEURYSM for known in followed)]
    later = [one for one in later if all(str(one) != str(known) for known in followed)]
    points = (*(PlacedPoint(one, placed_on="") for one in followed), *map(PlacedPoint, later))
    review = Review(points, (values.get("aneurysm") or {}).get("z_range_mm"))

    if is_elsewhere or not maker:
        source = CORRECTED if inferred else GIVEN
    else:
        source = POINTED if any(one.point.kind in (ANEURYSM, NOT_ANEURYSM) for one in points) else AUTOMATIC
    outputs = [kind for name, kind in OUTPUT_OF.items() if name in present]
    record = Record(
        bundle=(legacy_bundle(folder) or [task.name])[0],
        labels=list(task.labels.values()),
        scan=ScanIdentity(inferred["content"], None, facts.get("grid"), facts.get("hu_offset", 0))
        if inferred
        else None,
        segmentation=_segmentation(facts) if facts.get("model") else None,
        outputs=outputs + [FLOW_SURFACE] * any(name.endswith("_flow.stl") for name in written),
        written=written | ({AUTOMATIC_MASK: written[RESULT_MASK]} if maker else {}),
        package_version="0.2.0" if values.get("format_version") == 2 else "0.1.0",
        mask_source=source,
        mask_files={AUTOMATIC_MASK if maker else f"correction {RESULT_MASK}": mask} if mask and is_measured else {},
        is_elsewhere=is_elsewhere,
    )
    if inferred or measured:
        return LegacyCase(record, review, all(stamp.get("key") for stamp in (inferred, measured) if stamp))
    # With no stamp, nothing says who made the mask or whether it is the one that was measured. It counts as given.
    outputs = [RESULT_MASK, *OUTPUT_OF, *task.geometry_files]
    written = {name: digest for name, digest in present.items() if any(fnmatchcase(name, one) for one in outputs)}
    return LegacyCase(replace(record, written=written | ({GIVEN_MASK: mask} if mask else {})), review, not mask)


def _stamp(path: Path) -> Json:
    stamp = read_json(path)
    if not isinstance(stamp, dict) or "content" not in stamp:
        raise UserError(f"{path} is damaged. Restore it, or remove it.", Fault.PROTECTED)
    return stamp


def _history(stamp: Json) -> list[Json]:
    """A run that was stopped also lists the stamps whose files may still be there."""
    return [stamp, *stamp.get("earlier", ())]


def _measures(folder: Path) -> Json:
    try:
        values = read_json(folder / MEASUREMENTS)
    except UserError:
        return {}
    return values if isinstance(values, dict) and {"format_version", "bundle", "finding"} <= values.keys() else {}


def _segmentation(facts: Json) -> Segmentation:
    starts = LASTING_IN_VERSION_1.items()
    uncoded = [[code, text] for text in facts.get("warnings", ()) for start, code in starts if text.startswith(start)]
    warnings = facts.get("lasting_warnings", uncoded)
    return Segmentation(facts["model"], warnings, facts.get("evidence"), facts.get("inference_seconds"))


def _points_in(values: Json, *, of_lesions: bool) -> Iterator[Point]:
    """Those releases kept no points, but the measures show where they were."""
    for key, kind in LANDMARK_KINDS.items():
        if (landmark := (values.get("landmarks") or {}).get(key)) and landmark["source"] == "given":
            yield Point(kind, tuple(landmark["ras_mm"]))
    if of_lesions:
        for match in filter(None, map(DROPPED.match, values.get("warnings", ()))):
            yield Point(NOT_ANEURYSM, (float(match[1]), float(match[2]), float(match[3])))
        for lesion in values.get("lesions", ()):
            if lesion.get("pointed"):
                yield Point(ANEURYSM, tuple(lesion["point_ras_mm"]))
