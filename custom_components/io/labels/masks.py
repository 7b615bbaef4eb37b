"""Any supported label, as uint8 in the bundle's numbering."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import numpy as np

from ...errors import UserError
from ..dicom.archives import on_disk
from ..dicom.headers import read_header
from ..grids import Forms, onto_grid
from ..itk_files import text_header
from ..quiet import quiet_pydicom
from ..source import NRRD_SUFFIXES, SURFACE_SUFFIXES, Source, damaged, has_suffix, reading, split_suffix
from ..volume import Volume
from .dicom_seg import seg_drawing
from .label_map import LabelMap, Numbering
from .monai_label import submitted_names
from .names import UNDECIDED, Role
from .rtstruct import rtstruct_drawing
from .slicer import parse_segments
from .structures import Drawing, Mask, Structure, combined
from .surfaces import filled_surfaces
from .volumes import Values, renumbered, slicer_drawing, submitted_drawing


def read_mask(
    source: Source,
    *,
    labels: Mapping[int, str],
    label_map: LabelMap | None = None,
    like: Volume | None = None,
    map_flag: str = "--label_map",
) -> Mask:
    """Read a mask that holds only 0 and ``labels`` once ``label_map`` is applied; with ``like``, on that grid."""
    numbering = Numbering(labels, label_map or {}, map_flag)
    with reading(source), on_disk(source) as unpacked:
        found = _read(unpacked, numbering, like)
        mask = (
            combined(source.path, found, numbering) if isinstance(found, Drawing) else Mask(found.array, found.affine)
        )
        return mask if like is None else Mask(_placed(source.path, mask, like), like.affine, mask.undivided)


def _read(source: Source, numbering: Numbering, like: Volume | None) -> Drawing | Volume:
    path = source.path
    if len(source.structures) > 1:
        return _file_for_each(source, numbering, like)
    if source.is_dicom:
        header = read_header(source.files[0])
        if header and header.label_kind:
            return _dicom_drawing(header.file, header.label_kind, numbering, like)
        return renumbered(path, Values.of_series(source), numbering)
    if has_suffix(path, SURFACE_SUFFIXES):
        scan = _required(path, like)
        inside = Volume(filled_surfaces([path], scan)[path], scan.affine)
        return _named(source, inside) if source.structures else Volume(inside.array.view(np.uint8), scan.affine)
    if segments := parse_segments(path, text_header(path)) if has_suffix(path, NRRD_SUFFIXES) else []:
        return slicer_drawing(Values.of_file(path, layered=True), segments)
    if names := submitted_names(path):
        return submitted_drawing(path, Values.of_file(path), names, numbering)
    stored = Values.of_file(path)
    # Alone, p1_aorta may hold every label. Its name counts only if it is binary, and not given a label by number.
    is_binary = len(stored.values) == 2 and stored.values[1] not in numbering.by_value
    if is_binary and any(numbering.meaning_of(name) not in UNDECIDED for name in source.structures):
        return _named(source, Volume(stored.layers[0] > 0, stored.affine))
    return renumbered(path, stored, numbering)


def _named(source: Source, inside: Volume) -> Drawing:
    structure = Structure("name", source.structures[0], lambda: inside.array)
    return Drawing([structure], inside.array.shape, inside.affine)


def _dicom_drawing(path: Path, kind: str, numbering: Numbering, like: Volume | None) -> Drawing:
    import pydicom

    try:
        with quiet_pydicom():
            dataset = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            if kind == "SEG":
                return seg_drawing(path, dataset, like, numbering)
            return rtstruct_drawing(path, dataset, _required(path, like), numbering)
    except (AttributeError, TypeError, ValueError) as error:  # its text may quote the patient's header
        raise damaged(path, f"DICOM {kind}") from error


def _file_for_each(source: Source, numbering: Numbering, like: Volume | None) -> Drawing:
    named = dict(zip(source.files, source.structures, strict=False))  # detached voxels come after the headers
    binary = cache(_binary)
    wanted = [file for file, name in named.items() if numbering.meaning_of(name) not in (0, Role.OTHER)] or [*named]
    if like is None:
        volumes = [binary(file) for file in wanted if not has_suffix(file, SURFACE_SUFFIXES)]
        like = _required(source.path, max(volumes, key=lambda volume: volume.array.size, default=None))
    surfaces = cache(partial(filled_surfaces, [file for file in wanted if has_suffix(file, SURFACE_SUFFIXES)], like))

    def draw(file: Path, grid: Volume) -> np.ndarray:
        return surfaces()[file] if has_suffix(file, SURFACE_SUFFIXES) else _placed(file, binary(file), grid)

    structures = [Structure(f"file {file.name}", name, partial(draw, file, like)) for file, name in named.items()]
    return Drawing(structures, like.array.shape, like.affine)


def _binary(file: Path) -> Volume:
    stored = Values.of_file(file, layered=split_suffix(file.name)[1].lower() == ".seg.nrrd")
    if len(stored.values) > 2:
        raise UserError(
            f"{file} is named for one structure, but holds several values. Make it binary. If it is a case of its "
            "own, rename it or give its scan the same name."
        )
    return Volume(stored.layers[0] > 0, stored.affine)


def _required(path: Path, scan: Volume | None) -> Volume:
    if scan is None:
        raise UserError(
            f"{path} holds outlines, which need their scan's grid to be filled on. Give it with --image_dir."
        )
    return scan


def _placed(path: Path, mask: Volume, like: Volume) -> np.ndarray:
    """A viewer that prefers a scan's qform draws its label there."""
    cropped = mask.array.size < like.array.size
    qform = (getattr(like, "forms", None) or Forms.of(like.affine)).qform[0]
    try:
        return onto_grid(path, mask, like, may_be_cropped=cropped).array
    except UserError:
        if qform is not None:
            with suppress(UserError):
                return onto_grid(path, mask, Volume(like.array, qform), may_be_cropped=cropped).array
        raise
