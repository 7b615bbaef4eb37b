"""Where a scan or a mask lies, and what its case is called."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..errors import Notice, UserError
from ..memory import out_of_memory

NIFTI_SUFFIXES = (".nii.gz", ".nii")
NRRD_SUFFIXES = (".seg.nrrd", ".nrrd", ".nhdr")
METAIMAGE_SUFFIXES = (".mha", ".mhd")
VOLUME_SUFFIXES = NIFTI_SUFFIXES + NRRD_SUFFIXES + METAIMAGE_SUFFIXES
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
SURFACE_SUFFIXES, ARCHIVE_SUFFIXES = (".stl",), (".zip",)
FORMATS = ".nii, .nii.gz, .nrrd, .mha, .mhd or DICOM"
RESULT_MASK, RESULT_SCAN = "mask.nii.gz", "scan.nii.gz"
AUTOMATIC_MASK, GIVEN_MASK, CASE_RECORD = "automatic.nii.gz", "given.nii.gz", "case.json"


@dataclass(frozen=True)
class Source:
    """One scan or mask on disk. Finding it reads no voxels, so it may still be refused when it is read."""

    name: str
    path: Path
    files: tuple[Path, ...]
    is_dicom: bool = False
    patient: str | None = None
    """A hash of the DICOM PatientID."""
    problem: str | None = None
    """A refusal that was plain at discovery. It is raised on reading, so that it costs only this case."""
    members: tuple[str, ...] = ()
    """The series' files, where ``files`` is the archive that holds them."""
    uids: frozenset[str] = frozenset()
    """Hashes of a DICOM scan's series and slices, or of those that a label refers to."""
    frame: str = ""
    """A hash of the DICOM frame of reference."""
    structures: tuple[str, ...] = ()
    """For a label whose files are named for their structures, those names."""
    case: str = ""
    """For such a label, its name without theirs."""
    frame_indices: tuple[tuple[int, ...], ...] = ()
    """Its frames in each file or member, where these also hold other time points."""
    skipped_uids: frozenset[str] = frozenset()
    """Like ``uids``, of the reformats and material maps in its study that are not read."""
    warnings: tuple[Notice, ...] = ()
    """What its headers say that limits a result."""


def has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes)


def split_suffix(filename: str) -> tuple[str, str]:
    for suffix in VOLUME_SUFFIXES + DICOM_SUFFIXES + SURFACE_SUFFIXES + ARCHIVE_SUFFIXES:
        if filename.lower().endswith(suffix):
            return filename[: -len(suffix)], filename[-len(suffix) :]
    return filename, ""


def case_name(path: Path, root: Path) -> str:
    """The path under ``root``, or the root's own name, less the extension and nnU-Net's ``_0000``.

    Every trailing ``_0000`` goes, so that ``a_0000_0000.nii.gz`` and its label ``a_0000.nii.gz`` share a name.
    """
    *folders, last = path.relative_to(root).parts or (absolute(path).name,)
    stem = re.sub(r"(?<=.)(_0000)+$", "", split_suffix(last)[0])
    return "/".join(_safe_folder(part) for part in (*folders, stem))


def absolute(path: Path) -> Path:
    """Without ``..``, but with links kept: a link's name is the one that the user chose."""
    return Path(os.path.normpath(path.absolute()))


def _safe_folder(part: str) -> str:
    # Bytes that are not UTF-8 could not be written to a table or a report.
    text = os.fsencode(part).decode(errors="backslashreplace")
    return re.sub(r"[\\\x00-\x1f]", "_", text) if text.strip(". ") else "scan"


@contextmanager
def reading(source: Source) -> Iterator[None]:
    """Raise a source's known problem, and turn the system's errors while reading it into refusals."""
    if source.problem:
        raise UserError(source.problem)
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Could not read {error.filename or source.path}: {error.strerror or error}. "
            "Check that the file is there and that you may read it."
        ) from error
    except MemoryError as error:
        raise out_of_memory(f"read {source.path}") from error


def damaged(path: Path, kind: str) -> UserError:
    return UserError(f"{path} is empty, truncated or not a valid {kind} file. Copy or export it again.")
