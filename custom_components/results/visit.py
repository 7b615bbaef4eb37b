"""A case as one visit of a patient, for growth. A case that is out of date is measured, and nothing is written."""

import logging

from trimesh import Trimesh, load_mesh

from ..errors import Notice, UserError
from ..io import Volume, read_json
from ..matching import Visit
from ..morphometry.grid import to_index
from ..reports.case.files import MEASUREMENTS
from .case import Case
from .current_mask import Masks
from .folder import Results
from .update import Draft, Request, not_its_scan, scan_for

FIRST_COMPARABLE_FORMAT = 2  # earlier measures lack the landmarks and segments that are compared

logger = logging.getLogger(__name__)


def visit_of(results: Results, case: Case, request: Request) -> Visit:
    """``request`` has the scan. A case that is current can do without it."""
    record = case.record or results.new_record()
    values = read_json(case.path / MEASUREMENTS) if MEASUREMENTS in case.listing else None
    is_comparable = values and values["format_version"] >= FIRST_COMPARABLE_FORMAT
    if record.is_elsewhere and case.has_current_mask and not is_comparable:
        raise UserError(f"{case.name} was measured by an earlier release. Measure it again with this one.")
    if not (values and is_comparable and case.is_current):
        why = (
            "was measured by an earlier release" if case.is_current and values else "has changed since it was measured"
        )
        logger.info("%s: its mask %s, so it is measured afresh.", case.name, why)
        text = f"Its mask {why}, and was measured afresh here. Run aneurysm-bundles update to renew its report too."
        draft = Draft.of(results, case, request)
        result = draft.measure((), None, Notice("measured_afresh", text))
        return Visit(result.as_json(), result.morphometry.surfaces, draft.masks.scan)
    scan, surfaces = request.scan and scan_for(results, case, request), saved_surfaces(case)
    if not surfaces and not record.is_elsewhere:  # the run was made with --report false
        surfaces = case.task.measure(Masks(case, scan).written.mask).surfaces
    if scan and not all(_holds(scan.scan, surface) for surface in surfaces.values()):
        raise not_its_scan(case, scan)
    return Visit(values | {"case": case.name}, surfaces, scan.scan if scan else None)


def saved_surfaces(case: Case) -> dict[str, Trimesh]:
    """Only those that the last run wrote, as it left them."""
    names = [name for name in case.listing if name.endswith(".stl") and not name.endswith("_flow.stl")]
    return {
        name.removesuffix(".stl"): load_mesh(case.path / name, process=False) for name in filter(case.is_ours, names)
    }


def _holds(scan: Volume, surface: Trimesh) -> bool:
    index = to_index(scan, surface.centroid)
    return bool(((index > -1) & (index < scan.array.shape)).all())
