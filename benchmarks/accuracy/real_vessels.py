"""The head's starter on real arteries and sacs, rendered as CTA in a real head.

``python -m benchmarks.accuracy.real_vessels choose|report [MODEL]``. Settings are chosen on the even-numbered maps of
each collection, and the model card reports on the others.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from nibabel.affines import apply_affine
from scipy.spatial.distance import pdist

from custom_components.inferers import ScanInferer
from custom_components.io import Volume, find_labelled, read_json, read_mask, write_json
from custom_components.io.labels.vessel_maps import NAMES
from custom_components.io.points import ANEURYSM, Point
from custom_components.lesions.evidence import lesions_in
from custom_components.lesions.pieces import overlaps, pieces_of, places
from custom_components.model import StoredModel
from custom_components.runtime.bundles import BUNDLES
from custom_components.runtime.pipeline import Pipeline
from custom_components.runtime.pointing import follow_points
from custom_components.transforms import LoadScand, RestoreMaskd, ReviewMaskd, ToWorkingGridd
from custom_components.transforms.steps import mask_of
from custom_components.workflows.simulate import simulate

from ..anatomies import HEAD, REAL, TASKS

FOLDER = Path("runs/starter-scores") / HEAD
HALVES = {"choose": 0, "report": 1}
LEAST_MM, CLICKS = 3, 3
CUTS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
TASK = TASKS[HEAD]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def rendered(collection: str, half: str) -> Path:
    maps, data = (FOLDER / f"{collection}_{half}_{part}" for part in ("maps", "data"))
    if not maps.exists():
        maps.mkdir(parents=True)
        files = sorted((REAL / collection).glob("*.nii.gz"))[HALVES[half] :: 2]
        for file in [*files, *(REAL / collection).glob(NAMES)]:
            (maps / file.name).symlink_to(file.absolute())
    simulate(TASK, data, seed=30 + HALVES[half], vessels=maps, backgrounds=REAL / "head_ct_2.nii.gz")
    return data


def records(data: Path, model: StoredModel) -> Iterator[dict[str, Any]]:
    """For each scan, its sacs with the marks on them, and its false marks. None is dropped, for any cut."""
    networks, recipe = [network.to(DEVICE) for network in model.load()], model.card.recipe
    before = [LoadScand(), ToWorkingGridd(recipe.spacing, recipe.window, recipe.crop, TASK.region)]
    inferer = ScanInferer(1, recipe.patch_size, recipe.overlap, recipe.strategy)
    for case in find_labelled(data)[0]:
        path = data.with_name(data.name.replace("data", model.card.weights_sha256[:8])) / f"{case.name}.json"
        if not path.exists():
            after = [RestoreMaskd(1, recipe.cleanup), ReviewMaskd(TASK.review)]
            pipeline = Pipeline(before, inferer, networks, after)
            found = pipeline.segment(pipeline.prepare({"image": case.image.path}))
            marks, evidence = pieces_of(mask_of(found)), lesions_in(mask_of(found), found["probability"], ())
            confidences = [lesion.confidence for lesion in evidence]
            sacs = pieces_of(read_mask(case.label, labels=TASK.labels, like=found["scan"]))
            rows = [
                {
                    "mm": float(pdist(places(sac)[:: 1 + sac.array.sum() // 4000]).max(initial=0) + sac.spacing.min()),
                    "at": places(sac).mean(0).tolist(),
                    "voxels": int(sac.array.sum()),
                    "marks": [
                        (c, *_counts(mark, sac))
                        for mark, c in zip(marks, confidences, strict=True)
                        if overlaps(mark, sac)
                    ],
                    "pointed": [_pointed_dice(found, networks, recipe.patch_size, sac, at) for at in _clicks(sac)],
                }
                for sac in sacs
            ]
            false = [
                (confidence, places(mark).mean(0).tolist())
                for mark, confidence in zip(marks, confidences, strict=True)
                if not any(overlaps(mark, sac) for sac in sacs)
            ]
            write_json(path, {"sacs": rows, "false": false})
        yield read_json(path)


def _clicks(sac: Volume) -> np.ndarray:
    """Anywhere in the half of the sac's volume that lies nearest its middle."""
    inside = places(sac)
    order = np.argsort(np.linalg.norm(inside - inside.mean(0), axis=1))
    return inside[np.random.default_rng(len(inside)).choice(order[: len(order) // 2 + 1], CLICKS)]


def _counts(mark: Volume, sac: Volume) -> tuple[int, int]:
    """The voxels that the two share, and the mark's own."""
    cells = [np.rint(apply_affine(np.linalg.inv(sac.affine), places(one))).astype(int) for one in (mark, sac)]
    return len(set(map(tuple, cells[0])) & set(map(tuple, cells[1]))), len(cells[0])


def _pointed_dice(found: dict, networks: list, patch_size: tuple[int, ...], sac: Volume, at: np.ndarray) -> float:
    result = follow_points(found | {"points": [Point(ANEURYSM, tuple(at))]}, networks, patch_size)
    counts = [_counts(piece, sac) for piece in result["pointed"]]
    return float(2 * sum(shared for shared, _ in counts) / (sum(own for _, own in counts) + sac.array.sum()))


def report(name: str, scans: list[dict[str, Any]], own_cut: float) -> None:
    sacs = [sac for scan in scans for sac in scan["sacs"] if sac["mm"] >= LEAST_MM]
    for cut in sorted({*CUTS, own_cut}):
        kept = [np.reshape([mark[1:] for mark in sac["marks"] if mark[0] >= cut], (-1, 2)).sum(0) for sac in sacs]
        dice = [2 * shared / (own + sac["voxels"]) for (shared, own), sac in zip(kept, sacs, strict=True)]
        false = fmean(sum(confidence >= cut for confidence, _ in scan["false"]) for scan in scans)
        found = f"{np.count_nonzero(dice)} of {len(sacs)} found, mean Dice {fmean(dice):.3f}, " if sacs else ""
        setting = f"cut {cut}" + " (its own)" * (cut == own_cut)
        print(f"RESULT {name}, {setting}: {found}{false:.2f} false in each of {len(scans)}")
    if pointed := [dice for sac in sacs for dice in sac["pointed"]]:
        print(f"RESULT {name}, from a point: Dice {fmean(pointed):.3f}; {pointed.count(0)} of {len(pointed)} empty")


def real_vessels(half: str = "report", folder: Path | str = BUNDLES / HEAD / "starter") -> None:
    model = StoredModel(folder)
    for collection in ("aneurisk", "topbrain"):
        report(collection, list(records(rendered(collection, half), model)), model.card.recipe.min_confidence)


if __name__ == "__main__":
    real_vessels(*sys.argv[1:])
