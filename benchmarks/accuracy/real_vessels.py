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

from custom_components.io import Volume, find_labelled, read_json, read_mask, write_json
from custom_components.io.labels.vessel_maps import NAMES
from custom_components.io.points import ANEURYSM, Point
from custom_components.lesions.corrections import redrawn
from custom_components.lesions.evidence import centroid_of
from custom_components.lesions.pieces import places
from custom_components.locations import BUNDLES
from custom_components.metrics import match_lesions, score_masks
from custom_components.metrics.froc import LEAST_DIAMETER_MM
from custom_components.model import StoredModel
from custom_components.model.pipeline import Pipeline
from custom_components.model.pointing import follow_points
from custom_components.morphometry import measure_lesions
from custom_components.transforms.steps import Data, evidence_of, mask_of
from custom_components.voxels import to_ras_order
from custom_components.workflows.simulate import simulate

from ..anatomies import HEAD, REAL, TASKS

FOLDER = Path("runs/starter-scores") / HEAD
HALVES = {"choose": 0, "report": 1}
CLICKS = 3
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


def records(data: Path, folder: Path | str) -> Iterator[dict[str, Any]]:
    """Each scan is segmented once, with no confidence threshold, and its record is kept."""
    model = StoredModel(folder, min_confidence=0)
    pipeline = Pipeline.of(model, TASK, device=DEVICE)
    scores = data.with_name(data.name.replace("data", f"scores_{model.card.weights_sha256[:8]}"))
    for case in find_labelled(data)[0]:
        path = scores / f"{case.name}.json"
        if not path.exists():
            found = pipeline.segment(pipeline.prepare({"image": case.image.path}))
            write_json(path, _record(pipeline, found, read_mask(case.label, labels=TASK.labels, like=found["scan"])))
        yield read_json(path)


def _record(pipeline: Pipeline, found: Data, label: Volume) -> dict[str, Any]:
    """Each sac with its Dice at the confidence of each lesion on it, from the lowest up; and the false positives."""
    matches, evidence = match_lesions(mask_of(found), label), evidence_of(found)
    confidence = {n: evidence.lesion_at(centroid_of(piece)).confidence for n, piece in matches.predicted.items()}
    sacs = []
    for measures in measure_lesions(label.array, label.affine).values["lesions"]:
        sac, partners = matches.true[measures["number"]], matches.partners[measures["number"]]
        cuts = sorted(confidence[n] for n in partners)
        kept = {cut: [matches.predicted[n] for n in partners if confidence[n] >= cut] for cut in cuts}
        clicked = (found | {"points": [Point(ANEURYSM, tuple(at))]} for at in _clicks(sac))
        pointed = (follow_points(one, pipeline.networks, pipeline.patch_size)["pointed"] for one in clicked)
        sacs.append(
            {
                "mm": measures["max_diameter_mm"] or 0,
                "at": measures["centroid_ras_mm"],
                "dice": [(cut, _dice(pieces, sac, label)) for cut, pieces in kept.items()],
                "pointed": [_dice(pieces, sac, label) for pieces in pointed],
            }
        )
    false = [(confidence[n], centroid_of(matches.predicted[n])) for n in matches.false_positives]
    return {"sacs": sacs, "false": false}


def _clicks(sac: Volume) -> np.ndarray:
    """Anywhere in the half of the sac's volume that lies nearest its middle."""
    inside = places(sac)
    order = np.argsort(np.linalg.norm(inside - inside.mean(0), axis=1))
    return inside[np.random.default_rng(len(inside)).choice(order[: len(order) // 2 + 1], CLICKS)]


def _dice(pieces: list[Volume], sac: Volume, label: Volume) -> float | None:
    empty = to_ras_order(Volume(np.zeros_like(label.array, bool), label.affine))
    ours, theirs = (redrawn(empty, [], list(map(to_ras_order, side))) for side in (pieces, [sac]))
    return score_masks(ours.array, theirs.array, empty.affine)["dice"]


def report(name: str, scans: list[dict[str, Any]], own_cut: float) -> None:
    sacs = [sac for scan in scans for sac in scan["sacs"] if sac["mm"] >= LEAST_DIAMETER_MM]
    for cut in sorted({*CUTS, own_cut}):
        dice = [next((dice for least, dice in sac["dice"] if least >= cut), 0) for sac in sacs]
        false = fmean(sum(confidence >= cut for confidence, _ in scan["false"]) for scan in scans)
        found = f"{np.count_nonzero(dice)} of {len(sacs)} found, mean Dice {fmean(dice):.3f}, " if sacs else ""
        setting = f"cut {cut}" + " (its own)" * (cut == own_cut)
        print(f"RESULT {name}, {setting}: {found}{false:.2f} false in each of {len(scans)}")
    if pointed := [dice for sac in sacs for dice in sac["pointed"]]:
        print(f"RESULT {name}, from a point: Dice {fmean(pointed):.3f}; {pointed.count(0)} of {len(pointed)} empty")


def real_vessels(half: str = "report", folder: Path | str = BUNDLES / HEAD / "starter") -> None:
    own_cut = StoredModel(folder).card.recipe.min_confidence
    for collection in ("aneurisk", "topbrain"):
        report(collection, list(records(rendered(collection, half), folder)), own_cut)


if __name__ == "__main__":
    real_vessels(*sys.argv[1:])
