"""Scans, a model and a results folder, with what a researcher does to them."""

import csv
import json
import os
from contextlib import contextmanager, suppress

import numpy as np
from nibabel.affines import apply_affine

from custom_components.workflows.update import update
from tests.io.writers import AXIS_ORDERS, write_nifti, write_nrrd, write_slicer_segmentation
from tests.toys import HEAD, read, run, table, toy_scan

VOXEL_MM3 = 0.95 * 1.05 * 1.1
FORMS = ("mask.nii.gz", "mask.seg.nrrd", "mask_corrected.nii.gz", "Segmentation-label.nrrd", "automatic.nii.gz")


def cubes(*corners):
    """A head's mask with cubes of 6, 5, ... voxels a side."""
    label = np.zeros_like(toy_scan(HEAD)[1])
    for side, corner in zip(range(6, 0, -1), corners, strict=False):
        label[tuple(slice(at, at + side) for at in corner)] = 1
    return label


def save(path, label, affine=None):
    """As the program that uses such a name saves it."""
    affine = toy_scan(HEAD)[2] if affine is None else affine
    if path.name.endswith(".seg.nrrd"):
        segments = [(f"Segment_{value}", 0, value) for value in range(1, label.max() + 1)]
        return write_slicer_segmentation(path, label, affine, segments)
    if path.suffix == ".nrrd":
        return write_nrrd(path, label.astype(np.int16), affine)
    return write_nifti(path, label, affine, order=AXIS_ORDERS[9] if "corrected" in path.name else None)


def sac_of(seed):
    _, label, affine = toy_scan(HEAD, seed)
    return apply_affine(affine, np.argwhere(label).mean(0)).round(2).tolist()


class Study:
    def __init__(self, folder, model, names="abc", bundle=HEAD):
        self.scans, self.out, self.model, self.folder = folder / "scans", folder / "out", model, folder
        self.bundle = bundle
        for seed, name in enumerate(names):
            self.add_scan(name, seed)

    def add_scan(self, name, seed, offset=0):
        hu, _, affine = toy_scan(self.bundle, seed)
        write_nifti(self.scans / f"{name}.nii.gz", hu + offset, affine)

    def infer(self, **flags):
        usual = {"dataset_dir": self.scans, "ckpt_dir": self.model, "output_dir": self.out, "report": False}
        run(self.bundle, "inference", **usual | flags)

    def measure(self, masks=None, **flags):
        run(self.bundle, "measure", dataset_dir=masks or self.out, output_dir=self.out, **flags)

    def update(self, **flags):
        update(self.out, **flags)

    def draw(self, path, *corners):
        return save(path, cubes(*corners))

    def points(self, *rows, name="points.csv"):
        lines = [",".join(map(str, [case, kind, *place])) for case, kind, place in rows]
        (self.folder / name).write_text("\n".join(["case,kind,r_mm,a_mm,s_mm", *lines]))
        return self.folder / name

    def decide(self, case, **decisions):
        """Edit review.json, as a script would."""
        path = self.out / case / "review.json"
        stored = read(path) if path.is_file() else {}
        path.write_text(json.dumps(stored | decisions | ({"verdict_of": None} if "verdict" in decisions else {})))

    def rows(self):
        return table(self.out / "measurements.csv")

    def row(self, case):
        return next(row for row in self.rows() if row["case"] == case)

    def voxels_listed(self, case):
        return round(sum(float(row["volume_mm3"] or 0) for row in self.rows() if row["case"] == case) / VOXEL_MM3)

    def values(self, case):
        return read(self.out / case / "measurements.json")

    def annotate(self, notes, delimiter=","):
        """Add the column ``note`` to the rows of these numbers, and save as a spreadsheet does."""
        rows = [row | {"note": notes.get(number, row.get("note", ""))} for number, row in enumerate(self.rows())]
        with (self.out / "measurements.csv").open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
            writer.writeheader()
            writer.writerows(
                {key: {"True": "TRUE", "False": "FALSE"}.get(cell, cell) for key, cell in row.items()} for row in rows
            )

    def files(self):
        return {path: path.read_bytes() for path in self.out.glob("[!.]*/[!.]*")}


@contextmanager
def interrupted(monkeypatch, after_writes):
    """Ctrl+C just after that many files have been put in place. Yields a list, which is empty if the work ended."""
    real, left, stopped = os.replace, [after_writes], []

    def replace(source, target):
        real(source, target)
        left[0] -= 1
        if left[0] == 0:
            stopped.append(target)
            raise KeyboardInterrupt

    with monkeypatch.context() as patched, suppress(KeyboardInterrupt):
        patched.setattr(os, "replace", replace)
        yield stopped
