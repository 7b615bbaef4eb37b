"""Telling a model's own mask from a person's label, wherever it has been copied to.

Its header holds a hash of its voxels. An editor that keeps the header changes the voxels, so the two then differ.
"""

from ..digests import content_digest
from ..nifti import description_of
from ..source import NIFTI_SUFFIXES, Source, has_suffix
from ..volume import Volume

MARK = "aneurysm-bundles model's mask "


def models_own(voxels_digest: str) -> str:
    """The description for the header."""
    return MARK + voxels_digest[:32]


def is_models_own(source: Source, mask: Volume) -> bool:
    if source.is_dicom or not has_suffix(source.path, NIFTI_SUFFIXES):
        return False
    description = description_of(source.path)
    return description.startswith(MARK) and description == models_own(content_digest(mask))
