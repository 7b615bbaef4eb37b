"""``case.json``: what a case's files were made from. Only this package writes it."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import Fault, Notice, UserError
from ..io import read_json, write_json
from ..model.migrations import require_format
from ..reports.case.result import VERDICT_KEYS

FORMAT_VERSION = 1
MEASURES, PAGES = "measures", "report"
DICOM_SEG_OUTPUT, DICOM_SR_OUTPUT, FLOW_SURFACE = EXTRA_OUTPUTS = ("dicom_seg", "dicom_sr", "flow_surface")


def outputs_named(measures: bool, report: bool, dicom_seg: bool, dicom_sr: bool, flow_surface: bool) -> list[str]:
    asked = {PAGES: report, DICOM_SR_OUTPUT: dicom_sr, FLOW_SURFACE: flow_surface, MEASURES: True} if measures else {}
    return [name for name, is_asked in (asked | {DICOM_SEG_OUTPUT: dicom_seg}).items() if is_asked]


def stored_notices(notices: list[Notice]) -> list[Any]:
    return [[notice.code, str(notice), notice.ras_mm and list(notice.ras_mm)] for notice in notices]


@dataclass(frozen=True)
class Segmentation:
    """How ``automatic.nii.gz`` was made, and what the model said beyond that mask."""

    model: dict[str, str]
    """The rows that describe the model in a report."""
    warnings: list[Any]
    evidence: dict[str, Any] | None = None
    inference_seconds: float | None = None
    settings: str | None = None
    """A hash of the weights, the recipe and the config's steps."""
    weights_sha256: str | None = None
    network_name: str = "unknown"
    recipe_changes: dict[str, Any] = field(default_factory=dict)
    """The settings of the run that replaced those of the model's recipe."""
    image_mean: float | None = None
    """Of the image that the network saw. It shows whether a later run prepares the scan in the same way."""

    @property
    def notices(self) -> list[Notice]:
        return [Notice(*stored) for stored in self.warnings]


@dataclass(frozen=True)
class ScanIdentity:
    """Hashes of a scan's files, voxels and grid. A result of an earlier release may lack any of them."""

    files: str | None = None
    voxels: str | None = None
    grid: str | None = None
    hu_offset: float = 0


@dataclass(frozen=True)
class Record:
    bundle: str
    labels: list[str]
    scan: ScanIdentity | None = None
    segmentation: Segmentation | None = None
    imported: list[str] | None = None
    """Hashes of the path and the content of the last mask that was measured into the case from elsewhere."""
    outputs: list[str] = field(default_factory=list)
    """The kinds of output that were asked for."""
    has_only_figures: bool = False
    """The outputs that take longer than the measures are still to be written."""

    written: dict[str, str] = field(default_factory=dict)
    """The hash of each file that we wrote. A file with another hash is a person's."""
    replaced: list[str] = field(default_factory=list)
    """The hashes of our earlier files, for as long as a stopped run may have left one of them in place."""

    # These say what the outputs were computed from. The two hashes of the review are None while there are none.
    package_version: str = __version__
    name: str | None = None
    mask: str | None = None
    mask_source: str | None = None
    mask_files: dict[str, str] = field(default_factory=dict)
    lacks_outlines: bool = False
    """A point is waiting for a model to outline its lesion."""
    lacks_scan: bool = False
    """The case has a scan, and was last measured without it."""
    is_elsewhere: bool = False
    """An earlier release measured a mask into this folder, and kept no copy of it."""
    mask_points: str | None = None
    measured_with: str | None = None
    stated: dict[str, str | None] = field(default_factory=lambda: dict.fromkeys(VERDICT_KEYS))
    """The verdict as the outputs give it."""

    def write(self, path: Path) -> None:
        write_json(path, {"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def read(cls, path: Path) -> "Record":
        content = read_json(path)
        try:
            require_format(content.pop("format_version"), FORMAT_VERSION)
            parts = {"scan": ScanIdentity, "segmentation": Segmentation}
            return cls(**content | {name: content[name] and kind(**content[name]) for name, kind in parts.items()})
        except (AttributeError, KeyError, TypeError, UserError) as error:
            raise UserError(f"{path} cannot be used: {error}", Fault.PROTECTED) from error
