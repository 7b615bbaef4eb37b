"""``make starter-scores``: the figures in the model cards, on scans that the starter models never saw.

Name some of the checks to run only those. Those on real data need its folder in ANEURYSM_TEST_DATA.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from custom_components import segment
from custom_components.config.bundles import run_config
from custom_components.io import Volume, find_labelled, read_json, read_mask, read_scan, source_of, write_volume
from custom_components.locations import BUNDLES
from custom_components.metrics import score_masks
from custom_components.workflows.simulate import simulate

from ..anatomies import AORTA, HEAD, REAL, TASKS
from .failures import PER_ROW, draw, draw_worst, section
from .real_aortas import report_on
from .real_shapes import write_heads
from .real_vessels import real_vessels

FOLDER = Path("runs/starter-scores")
CHECK_LABELS = Path("runs/starter/real_check")  # the Makefile derives them
GROWN_SCANS = 30
UNSEEN_SCANS = {HEAD: 20, AORTA: 20}
PARITY_SCANS = 10
FINE_TUNING = {"epochs": 5, "split_ratios": [1, 0, 0], "decay_epochs": 2, "lr_decay": 0.5, "learning_rate": 1e-3}


def evaluate(bundle: str, data: Path, name: str, model: Path | None = None, **flags: object) -> dict:
    root, out = BUNDLES / bundle, FOLDER / bundle / name
    flags = {"report": False, "measure": False, "ckpt_dir": model or root / "starter", **flags}
    run_config(root, "evaluate.json", dataset_dir=data, output_dir=out, **flags)
    summary = read_json(out / "summary.json")
    print(
        f"RESULT {bundle}, {name}:", {label: round(row["dice"]["mean"], 4) for label, row in summary["labels"].items()}
    )
    return summary


def unseen_data(bundle: str) -> Path:
    simulate(TASKS[bundle], FOLDER / bundle / "unseen_data", cases=UNSEEN_SCANS[bundle], seed=21)
    return FOLDER / bundle / "unseen_data"


def print_lesions(summary: dict) -> None:
    sizes = {size: f"{row['found']} of {row['lesions']}" for size, row in summary["lesions"]["by_diameter"].items()}
    print("RESULT   found:", sizes, "false positives a scan:", summary["lesions"]["false_positives_per_scan"])


def unseen_heads() -> None:
    print_lesions(evaluate(HEAD, unseen_data(HEAD), "unseen"))
    draw_worst(HEAD, unseen_data(HEAD), FOLDER / HEAD / "unseen")


def unseen_abdomens() -> None:
    score_diameters(unseen_data(AORTA), "unseen")


def grown_aneurysms() -> None:
    """In patients whom the starter never saw."""
    data, real = (
        FOLDER / AORTA / "grown_data",
        {"backgrounds": CHECK_LABELS / "images", "masks": CHECK_LABELS / "labels"},
    )
    simulate(TASKS[AORTA], data, cases=GROWN_SCANS, seed=22, **real)
    score_diameters(data, "grown")


def real_train() -> None:
    report_on(REAL / "real_ct" / "train", BUNDLES / AORTA / "starter", FOLDER / AORTA / "real_train")


def real_check() -> None:
    report_on(REAL / "real_ct" / "check", BUNDLES / AORTA / "starter", FOLDER / AORTA / "real_check")


def score_diameters(data: Path, name: str) -> None:
    evaluate(AORTA, data, name, measure=True)
    draw_worst(AORTA, data, FOLDER / AORTA / name)
    with (FOLDER / AORTA / name / "agreement.csv").open() as file:
        rows = [
            row for row in csv.DictReader(file) if (row["structure"], row["measure"]) == ("aneurysm", "max_diameter_mm")
        ]
    errors = np.abs([float(row["predicted"] or "inf") - float(row["true"]) for row in rows])
    print(f"RESULT   diameter within 2 mm in {np.sum(errors <= 2)} of {len(errors)}; errors {np.sort(errors).round(1)}")


def exhaustive() -> None:
    """The default inference against the slowest, with the same weights and clean-up."""
    for bundle, slowest in ((HEAD, {"strategy": "exhaustive"}), (AORTA, {"strategy": "voting", "overlap": 0.875})):
        cases = find_labelled(unseen_data(bundle))[0][:PARITY_SCANS]
        for name, flags in (("default", {}), ("exhaustive", slowest)):
            evaluate(bundle, unseen_data(bundle), name, None, **{"dataset#data": cases}, **flags)


def real_shapes() -> None:
    data = FOLDER / HEAD / "real_shapes_data"
    write_heads(REAL / "aneurysm_masks", data)
    print_lesions(evaluate(HEAD, data, "real_shapes"))
    draw_worst(HEAD, data, FOLDER / HEAD / "real_shapes")


def segment_and_draw(path: Path, label_path: Path | None = None) -> tuple[Volume, Volume]:
    """The mask and label of a real scan. Its picture stays in ``FOLDER``, as the scan is not ours to publish."""
    scan, (mask, _) = read_scan(source_of(path)), segment(path, BUNDLES / AORTA / "starter")
    label = Volume(np.zeros_like(mask.array), mask.affine)
    if label_path:
        label = read_mask(source_of(label_path), labels={1: "aorta"}, like=mask)
    shares = np.linspace([0.5, 0.5, 0.03], [0.5, 0.5, 0.9], 2 * PER_ROW)
    sections = [
        section("", (scan, mask, label), at, 260) for at in apply_affine(scan.affine, shares * scan.array.shape)
    ]
    (FOLDER / AORTA).mkdir(parents=True, exist_ok=True)
    draw(FOLDER / AORTA / f"{source_of(path).name}.png", [sections[:PER_ROW], sections[PER_ROW:]])
    return mask, label


def real_aorta() -> None:
    mask, label = segment_and_draw(REAL / "aorta_cta" / "ct.nii.gz", REAL / "aorta_cta" / "aorta.nii.gz")
    segment_and_draw(REAL / "dicom" / "abdomen_jpeg2000")
    true = label.array > 0
    # Below the arch the label falls into two pieces, of which the descending aorta is the one further back.
    for top in range(true.shape[2], 0, -1):
        pieces, count = ndimage.label(true[..., :top])
        sizes = np.bincount(pieces.ravel())[1:]
        if count > 1 and np.sort(sizes)[-2] > 0.1 * sizes.max():
            break
    behind = min(
        np.argsort(sizes)[-2:] + 1, key=lambda n: apply_affine(mask.affine, np.argwhere(pieces == n))[:, 1].mean()
    )
    ours = mask.array > 0
    stray = ours & (ndimage.distance_transform_edt(~true, mask.spacing) > 5)
    dice = score_masks(ours[..., :top], pieces == behind, mask.affine)["dice"]
    print(f"RESULT below the arch: Dice {dice:.3f}; over 5 mm off the aorta: {stray.sum() * mask.voxel_mm3:.0f} mm³")


def fine_tuning() -> None:
    """Five scans of another protocol, from the starter and from scratch, for the same steps."""
    for bundle in (AORTA, HEAD):
        root, folder = BUNDLES / bundle, FOLDER / bundle
        simulate(TASKS[bundle], folder / "five", cases=5, seed=23, protocol="low_dose")
        simulate(TASKS[bundle], folder / "low_dose", cases=6, seed=24, protocol="low_dose")
        flags = FINE_TUNING | {"dataset_dir": folder / "five", "patches_per_scan": 8}
        starts = {"fine_tuned": {"pretrained": root / "starter"}, "scratch": {"learning_rate": 5e-3}}
        if bundle == HEAD:
            starts["fine_tuned"]["learning_rate"] = 1e-4  # its recipe's
            starts["scratch"]["patches_per_scan"] = 64  # as its batches are larger
        for name, start in starts.items():
            overlays = ["small"] * (name == "scratch")
            run_config(root, "train.json", overlays, ckpt_dir=folder / f"{name}_model", **flags | start)
            evaluate(bundle, folder / "low_dose", name, folder / f"{name}_model")


def partial_labels() -> None:
    """Fine-tuning on outer walls alone, declared as such and taken for lumen."""
    root, folder = BUNDLES / AORTA, FOLDER / AORTA
    simulate(TASKS[AORTA], folder / "walls", cases=8, seed=25)
    for case in find_labelled(folder / "walls")[0]:
        label = read_mask(case.label, labels=TASKS[AORTA].labels)
        write_volume(case.label.path, Volume(np.minimum(label.array, 1), label.affine))
    for name, kind in (("walls_declared", "outer_wall"), ("walls_as_lumen", "thrombus_free")):
        flags = FINE_TUNING | {"pretrained": root / "starter", "patches_per_scan": 8, "partial_labels": kind}
        run_config(root, "train.json", dataset_dir=folder / "walls", ckpt_dir=folder / f"{name}_model", **flags)
        evaluate(AORTA, unseen_data(AORTA), name, folder / f"{name}_model")


if __name__ == "__main__":
    aortas = real_train, real_check, grown_aneurysms, real_aorta, unseen_abdomens, partial_labels
    for check in (*aortas, unseen_heads, real_vessels, real_shapes, fine_tuning, exhaustive):
        if check.__name__ in sys.argv[1:] or not sys.argv[1:]:
            check()
