"""The phantom that the reading tests share, and what "same" and "refused" mean for it."""

import numpy as np
import pytest

from custom_components.errors import UserError
from custom_components.io import read_scan, source_of

from .writers import assert_same_place, make_affine, phantom, write_nifti

HU, MASK = phantom()
AFFINE = make_affine(degrees=(10, -20, 15))
LABELS = {1: "lumen", 2: "thrombus"}


def read(path, **options):
    return read_scan(source_of(path), **options)


def assert_is_phantom(scan, affine=AFFINE, *, within_hu=0, within_mm=1e-3):
    assert scan.array.dtype == np.int16
    assert_same_place(scan.array > 200, scan.affine, MASK, affine, within_mm=within_mm)
    np.testing.assert_allclose(np.sort(scan.array, axis=None), np.sort(HU, axis=None), atol=within_hu, rtol=0)


def refusal(path, match, **options):
    with pytest.raises(UserError, match=match) as caught:
        read(path, **options)
    message = str(caught.value)
    assert path.name in message
    assert "\n" not in message
    assert "secret" not in message.lower()
    return message


def write_all(root, *names):
    for name in names:
        write_nifti(root / name, MASK if "label" in name or "seg" in name else HU, AFFINE)


def names_of(items):
    return [item.name for item in items]
