"""``python -m benchmarks.review [DATA]``: whether spoiled masks of aortas come first by their review score.

The 100 good masks are the labels of simulated scans, or the first in ``DATA/labelsTr``. Each cohort swaps ten of them
for spoiled copies. A tie counts against the spoiled mask.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from custom_components.io import Volume, find_masks, read_mask, read_scan, source_of
from custom_components.reports.review import DOUBTFUL, Review
from custom_components.voxels import to_ras_order

from .anatomies import AORTA, TASKS
from .damage import DESIGNED_FOR, OTHERS, Damage, NotPossible, Subject

SEED = 1717  # none of its scans was seen while the score was designed
MASKS, SPOILED, FIRST = 100, 10, 15
WANTED = {"designed for": list(DESIGNED_FOR * 10), "others": list(OTHERS * 6)[:50]}


@dataclass(frozen=True)
class Spoiled:
    index: int
    kind: str
    score: float


def good_cases(data: Path | None) -> Iterator[tuple[Volume, Volume]]:
    if data is None:
        yield from (TASKS[AORTA].simulate((SEED, index)) for index in range(MASKS))
        return
    for label in islice(find_masks(data / "labelsTr"), MASKS):
        scan = read_scan(source_of(data / "imagesTr" / label.path.name))
        yield scan, read_mask(label, labels=TASKS[AORTA].labels, like=scan)


def reviewed(scan: Volume, mask: Volume) -> Review:
    return TASKS[AORTA].describe("case", mask, scan).review


def spoil(case: Subject, waiting: list[Damage]) -> tuple[str, Volume] | None:
    """Take the first kind of damage that this case has a place for off the list."""
    for damage in dict.fromkeys(waiting):
        try:
            spoiled = damage(case).astype(np.uint8)
        except NotPossible:
            continue
        waiting.remove(damage)
        return damage.__name__, Volume(spoiled, case.mask.affine)
    return None


def among_first(good: Sequence[float], cohort: Sequence[Spoiled]) -> list[Spoiled]:
    scores = np.array(good)
    scores[[one.index for one in cohort]] = [one.score for one in cohort]
    return [one for one in cohort if np.count_nonzero(scores >= one.score) <= FIRST]


def report(title: str, good: Sequence[float], spoiled: Sequence[Spoiled]) -> None:
    found = [among_first(good, spoiled[start : start + SPOILED]) for start in range(0, len(spoiled), SPOILED)]
    print(f"RESULT {title}: of each {SPOILED}, {[len(hits) for hits in found]} are among the first {FIRST}")
    for kind in dict.fromkeys(one.kind for one in spoiled):
        scores = np.array([one.score for one in spoiled if one.kind == kind])
        hits = sum(one.kind == kind for cohort in found for one in cohort)
        print(f"RESULT   {kind}: {hits} of {len(scores)}; {np.sum(scores >= DOUBTFUL)} doubtful", scores.round(2))


def main(data: Path | None) -> None:
    good: list[float] = []
    waiting = {title: list(kinds) for title, kinds in WANTED.items()}
    spoiled: dict[str, list[Spoiled]] = {title: [] for title in WANTED}
    for index, pair in enumerate(good_cases(data)):
        case = Subject(to_ras_order(pair[0]), to_ras_order(pair[1]), np.random.default_rng((SEED, index)))
        review = reviewed(case.scan, case.mask)
        good.append(review.score)
        print(index, "good", review.score, *(doubt.code for doubt in review.doubts), flush=True)
        title = next((title for title, kinds in waiting.items() if kinds), None)
        if title and (made := spoil(case, waiting[title])):
            review = reviewed(case.scan, made[1])
            spoiled[title].append(Spoiled(index, made[0], review.score))
            print(index, made[0], review.score, *(doubt.code for doubt in review.doubts), flush=True)
    print(f"RESULT {np.sum(np.array(good) >= DOUBTFUL)} of {len(good)} good masks are doubtful")
    for title, masks in spoiled.items():
        report(title, good, masks)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
