"""Fingerprints: of files, to notice a change; of voxels, to notice one scan under two names."""

import hashlib
import json
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from nibabel.orientations import apply_orientation, io_orientation

from .source import Source, reading
from .volume import Volume

SLAB_SLICES = 32


def file_digest(source: Source) -> str:
    """SHA-256 of the bytes of the source's own files, whatever their names and folder."""
    with reading(source):
        digests = [bytes_digest(file) for file in source.files]
        # What a structure is lies in its name, and which series of an archive in the names of its members.
        named = [name.encode() + digest for name, digest in zip(source.structures, digests, strict=False)]
        chosen = [str(indices).encode() for indices in source.frame_indices]
        return joint_digest([*digests, *named, *chosen, *(member.encode() for member in source.members)])


def joint_digest(digests: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def digest_of(*parts: Any) -> str:
    """SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def bytes_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def content_digest(scan: Volume) -> str:
    """SHA-256 of the voxels in RAS order, so the same in any format or axis order."""
    array = apply_orientation(scan.array, io_orientation(scan.affine))
    digest = hashlib.sha256(np.array(array.shape, "<i8").tobytes())
    for first in range(0, array.shape[2], SLAB_SLICES):
        digest.update(array[:, :, first : first + SLAB_SLICES].tobytes(order="F"))
    return digest.hexdigest()


def grid_digest(volume: Volume) -> str:
    """The same for any two files on one scan's grid, in any axis order."""
    corners = apply_affine(volume.affine, list(product(*((0, size - 1) for size in volume.array.shape))))
    return digest_of(sorted(volume.array.shape), sorted((corners.round() + 0.0).tolist()))[:16]


def opaque_key(text: str) -> str:
    """A key to group by that does not spell out an identifier."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
