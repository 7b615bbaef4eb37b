"""``python -m benchmarks.accuracy.review [DATA]``: whether spoiled masks of aortas come first by their review score.

The 100 good masks are the labels of simulated scans, or the first in ``DATA/labelsTr``. Each cohort swaps ten of them
for spoiled copies. A tie counts against the spoiled mask.
"""

import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from custom_components.io import Volume, read_mask, read_scan, source_of
from custom_components.reports.case.score import DOUBTFUL
from custom_components.simulation.simulators import simulate_case
from custom_components.voxels import Box, bounding_box, crop, to_ras_order

from ..anatomies import AORTA, TASKS
from .damage import DESIGNED_FOR, OTHERS, Damage, NotPossible, Subject

SEED = 1717  # none of its scans was seen while the score was designed
MASKS, SPOILED, FIRST = 100, 10, 15
WORKERS = 2
SURROUNDINGS_MM = 50
KINDS = {"designed for": DESIGNED_FOR, "others": OTHERS}
OF_EACH_TEN = ["designed for"] * 3 + ["others"] * 4  # and three are never spoiled


@dataclass(frozen=True)
class Scored:
    index: int
    kind: str
    score: float


def good_case(data: Path | None, index: int) -> tuple[Volume, Volume]:
    if data is None:
        return simulate_case(TASKS[AORTA], (SEED, index))
    label = sorted((data / "labelsTr").glob("*.nii.gz"))[index]
    scan = read_scan(source_of(data / "imagesTr" / label.name))
    return scan, read_mask(source_of(label), labels=TASKS[AORTA].labels, like=scan)


def kinds_for(index: int) -> list[Damage]:
    """The kind whose turn it is, and then the rest, in case this mask has no place for it."""
    tens, units = divmod(index, 10)
    if units >= len(OF_EACH_TEN):
        return []
    title = OF_EACH_TEN[units]
    turn = (tens * OF_EACH_TEN.count(title) + OF_EACH_TEN[:units].count(title)) % len(KINDS[title])
    return [*KINDS[title][turn:], *KINDS[title][:turn]]


def surroundings(mask: Volume) -> Box:
    """As wide to the left as to the right, so that mirroring it is mirroring the scan."""
    x, y, _ = bounding_box(mask.array, SURROUNDINGS_MM / mask.spacing) or (slice(0, 0),) * 3
    margin = min(x.start, len(mask.array) - x.stop)
    return slice(margin, len(mask.array) - margin), y, slice(None)


def scores_of(data: Path | None, index: int) -> list[Scored]:
    """Of the good mask, and of its spoiled copy if it has one."""
    scan, mask = map(to_ras_order, good_case(data, index))
    box, masks = surroundings(mask), {"good": mask}
    case = Subject(crop(scan, box), crop(mask, box), np.random.default_rng((SEED, index)))
    for damage in kinds_for(index):
        try:
            part = damage(case)
        except NotPossible:
            continue
        masks[damage.__name__] = Volume(np.zeros_like(mask.array), mask.affine)
        masks[damage.__name__].array[box] = part
        break
    reviews = {kind: TASKS[AORTA].describe("case", one, scan).review_score for kind, one in masks.items()}
    for kind, review in reviews.items():
        print(index, kind, review.score, *(doubt.code for doubt in review.doubts), flush=True)
    return [Scored(index, kind, review.score) for kind, review in reviews.items()]


def among_first(good: Sequence[float], cohort: Sequence[Scored]) -> list[Scored]:
    scores = np.array(good)
    scores[[one.index for one in cohort]] = [one.score for one in cohort]
    return [one for one in cohort if np.count_nonzero(scores >= one.score) <= FIRST]


def report(title: str, good: Sequence[float], spoiled: Sequence[Scored]) -> None:
    cohorts = [spoiled[start : start + SPOILED] for start in range(0, len(spoiled), SPOILED)]
    found = [among_first(good, cohort) for cohort in cohorts]
    counts = ", ".join(f"{len(hits)} of {len(cohort)}" for hits, cohort in zip(found, cohorts, strict=True))
    print(f"RESULT {title}, among the first {FIRST}: {counts}")
    for kind in dict.fromkeys(one.kind for one in spoiled):
        scores = np.array([one.score for one in spoiled if one.kind == kind])
        hits = sum(one.kind == kind for cohort in found for one in cohort)
        print(f"RESULT   {kind}: {hits} of {len(scores)}; {np.sum(scores >= DOUBTFUL)} doubtful", scores.round(2))


def main(data: Path | None) -> None:
    with ProcessPoolExecutor(WORKERS) as pool:
        scored = [one for case in pool.map(partial(scores_of, data), range(MASKS)) for one in case]
    good = [one.score for one in scored if one.kind == "good"]
    print(f"RESULT {np.sum(np.array(good) >= DOUBTFUL)} of {len(good)} good masks are doubtful")
    for title, kinds in KINDS.items():
        report(title, good, [one for one in scored if one.kind in [kind.__name__ for kind in kinds]])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
