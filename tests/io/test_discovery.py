import os
from pathlib import Path

import pytest

from custom_components.errors import UserError
from custom_components.io import find_masks, find_scans, read_scan, source_of

from .checks import AFFINE, HU, assert_is_phantom, names_of, write_all
from .writers import write_dicom_series, write_file


def test_cases_are_named_by_their_paths_and_strays_are_skipped(tmp_path):
    write_all(tmp_path, "p1/ct.nii.gz", "p2/ct.nii.gz", "José 患者/a b_0000.nii", "v1.2.NII.GZ")
    write_all(tmp_path, "._a.nii.gz", "p1/.partial-1-ct.nii.gz", ".cache/a.nii", "p1/drawn.seg.nrrd")
    write_file(tmp_path / "m.mhd", HU, AFFINE)
    (tmp_path / "m.raw").write_bytes(b"\x08\x00\x05\x00" + (tmp_path / "m.raw").read_bytes()[4:])
    for stray in ("notes.txt", "README", "table.csv", "p1/ct.json", "run.json"):
        (tmp_path / stray).write_text("stray")
    (tmp_path / "p1" / "loop").symlink_to(tmp_path)
    assert names_of(find_scans(tmp_path)) == ["José 患者/a b", "m", "p1/ct", "p2/ct", "v1.2"]
    assert names_of(find_scans(tmp_path / "p1" / "ct.nii.gz")) == ["ct"]


@pytest.mark.parametrize("root", [".", "sub/..", "../series"])
def test_a_dicom_folder_has_its_own_name_however_it_is_spelled(tmp_path, monkeypatch, root):
    write_dicom_series(tmp_path / "series", HU, AFFINE)
    (tmp_path / "series" / "sub").mkdir()
    monkeypatch.chdir(tmp_path / "series")
    assert names_of(find_scans(Path(root))) == ["series"]


def test_a_folder_name_that_is_not_utf8_gives_printable_cases_and_never_reaches_itk(tmp_path):
    for name in ("a.nii", "b.nrrd"):
        write_file(tmp_path / os.fsdecode(b"Jos\xe9") / name, HU, AFFINE)
    nifti, nrrd = find_scans(tmp_path)
    assert nifti.name == "Jos_xe9/a"
    assert_is_phantom(read_scan(nifti))
    with pytest.raises(UserError, match="not valid UTF-8"):
        read_scan(nrrd)


@pytest.mark.parametrize("other", ["a.nii", "A.nii.gz", "a_0000.nii.gz"])
def test_inputs_that_share_a_name_are_refused(tmp_path, other):
    write_all(tmp_path, "a.nii.gz", other)
    with pytest.raises(UserError, match="share the case name"):
        find_scans(tmp_path)


@pytest.mark.parametrize("find", [find_scans, find_masks, source_of])
def test_nothing_to_read_is_refused(tmp_path, find):
    (tmp_path / "a.txt").write_text("stray")
    for path in (tmp_path, tmp_path / "a.txt"):
        with pytest.raises(UserError, match=r"holds no|is not a scan"):
            find(path)
    with pytest.raises(UserError, match="does not exist"):
        find(tmp_path / "absent")


def test_bad_files_are_found_and_fail_only_when_read(tmp_path):
    (tmp_path / "empty.mhd").touch()
    (tmp_path / "link.nii.gz").symlink_to(tmp_path / "gone")
    (tmp_path / "link2.nrrd").symlink_to(tmp_path / "gone")
    sources = find_scans(tmp_path)
    assert names_of(sources) == ["empty", "link", "link2"]
    for source in sources:
        with pytest.raises(UserError, match=source.path.name):
            read_scan(source)


def test_our_results_are_masks_and_never_scans(tmp_path):
    write_all(
        tmp_path, "p/scan.nii.gz", "p/mask.nii.gz", "skip/b.nii", "out/p/scan/mask.nii.gz", "out/p/scan/scan.nii.gz"
    )
    (tmp_path / "out" / "run.json").write_text("{}")
    assert names_of(find_scans(tmp_path, exclude=[tmp_path / "skip"])) == ["p/scan"]
    assert names_of(find_masks(tmp_path / "out")) == ["p/scan"]
    assert names_of(find_masks(tmp_path / "out/p/scan")) == ["scan"]
    assert names_of(find_masks(tmp_path / "out/p/scan/mask.nii.gz")) == ["scan"]


def test_masks_of_other_tools(tmp_path):
    write_all(tmp_path, "a.nii.gz", "b.seg.nrrd", "p/c.mha")
    assert names_of(find_masks(tmp_path)) == ["a", "b", "p/c"]
