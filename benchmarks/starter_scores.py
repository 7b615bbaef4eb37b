"""``make starter-scores``: the figures in the model cards, on scans that the starter models never saw.

Name some of the checks to run only those. Those on real data need its folder in ANEURYSM_TEST_DATA.
"""

import csv
import os
import sys
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial.transform import Rotation

from custom_components import segment
from custom_components.io import Volume, find_masks, read_json, read_mask, source_of, write_volume
from custom_components.metrics import score_masks
from custom_components.simulation.cases import simulate_head
from custom_components.simulation.cerebral import Sac
from custom_components.simulation.scanner import Protocol
from custom_components.tasks import AORTA, HEAD
from custom_components.voxels import ALL_NEIGHBOURS
from custom_components.workflows.bundles import BUNDLES, run_config
from custom_components.workflows.simulate import simulate

FOLDER = Path("runs/starter-scores")
REAL = Path(os.environ.get("ANEURYSM_TEST_DATA", "../shared/data"))
UNSEEN_SCANS = {HEAD: 10, AORTA: 10}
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
    simulate(bundle, FOLDER / bundle / "unseen_data", cases=UNSEEN_SCANS[bundle], seed=21)
    return FOLDER / bundle / "unseen_data"


def print_lesions(summary: dict) -> None:
    sizes = {size: f"{row['found']} of {row['lesions']}" for size, row in summary["lesions"]["by_diameter"].items()}
    print("RESULT   found:", sizes, "false positives a scan:", summary["lesions"]["false_positives_per_scan"])


def unseen_heads() -> None:
    print_lesions(evaluate(HEAD, unseen_data(HEAD), "unseen"))


def unseen_abdomens() -> None:
    evaluate(AORTA, unseen_data(AORTA), "unseen", measure=True)
    with (FOLDER / AORTA / "unseen" / "agreement.csv").open() as file:
        rows = [
            row for row in csv.DictReader(file) if (row["structure"], row["measure"]) == ("aneurysm", "max_diameter_mm")
        ]
    errors = np.abs([float(row["predicted"] or "inf") - float(row["true"]) for row in rows])
    print(f"RESULT   diameter within 2 mm in {np.sum(errors <= 2)} of {len(errors)}; errors {np.sort(errors).round(1)}")


def exhaustive() -> None:
    """The default inference against the slowest, with the same weights and clean-up."""
    evaluate(HEAD, unseen_data(HEAD), "exhaustive", strategy="exhaustive", overlap=0.5)
    evaluate(AORTA, unseen_data(AORTA), "exhaustive", strategy="voting", overlap=0.875)


def real_sacs(rng: np.random.Generator) -> list[Sac]:
    sacs = []
    for source in find_masks(REAL / "aneurysm_masks"):
        mask = read_mask(source, labels={1: "aneurysm"})
        pieces, count = ndimage.label(mask.array, ALL_NEIGHBOURS)
        sacs += [_as_sac(Volume(pieces == number, mask.affine), rng) for number in range(1, count + 1)]
    return sacs


def _as_sac(lesion: Volume, rng: np.random.Generator) -> Sac:
    inside = np.pad(lesion.array, 6)
    field = ndimage.distance_transform_edt(~inside, lesion.spacing) - ndimage.distance_transform_edt(
        inside, lesion.spacing
    )
    points = apply_affine(lesion.affine, np.argwhere(lesion.array))
    centre, turn = points.mean(0), Rotation.from_quat(rng.normal(size=4)).as_matrix()

    def distance(at: np.ndarray) -> np.ndarray:
        index = apply_affine(np.linalg.inv(lesion.affine), at @ turn + centre) + 6
        return ndimage.map_coordinates(field, np.moveaxis(index, -1, 0), order=1, cval=9)

    return Sac(distance, np.linalg.norm(points - centre, axis=1).max() + 1)


def real_shapes() -> None:
    """Real aneurysms' shapes, two a scan, on simulated arteries."""
    data, sacs = FOLDER / HEAD / "real_shapes_data", real_sacs(np.random.default_rng(0))
    for first in range(0, len(sacs), 2):
        scan, label = simulate_head(np.random.default_rng([22, first]), Protocol(), sacs=sacs[first : first + 2])
        write_volume(data / "imagesTr" / f"{first}.nii.gz", scan)
        write_volume(data / "labelsTr" / f"{first}.nii.gz", label)
    print_lesions(evaluate(HEAD, data, "real_shapes"))


def real_aorta() -> None:
    mask, _ = segment(REAL / "aorta_cta" / "ct.nii.gz", BUNDLES / AORTA / "starter")
    write_volume(FOLDER / AORTA / "aorta_cta.nii.gz", mask)
    true = read_mask(source_of(REAL / "aorta_cta" / "aorta.nii.gz"), labels={1: "aorta"}, like=mask).array > 0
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
        simulate(bundle, folder / "five", cases=5, seed=23, protocol="low_dose")
        simulate(bundle, folder / "low_dose", cases=6, seed=24, protocol="low_dose")
        for name, start in (("fine_tuned", {"pretrained": root / "starter"}), ("scratch", {"learning_rate": 3e-3})):
            flags = FINE_TUNING | start | {"patches_per_scan": 64 if bundle == HEAD else 8}
            run_config(
                root, "train.json", ["small"], dataset_dir=folder / "five", ckpt_dir=folder / f"{name}_model", **flags
            )
            evaluate(bundle, folder / "low_dose", name, folder / f"{name}_model")


if __name__ == "__main__":
    for check in (real_aorta, unseen_abdomens, unseen_heads, real_shapes, fine_tuning, exhaustive):
        if check.__name__ in sys.argv[1:] or not sys.argv[1:]:
            check()
