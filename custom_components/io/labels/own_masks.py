"""Telling a model's own mask from a person's label, wherever it has been copied to.

Its header holds a hash of its voxels. An editor that keeps the header changes the voxels, so the two then differ.
"""

import numpy as np

from ..digests import content_digest
from ..nifti import description_of, open_nifti
from ..source import NIFTI_SUFFIXES, Source, has_suffix
from ..volume import Volume

MARK = "aneurysm-bundles model's mask "


def models_own(voxels_digest: str) -> str:
    """The description for the header."""
    return MARK + voxels_digest[:32]


def is_models_own(source: Source) -> bool:
    if source.is_dicom or not has_suffix(source.path, NIFTI_SUFFIXES):
        return False
    if not (description := description_of(source.path)).startswith(MARK):
        return False
    stream = open_nifti(source.path, least=1)
    return description == models_own(
        content_digest(Volume(np.stack(list(stream.slices), -1).astype(np.uint8), stream.affine))
    )
