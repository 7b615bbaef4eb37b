"""Labels of one stretch, of some slices, of the outer wall or of the lumen alone."""

import numpy as np
import pytest
import torch
from monai.losses import DiceCELoss

from custom_components.datasets import Inputs
from custom_components.io.labels.partial import ANY_LABEL, NOT_FIRST, UNKNOWN
from custom_components.losses import HierarchicalDiceLoss
from custom_components.losses.calling import call_loss
from custom_components.workflows.check import check
from tests.io.writers import AXIS_ORDERS, write_nifti
from tests.toys import AORTA, TASKS, run, table, toy_scan, train

HU, LABEL, AFFINE = toy_scan(AORTA)
LEVELS = np.arange(LABEL.shape[2])
STRETCH, THIRDS = (LEVELS > 9) & (LEVELS < 27), LEVELS % 3 == 1
WHOLE = {"lumen": "1.0", "thrombus": "1.0", "aorta": "1.0"}
KINDS = {
    "one stretch": (LABEL * STRETCH, None, WHOLE),
    "some slices": (LABEL * THIRDS, None, WHOLE),
    "one stretch, and": (LABEL * ((LEVELS < 12) | (LEVELS > 20)), None, WHOLE),
    "some slices, and": (LABEL * np.isin(LEVELS, [8, 9, 17, 18, 26]), None, WHOLE),
    "the outer wall alone": (LABEL > 0, "outer_wall", {"lumen": "", "thrombus": "", "aorta": "1.0"}),
    "the lumen alone": ((LABEL == 1) * STRETCH, "lumen", {"lumen": "1.0", "thrombus": "", "aorta": ""}),
}


def data_set(root, label, order=None):
    write_nifti(root / "imagesTr/a.nii.gz", HU, AFFINE, order=order)
    write_nifti(root / "labelsTr/a.nii.gz", label.astype(np.uint8), AFFINE)
    return root


def scored(data, mask, out, kind):
    prediction = write_nifti(out.with_suffix(".nii.gz"), mask, AFFINE)
    run(
        AORTA,
        "evaluate",
        dataset_dir=data,
        prediction_dir=prediction,
        output_dir=out,
        partial_labels=kind,
        report=False,
    )
    return table(out / "metrics.csv")


@pytest.mark.parametrize("part", KINDS)
def test_a_perfect_mask_scores_one_and_a_wrong_one_less(part, tmp_path, capsys):
    label, kind, expected = KINDS[part]
    data = data_set(tmp_path / "data", label, AXIS_ORDERS[27])
    check(Inputs(TASKS[AORTA], data, partial_labels=kind))
    assert f"1 of 1 labels are of {part}" in capsys.readouterr().out
    rows = scored(data, LABEL, tmp_path / "perfect", kind)
    assert {row["label"]: row["dice"] for row in rows} == expected
    assert all(row["hd95_mm"] in ("0.0", "") for row in rows)
    assert all(row["true"] == row["predicted"] for row in table(tmp_path / "perfect/agreement.csv"))
    shifted = scored(data, np.roll(LABEL, 3, 0), tmp_path / "shifted", kind)
    assert all(float(row["dice"]) < 0.85 for row in shifted if row["dice"])


def test_a_whole_label_is_not_taken_for_partial(tmp_path, capsys):
    check(Inputs(TASKS[AORTA], data_set(tmp_path, LABEL), partial_labels="outer_wall"))
    assert "partial" not in capsys.readouterr().out


@pytest.mark.parametrize(
    "loss", [HierarchicalDiceLoss(cross_entropy_weight=1), DiceCELoss(to_onehot_y=True, softmax=True)]
)
@pytest.mark.parametrize(("value", "free"), [(UNKNOWN, [0, 1, 2]), (ANY_LABEL, [1, 2]), (NOT_FIRST, [0, 2])])
def test_the_loss_is_the_same_whichever_allowed_class_is_predicted(loss, value, free):
    generator = torch.Generator().manual_seed(0)
    label = torch.randint(3, (2, 1, 6, 5, 4), generator=generator)
    label[:, :, :3] = value
    logits = torch.randn(2, 3, 6, 5, 4, generator=generator)
    exchanged, worse = logits.clone(), logits.clone()
    exchanged[:, free, :3] = logits[:, free[1:] + free[:1], :3]
    assert abs(call_loss(loss, exchanged, label, None) - call_loss(loss, logits, label, None)) < 1e-5
    worse[:, sorted({0, 1, 2} - set(free)), :3] += 3
    assert (call_loss(loss, worse, label, None) > call_loss(loss, logits, label, None)) == (value != UNKNOWN)


def test_training_on_every_third_slice_learns_the_slices_between(tmp_path):
    data = data_set(tmp_path / "data", LABEL * THIRDS)
    train(AORTA, data, tmp_path / "model", epochs=8, patches_per_scan=24, learning_rate=0.02)
    flags = {"ckpt_dir": tmp_path / "model", "split": "all", "measure": False}
    run(AORTA, "evaluate", dataset_dir=data_set(tmp_path / "whole", LABEL), output_dir=tmp_path / "out", **flags)
    assert float(table(tmp_path / "out/metrics.csv")[0]["dice"]) > 0.8
