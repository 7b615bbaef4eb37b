"""Points and confidence through the real commands, with a toy model that has learnt to take clicks."""

import json

import numpy as np
import pytest
from nibabel.affines import apply_affine

from custom_components import segment
from custom_components.errors import UserError
from tests.io.writers import AXIS_ORDERS, write_nifti
from tests.toys import HEAD, dice, read, run, table, toy_scan, voxels


@pytest.fixture
def scans(tmp_path):
    """Four copies of a scan, and a place in its sac."""
    hu, label, affine = toy_scan(HEAD, 40)
    for name in ("alone", "kept", "dropped", "astray"):
        write_nifti(tmp_path / "scans" / f"{name}.nii.gz", hu, affine, order=AXIS_ORDERS[17])
    write_nifti(tmp_path / "label.nii.gz", label, affine, order=AXIS_ORDERS[17])
    return tmp_path / "scans", apply_affine(affine, np.argwhere(label).mean(0))


def test_table_of_points_keeps_drops_and_fails_only_its_own_case(trained, scans, tmp_path):
    (folder, sac), out = scans, tmp_path / "out"
    rows = [("kept", "", *sac), ("dropped", "not_aneurysm", *sac), ("astray", "aneurysm", *sac - [0, 0, 11])]
    (tmp_path / "p.csv").write_text("case,kind,r_mm,a_mm,s_mm\n" + "\n".join(",".join(map(str, row)) for row in rows))
    flags = {"dataset_dir": folder, "ckpt_dir": trained(HEAD)[1], "output_dir": out, "report": False}
    with pytest.raises(UserError, match=r"1 of 4 cases failed:\n- astray: .* lies on no vessel"):
        run(HEAD, "inference", **flags, points=tmp_path / "p.csv")
    cells = {row["case"]: (row["lesion_count"], row["pointed"]) for row in table(out / "measurements.csv")}
    assert cells == {"alone": ("1", "False"), "kept": ("1", "True"), "dropped": ("0", ""), "astray": ("", "")}
    assert not voxels(out / "dropped/mask.nii.gz").any()
    assert dice(voxels(out / "kept/mask.nii.gz") > 0, voxels(tmp_path / "label.nii.gz") > 0) > 0.8
    alone, kept = (read(out / name / "measurements.json")["lesions"][0] for name in ("alone", "kept"))
    assert 0.5 < alone["confidence"] == kept["confidence"] <= 1
    _, measures = segment(folder / "kept.nii.gz", trained(HEAD)[1], points=[("aneurysm", sac)])
    assert measures == read(out / "kept/measurements.json")


def test_candidate_is_accepted_by_a_slicer_point_on_the_next_run(trained, scans, tmp_path):
    flags = {"dataset_dir": scans[0] / "kept.nii.gz", "ckpt_dir": trained(HEAD)[1], "output_dir": tmp_path / "out"}
    flags |= {"report": False, "min_confidence": 1}
    run(HEAD, "inference", **flags)
    before = read(tmp_path / "out/kept/measurements.json")
    assert before["lesions"] == [] and table(tmp_path / "out/measurements.csv")[0]["candidate_count"] == "1"
    r, a, s = before["candidates"][0]["point_ras_mm"]
    markups = [{"controlPoints": [{"label": "F-1", "position": [-r, -a, s]}]}]
    (tmp_path / "kept.mrk.json").write_text(json.dumps({"markups": markups}))
    run(HEAD, "inference", **flags, points=tmp_path / "kept.mrk.json")
    after = read(tmp_path / "out/kept/measurements.json")
    assert after["candidates"] == [] and after["lesions"][0]["confidence"] == before["candidates"][0]["confidence"]


def test_measurement_drops_a_lesion_of_any_tools_mask(scans, tmp_path):
    (tmp_path / "p.csv").write_text("case,kind,r_mm,a_mm,s_mm\nlabel,not_aneurysm," + ",".join(map(str, scans[1])))
    flags = {"dataset_dir": tmp_path / "label.nii.gz", "output_dir": tmp_path / "out", "points": tmp_path / "p.csv"}
    run(HEAD, "measure", **flags, report=False)
    result = read(tmp_path / "out/label/measurements.json")
    assert result["lesions"] == [] and result["warning_codes"] == ["dropped_at_point"]
