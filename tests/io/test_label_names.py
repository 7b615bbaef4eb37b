"""Labels as Slicer's MONAI Label plug-in submits them with both bundles served."""

import numpy as np
import pytest

from custom_components.datasets import Inputs
from custom_components.errors import UserError
from custom_components.io import read_mask, source_of, write_json
from tests.io.writers import write_nifti
from tests.toys import AORTA, TASKS, toy_scan

_, TRUTH, AFFINE = toy_scan(AORTA)
SERVED = {"aneurysm": 1, "lumen": 2, "thrombus": 3}


def submitted(studies, array, segments):
    info = {"label_info": [{"name": name, "idx": value} for name, value in segments.items()]}
    write_json(
        studies / "datastore_v2.json", {"objects": {"a": {"labels": {"final": {"ext": ".nii.gz", "info": info}}}}}
    )
    return source_of(write_nifti(studies / "labels/final/a.nii.gz", array.astype(np.uint8), AFFINE))


@pytest.mark.parametrize("label_map", [None, {3: 1}])
@pytest.mark.parametrize(
    ("stored", "segments", "expected"),
    [
        ((0, 2, 3), SERVED, (0, 1, 2)),
        ((0, 2, 0), SERVED, (0, 1, 0)),
        ((0, 2, 1), {"Thrombus": 1, "lumen": 2}, (0, 1, 2)),
        ((0, 1, 2), {"lumen": 1, "thrombus": 4}, (0, 1, 2)),  # after two scribbles, which Slicer counts but leaves out
        ((0, 2, 3), {"lumen": 2, "thrombus": 3}, (0, 1, 2)),
    ],
)
def test_names_outrank_numbers(tmp_path, stored, segments, expected, label_map):
    source = submitted(tmp_path, np.take(stored, TRUTH), segments)
    np.testing.assert_array_equal(
        read_mask(source, labels=TASKS[AORTA].labels, label_map=label_map).array, np.take(expected, TRUTH)
    )


@pytest.mark.parametrize(
    ("stored", "segments", "cause"),
    [
        ((0, 1, 0), SERVED, "segment 'aneurysm'"),
        ((0, 2, 7), SERVED, "do not fit"),
        ((0, 2, 0), {"lumen": 2, "thrombus": 3}, "do not fit"),
    ],
)
def test_unclear_upload_is_refused(tmp_path, stored, segments, cause):
    with pytest.raises(UserError, match=cause):
        read_mask(submitted(tmp_path, np.take(stored, TRUTH), segments), labels=TASKS[AORTA].labels)


def test_such_a_label_away_from_its_names_is_refused_with_no_guess_at_a_map(tmp_path):
    inputs = Inputs(TASKS[AORTA])
    for stored, cause in (((0, 2, 0), "no lumen"), ((0, 2, 3), "VALUE:LABEL")):
        source = source_of(write_nifti(tmp_path / "a.nii.gz", np.take(stored, TRUTH).astype(np.uint8), AFFINE))
        with pytest.raises(UserError, match=cause) as raised:
            inputs.label(source, None)
        assert "3:1" not in str(raised.value)
