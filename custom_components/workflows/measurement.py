"""Measuring any tool's masks, with no model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..errors import UserError
from ..io import Source, find_masks, find_scans
from ..reports import write_case, write_cohort
from ..reports.cohort import COHORT_FILES
from ..training import ranks
from .cohort import Cohort, Job, conclude, refuse_foreign_summaries
from .dataset import Inputs, required_path
from .findings import describe_case
from .inference import MEASURE_FILES, origin_of


def pair_by_name(wanted: Sequence[Source], offered: Sequence[Source], *, single: bool) -> dict[str, Source]:
    """With ``single``, two lone files that the user named belong together whatever they are called."""
    if single and len(wanted) == len(offered) == 1:
        return {wanted[0].name: offered[0]}
    return {source.name: source for source in offered}


def measure_cohort(
    dataset: Inputs,
    output_dir: Path | str | None,
    *,
    image_dir: Path | str | None = None,
    z_range_mm: Sequence[float] | None = None,
    overwrite: bool = False,
) -> None:
    masks = find_masks(dataset.root)
    output = required_path(output_dir, "output_dir", "a folder for the results")
    refuse_foreign_summaries(output, COHORT_FILES, overwrite)
    scans = {}
    if image_dir:
        found = find_scans(Path(image_dir), exclude=[output])
        scans = pair_by_name(masks, found, single=dataset.root.is_file() or found[0].path == Path(image_dir))

    def key(mask: Source) -> list[Any]:
        if image_dir and mask.name not in scans:
            raise UserError(f"{image_dir} has no scan named {mask.name} for {mask.path}. Give the two the same name.")
        return [dataset.digest(mask, *([scans[mask.name]] if image_dir else [])), z_range_mm, origin_of(mask)]

    def work(mask: Source, folder: Path) -> dict[str, Any]:
        scan = dataset.scan(scans[mask.name]) if image_dir else None
        origin = origin_of(mask)
        volume = dataset.mask(mask, like=scan)
        result = describe_case(
            mask.name,
            dataset.bundle,
            volume,
            scan,
            model=origin["model"],
            warnings=origin["warnings"],
            z_range_mm=z_range_mm,
        )
        write_case(folder, result)
        return {"finding": result.finding, "warnings": result.warnings}

    cohort = Cohort("measurement", output, MEASURE_FILES, overwrite)
    with ranks.process_group(torch.device("cpu")):
        statuses = cohort.run([Job(mask, partial(key, mask), partial(work, mask)) for mask in masks])
        if ranks.rank() == 0:
            cohort.record(statuses)
            write_cohort(output, dataset.bundle, statuses)
        conclude(statuses, output)
