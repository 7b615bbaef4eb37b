"""Aortic labels with no thrombus in them never teach in silence that there is none."""

import shutil

import numpy as np
import pytest
from scipy import ndimage

from custom_components.datasets import Inputs
from custom_components.errors import UserError
from custom_components.io import Volume, read_mask, read_scan, source_of
from custom_components.locations import BUNDLES
from custom_components.simulation.simulators import simulate_case
from custom_components.workflows.check import check
from custom_components.workflows.crossval import crossval
from tests.bundles.test_label_faults import one_case
from tests.bundles.test_label_forms import AFFINE, HU, LABEL, LUMEN, OUTER, THROMBUS
from tests.toys import AORTA, TASKS, TINY, run, table, train

TASK = TASKS[AORTA]
CTA = HU - np.int16(105) * THROMBUS  # the toy's thrombus is brighter than a real one
FLAG = "No label has thrombus.*--partial_labels: outer_wall .* lumen .* thrombus_free"


def test_labels_that_the_scans_do_not_explain_need_the_flag(tmp_path, capsys):
    data = one_case(tmp_path / "data", CTA, LUMEN)
    with pytest.raises(UserError, match=FLAG):
        train(AORTA, data, tmp_path / "model")
    one_case(data, CTA + 1, OUTER, name="b")
    with pytest.raises(UserError, match=f"{FLAG}.* 1 of 2 are of the outer wall"):
        check(Inputs(TASK, data))
    with pytest.raises(UserError, match=FLAG):
        crossval(BUNDLES / AORTA, Inputs(TASK, data), tmp_path / "folds", folds=2, seed=0, overlays=(), flags={})
    check(Inputs(TASK, data, partial_labels="thrombus_free"))
    assert "partial" not in capsys.readouterr().out.rpartition("usable")[2]


def test_a_stopped_run_continues_with_a_warning(tmp_path, capsys):
    """Its identity is that of an earlier release's run, which had no flag."""
    data = one_case(tmp_path / "data", CTA, LUMEN)
    train(AORTA, data, tmp_path / "model", epochs=1, partial_labels="thrombus_free")
    assert "No label has thrombus" not in capsys.readouterr().out
    assert train(AORTA, data, tmp_path / "model", epochs=2)["resumed_from_epoch"] == 1
    assert "No label has thrombus" in capsys.readouterr().out


def test_a_stopped_cross_validation_continues(tmp_path):
    for number in range(2):
        data = one_case(tmp_path / "data", CTA + number, LUMEN, name=f"p{number}")
    for kind in ("thrombus_free", None):
        inputs, flags = Inputs(TASK, data, partial_labels=kind), TINY[AORTA] | {"epochs": 1}
        shutil.rmtree(tmp_path / "folds/fold_1", ignore_errors=True)
        crossval(BUNDLES / AORTA, inputs, tmp_path / "folds", folds=2, seed=0, overlays=(), flags=flags)
    assert (tmp_path / "folds/fold_1/model.pt").is_file()


def test_an_outer_wall_is_known_by_its_scan_alone_or_in_a_mixed_set(tmp_path, capsys):
    check(Inputs(TASK, one_case(tmp_path, CTA, OUTER)))
    assert "1 of 1 labels are of the outer wall alone" in capsys.readouterr().out
    one_case(tmp_path, CTA + 1, LABEL, name="whole")
    check(Inputs(TASK, one_case(tmp_path, np.where(THROMBUS, 35, HU), LUMEN, name="healthy")))
    assert "1 of 3 labels are of the outer wall alone" in capsys.readouterr().out


def test_an_outer_wall_is_scored_and_measured_as_one(tmp_path):
    data, truth = one_case(tmp_path / "data", CTA, OUTER), one_case(tmp_path / "truth", CTA, LABEL)
    flags = {"dataset_dir": data, "report": False}
    run(AORTA, "evaluate", **flags, prediction_dir=truth / "labels", output_dir=tmp_path / "scores", measure=False)
    scores = {row["label"]: row["dice"] for row in table(tmp_path / "scores/metrics.csv")}
    assert scores == {"lumen": "", "thrombus": "", "aorta": "1.0"}
    run(AORTA, "measure", **flags, image_dir=data / "images", output_dir=tmp_path / "out")
    (row,) = table(tmp_path / "out/measurements.csv")
    assert row["thrombus_volume_mm3"] == row["lumen_volume_mm3"] == "" and "only the outer wall" in row["reasons"]
    assert float(row["aneurysm_max_diameter_mm"]) == pytest.approx(27.2, abs=1.5)


def test_a_generous_outline_a_fading_bolus_and_a_plain_scan_show_no_thrombus():
    fading = np.where(LUMEN, np.linspace(40, 400, HU.shape[2]), CTA).astype(np.int16)
    for hu, mask in ((CTA, ndimage.binary_dilation(LUMEN)), (fading, LUMEN), (np.minimum(CTA, 50), OUTER)):
        assert not TASK.is_outer_wall(Volume(np.uint8(mask), AFFINE), Volume(hu, AFFINE))


def test_a_thick_slice_that_grazes_the_arch_shows_no_thrombus():
    scan, label = simulate_case(TASK, (5, 8), protocol="low_dose")
    assert not TASK.is_outer_wall(Volume(np.uint8(label.array == 1), label.affine), scan)
    assert TASK.is_outer_wall(Volume(np.uint8(label.array > 0), label.affine), scan)


@pytest.mark.parametrize(("name", "is_outer_wall"), [("aorta_true_lumen", False), ("aorta", True)])
def test_a_real_dissection_whose_false_lumen_is_partly_unenhanced(real_data, name, is_outer_wall):
    scan = read_scan(source_of(real_data / "aorta_cta/ct.nii.gz"))
    mask = read_mask(source_of(real_data / f"aorta_cta/{name}.nii.gz"), labels=TASK.labels, like=scan)
    assert TASK.is_outer_wall(mask, scan) == is_outer_wall and TASK.mask_problem(mask, scan) is None
