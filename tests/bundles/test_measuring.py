"""Measuring masks as the manual says: its example, points, centrelines and open surfaces."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
import trimesh

from custom_components.errors import UserError
from tests.io.writers import write_nifti
from tests.morphometry.shapes import angiogram, axes, ellipsoid, rod, union, voxelise
from tests.toys import AORTA, REPOSITORY, read, run, table


@pytest.fixture
def aorta(tmp_path):
    """Off the origin, so that a flipped axis shows. The lumen is 20 mm wide, and the sac 46 mm."""
    lumen, sac = rod((20, 30, -10), (20, 30, 170), 10), ellipsoid((20, 30, 50), (23, 23, 35))
    mask = voxelise(axes((-1.2, -1.2, 2)), (-10, 0, 0), (50, 60, 160), lumen, sac)
    write_nifti(tmp_path / "aorta_mask.nii.gz", mask.array, mask.affine)
    return tmp_path / "aorta_mask.nii.gz"


def test_the_documented_example_gives_plain_values(aorta, tmp_path, monkeypatch):
    artery, ball = rod((-30, 0, 0), (30, 0, 0), 2.5), ellipsoid((0, 0, 5), 4)
    mask = voxelise(axes((0.5, 0.5, 0.5)), (-15, -10, -10), (15, 10, 14), lambda p: ball(p) & ~artery(p))
    write_nifti(tmp_path / "head_mask.nii.gz", mask.array, mask.affine)
    write_nifti(tmp_path / "head.nii.gz", angiogram(mask, union(artery, ball)), mask.affine)
    monkeypatch.chdir(tmp_path)
    exec(re.search("```python\n(.*?)```", (REPOSITORY / "docs/measurements.md").read_text(), re.DOTALL)[1], found := {})
    assert type(found["diameter_mm"]) is float and found["diameter_mm"] == pytest.approx(46, abs=1)
    # The ball meets the artery in an oval of 6.2 by 4.0 mm.
    assert found["necks_mm"] == pytest.approx([np.sqrt(6.2 * 4.0)], abs=0.7)


def test_centrelines_and_the_open_surface(aorta, tmp_path):
    run(AORTA, "measure", dataset_dir=aorta, output_dir=tmp_path / "out", flow_surface=True)
    folder = tmp_path / "out/aorta_mask"
    for name, widest in (("lumen", 10), ("aneurysm", 23)):
        (curve,) = read(folder / f"{name}_centreline.mrk.json")["markups"]
        points = np.array([point["position"] for point in curve["controlPoints"]])
        radii = curve["measurements"][0]["controlPointValues"]
        assert curve["coordinateSystem"] == "RAS" and np.abs(points[:, :2] - [20, 30]).max() < 1
        assert [radii[0], max(radii)] == pytest.approx([10, widest], abs=0.6)
        arrays = ElementTree.parse(folder / f"{name}_centreline.vtp").iter("DataArray")
        vtp = {array.get("Name"): np.array(array.text.split(), float) for array in arrays}
        np.testing.assert_allclose(np.c_[vtp["Points"].reshape(-1, 3), vtp["Radius"]], np.c_[points, radii])
        assert vtp["offsets"].tolist() == [len(points)]
    surface = trimesh.load(folder / "lumen_flow.stl")
    assert surface.euler_number == 0 and not surface.is_watertight  # a tube with two open ends
    assert surface.area == pytest.approx(np.pi * 20 * surface.extents[2], rel=0.03)


def test_a_renal_point_gives_the_neck_and_a_stray_one_is_refused(aorta, tmp_path):
    flags = {"dataset_dir": aorta, "output_dir": tmp_path / "out", "report": False}
    run(AORTA, "measure", **flags)
    assert table(tmp_path / "out/measurements.csv")[0]["neck_length_mm"] == ""
    points = tmp_path / "points.csv"
    points.write_text("case,kind,r_mm,a_mm,s_mm\naorta_mask,renal,30,30,110\n")
    run(AORTA, "measure", points=points, **flags)
    (row,) = table(tmp_path / "out/measurements.csv")
    assert (row["lowest_renal_source"], row["sac_segment"]) == ("given", "infrarenal")
    assert float(row["neck_length_mm"]) == pytest.approx(110 - 50 - 35 * np.sqrt(1 - (11 / 23) ** 2), abs=2.5)
    points.write_text("case,kind,r_mm,a_mm,s_mm\naorta_mask,renal,-30,-30,110\n")
    with pytest.raises(UserError, match="RAS and not LPS"):
        run(AORTA, "measure", points=points, **flags)
