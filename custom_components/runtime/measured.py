"""Reading a case back from a results folder, as its mask now stands."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from trimesh import Trimesh, load_mesh

from ..errors import Notice, UserError
from ..io import Source, Volume, file_digest, read_json, source_of
from ..io.digests import grid_digest
from ..io.source import RESULT_MASK
from ..matching import Visit
from ..morphometry.grid import to_index
from ..reports.case import MEASUREMENTS
from ..reports.result import FORMAT_VERSION
from .case_folder import INFERENCE, MEASUREMENT, CaseFolder, origin_of, path_key
from .dataset import Inputs
from .results import STOPPED

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MeasuredCase:
    """``scan_source`` is None if the scans were not given."""

    inputs: Inputs
    folder: CaseFolder
    scan_source: Source | None

    def read(self) -> Visit:
        stamps = {kind: stamp for kind, stamp in self.folder.stamps().items() if kind in (INFERENCE, MEASUREMENT)}
        if any(stamp.key is None for stamp in stamps.values()):
            raise UserError(f"{self.folder.name}: {STOPPED}")
        scan = self._scan()
        mask = source_of(path) if (path := self.folder.path / RESULT_MASK).is_file() else None
        measured = stamps.get(MEASUREMENT)
        if mask is None:
            return self._stored(self._values(), scan, None)
        if measured and measured.content == file_digest(mask):
            return self._current(scan, mask)
        is_edited = origin_of(mask).stamp is None
        if measured and measured.path != path_key(mask.path):
            # The user measured a mask from elsewhere into this folder, and that is their last word that we know of.
            text = (
                f"Its {RESULT_MASK} was edited, but the figures are of another mask that was measured into its folder."
            )
            return self._stored(self._values(), scan, None, [Notice("other_mask_measured", text)] * is_edited)
        if is_edited or measured or not (self.folder.path / MEASUREMENTS).is_file():
            return self._measured_again(scan, mask, "has changed since it was measured")
        return self._current(scan, mask)

    def _current(self, scan: Volume | None, mask: Source) -> Visit:
        """An earlier release's figures lack the landmarks and segments that are compared."""
        if (values := self._values()).get("format_version", FORMAT_VERSION) < FORMAT_VERSION:
            return self._measured_again(scan, mask, "was measured by an earlier release")
        return self._stored(values, scan, mask)

    def _values(self) -> dict[str, Any]:
        path = self.folder.path / MEASUREMENTS
        if not path.is_file() or not isinstance(values := read_json(path), dict):
            raise UserError(f"{self.folder.name} has no {MEASUREMENTS}. Run inference or measurement on it.")
        return values

    def _scan(self) -> Volume | None:
        if self.scan_source is None:
            return None
        scan = self.inputs.scan(self.scan_source)
        # A measured mask may be a crop of its scan. But a scan of another name must prove itself by its grid.
        is_named = self.scan_source.name.casefold() == self.folder.name.casefold()
        stamp = self.folder.stamp(INFERENCE) or (None if is_named else self.folder.stamp(MEASUREMENT))
        if stamp and stamp.facts.get("grid") not in (None, grid_digest(scan)):
            raise self._other_scan()
        return scan

    def _other_scan(self) -> UserError:
        return UserError(
            f"The scan for {self.folder.name} in --image_dir is not the one that its result was made from."
        )

    def _stored(
        self, values: dict[str, Any], scan: Volume | None, mask: Source | None, warnings: list[Notice] | None = None
    ) -> Visit:
        """``mask`` is the one that was measured, if the folder holds it."""
        if values.get("format_version") != FORMAT_VERSION:
            raise UserError(f"{self.folder.name} was measured by another release. Measure it again with this one.")
        values["case"] = self.folder.name
        for warning in warnings or ():
            values["warnings"].append(warning)
            values["warning_codes"].append(warning.code)
        surfaces = self._saved_surfaces()
        if not surfaces and mask:  # the run was made with --report false
            surfaces = self.inputs.task.measure(self.inputs.mask(mask)).surfaces
        if scan and any(not _holds(scan, surface.centroid) for surface in surfaces.values()):
            raise self._other_scan()
        return Visit(values, surfaces, scan)

    def _saved_surfaces(self) -> dict[str, Trimesh]:
        """Only those that the last run wrote, as it left them."""
        stamp = self.folder.stamp(MEASUREMENT) or self.folder.stamp(INFERENCE)
        intact = self.folder.digests(self.inputs.task.geometry_files).items() & (stamp.files if stamp else {}).items()
        paths = [self.folder.path / name for name, _ in sorted(intact)]
        return {path.stem: _read_surface(path) for path in paths if path.suffix == ".stl" and "_flow" not in path.stem}

    def _measured_again(self, scan: Volume | None, mask: Source, why: str) -> Visit:
        logger.info("%s: its mask %s, so it is measured afresh.", self.folder.name, why)
        task, origin, voxels = self.inputs.task, origin_of(mask), self.inputs.mask(mask, like=scan)
        if scan and not origin.fact("model") and (problem := task.mask_problem(voxels, scan)):
            raise UserError(f"The mask of {self.folder.name} {problem}")
        text = (
            f"Its mask {why}, and was measured afresh here, without --points or --z_range_mm. Its report and "
            f"{MEASUREMENTS} show the old figures until you run measurement."
        )
        warnings = [*origin.warnings, Notice("measured_afresh", text)]
        result = task.describe(self.folder.name, voxels, scan, model=origin.fact("model"), warnings=warnings)
        return Visit(result.as_json(), result.morphometry.surfaces, scan)


def _read_surface(path: Path) -> Trimesh:
    return load_mesh(path, process=False)


def _holds(scan: Volume, point: np.ndarray) -> bool:
    index = to_index(scan, point)
    return bool(((index > -1) & (index < scan.array.shape)).all())
