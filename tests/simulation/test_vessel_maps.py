import json

import numpy as np
import pytest
from nibabel.affines import apply_affine

from custom_components.cli import simulate
from custom_components.errors import UserError
from custom_components.io import Volume, find_labelled, read_mask, read_scan, source_of, write_volume
from custom_components.io.labels.vessel_maps import read_vessel_map
from tests.toys import AORTA, HEAD

SAC_AT, SAC_MM = np.array([4.0, 5, -3]), 3.5
AFFINE = np.array([[0, -0.25, 0, 12], [0.25, 0, 0, -12], [0, 0, 0.3, -15], [0, 0, 0, 1]])


def write_map(folder, artery=1, sac=2):
    points = apply_affine(AFFINE, np.moveaxis(np.indices((96, 96, 100)), 0, -1))
    values = np.where(np.linalg.norm(points[..., :2], axis=-1) < 2, artery, 0)
    values[np.linalg.norm(points - SAC_AT, axis=-1) < SAC_MM] = sac
    write_volume(folder / "one.nii.gz", Volume(values.astype(np.uint8), AFFINE))
    return folder


def test_sac_keeps_its_place_and_volume_and_is_as_bright_as_its_artery(tmp_path):
    simulate(HEAD, str(tmp_path / "data"), vessels=str(write_map(tmp_path / "maps")))
    (case,) = find_labelled(tmp_path / "data")[0]
    scan, label = read_scan(case.image), read_mask(case.label, labels={1: "aneurysm"})
    assert label.array.sum() * label.voxel_mm3 == pytest.approx(4 / 3 * np.pi * SAC_MM**3, rel=0.06)
    assert apply_affine(label.affine, np.argwhere(label.array).mean(0)) == pytest.approx(SAC_AT, abs=0.1)
    axis = np.rint(apply_affine(np.linalg.inv(scan.affine), np.linspace([0, 0, -10], [0, 0, 10], 40))).astype(int)
    artery_hu = scan.array[tuple(axis.T)].mean()
    assert artery_hu > 110 and np.median(scan.array[label.array > 0]) == pytest.approx(artery_hu, rel=0.12)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"background": 0, "BA": 7, "R-P1P2": 2}, 1),
        ({"background": 0, "BA": 7, "aneurysm": 2}, 2),
        ({"0": "background", "7": "artery", "2": "Sac"}, 2),
    ],
)
def test_names_say_which_value_is_a_sac(tmp_path, labels, expected):
    (write_map(tmp_path, artery=7) / "dataset.json").write_text(json.dumps({"labels": labels}))
    assert read_vessel_map(source_of(tmp_path / "one.nii.gz")).array.max() == expected


def test_unnamed_values_an_empty_map_and_another_anatomy_are_refused(tmp_path):
    for bundle, values, cause in (
        (HEAD, (7, 2), "nothing says"),
        (HEAD, (0, 0), "no vessels"),
        (AORTA, (1, 2), "not for"),
    ):
        with pytest.raises(UserError, match=cause):
            simulate(bundle, str(tmp_path / "data"), vessels=str(write_map(tmp_path / "maps", *values)))


def test_sac_lies_in_the_brain_of_a_real_head(real_data, tmp_path):
    maps, head = write_map(tmp_path / "maps"), real_data / "head_ct_2.nii.gz"
    simulate(HEAD, str(tmp_path / "data"), vessels=str(maps), backgrounds=str(head))
    (case,) = find_labelled(tmp_path / "data")[0]
    scan, label = read_scan(case.image), read_mask(case.label, labels={1: "aneurysm"})
    around = tuple(
        slice(low - 4, high + 5)
        for low, high in zip(*np.percentile(np.argwhere(label.array), [0, 100], 0).astype(int), strict=True)
    )
    assert 0 < np.percentile(scan.array[around], 30) < 80 and scan.array.max() > 1000
