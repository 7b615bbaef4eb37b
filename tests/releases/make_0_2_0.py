"""Made ``0.2.0.tar.xz``. Run it with a checkout of commit bb36f7c as the current directory and on PYTHONPATH."""

import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np

from tests import toys
from tests.io.writers import write_nifti
from tests.releases.make_0_1_0 import EPOCHS, Stop, anonymous

CASES = ("plain", "measured_edit", "unmeasured_edit", "pointed", "pointed_later", "elsewhere")


def shrunken(bundle, seed):
    _, label, affine = toys.toy_scan(bundle, seed)
    label[..., :19] = 0
    return label, affine


def make(folder, bundle):
    data, scans, out = toys.write_dataset(folder / "data", bundle, range(2)), folder / "scans", folder / "results"
    try:
        flags = {"epochs": EPOCHS, "patches_per_scan": 24, "train#handlers": [Stop()], "learning_rate": 0.02}
        toys.train(bundle, data, folder / "model", width=2, **flags)
    except KeyboardInterrupt:
        shutil.rmtree(folder / "model" / ".cache")
    for seed, name in enumerate(CASES):
        hu, _, affine = toys.toy_scan(bundle, seed)
        write_nifti(scans / f"{name}.nii.gz", hu // 8 * 8, affine)

    def points(name, kind):
        _, label, affine = toys.toy_scan(bundle, CASES.index(name))
        place = nib.affines.apply_affine(affine, np.argwhere(label == 1).mean(0))
        (folder / "points.csv").write_text(f"case,kind,r_mm,a_mm,s_mm\n{name},{kind},{','.join(map(str, place))}\n")
        return folder / "points.csv"

    def measure(masks, name, **flags):
        scan = scans / f"{name}.nii.gz"
        toys.run(bundle, "measure", dataset_dir=masks, image_dir=scan, output_dir=out, report=False, **flags)

    kind = "not_aneurysm" if bundle == toys.HEAD else "renal"
    flags = {"dataset_dir": scans, "ckpt_dir": folder / "model", "output_dir": out, "report": False}
    toys.run(bundle, "inference", **flags, points=points("pointed", kind))
    later = {"points": points("pointed_later", kind)} if bundle == toys.HEAD else {"z_range_mm": [120, 160]}
    measure(out / "pointed_later/mask.nii.gz", "pointed_later", **later)
    measure(write_nifti(out / "measured_edit/mask.nii.gz", *shrunken(bundle, 1)), "measured_edit")
    measure(write_nifti(folder / "corrected/elsewhere.nii.gz", *shrunken(bundle, 5)), "elsewhere")
    write_nifti(out / "unmeasured_edit/mask.nii.gz", *shrunken(bundle, 2))
    lines = (out / "measurements.csv").read_text(encoding="utf-8-sig").splitlines()
    noted = [f"{line},{'seen twice' * line.startswith('plain,')}" for line in lines[1:]]
    (out / "measurements.csv").write_text("\n".join([f"{lines[0]},remark", *noted, ""]), encoding="utf-8-sig")
    (folder / "points.csv").unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(sys.argv[1], "w:xz") as archive:
        for bundle in toys.BOTH:
            make(Path(scratch) / bundle, bundle)
            archive.add(Path(scratch) / bundle, bundle, filter=anonymous)
