"""A model on unlabelled real scans: what it invents, how far it follows the aorta, and whether phases agree.

Whether another organ is in a mask is judged by eye, from the pictures. They stay in the results, as the scans are not
ours to publish.
"""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from nibabel.affines import apply_affine

from custom_components.config.bundles import run_config
from custom_components.io import Volume, read_json, read_mask, read_scan, source_of
from custom_components.io.labels.colours import LABEL_COLOURS
from custom_components.locations import BUNDLES
from custom_components.morphometry.grid import sample, world_bounds
from custom_components.voxels import to_ras_order

from ..anatomies import AORTA, TASKS

WITH_ANEURYSM = "hcc011"
AGREEMENT_MM, LEVELS_APART_MM = 1.5, 10
END_MM = 10  # a mask this near the scan's end has reached it
LOWEST_SLICES_MM = 20
SECTIONS, SECTION_MM = 9, 90


@dataclass(frozen=True)
class Case:
    name: str
    scan: Volume
    mask: Volume
    result: dict[str, Any]

    @property
    def thrombus_ml(self) -> float:
        return np.count_nonzero(self.mask.array == 2) * self.mask.voxel_mm3 / 1000

    def profile(self) -> tuple[np.ndarray, np.ndarray]:
        """The measured sections' centres and diameters, from below."""
        profile = self.result["aneurysm"]["profile"] or {"diameter_mm": [], "centreline_ras_mm": []}
        diameters = np.array(profile["diameter_mm"], float)[::-1]
        return np.reshape(profile["centreline_ras_mm"], (-1, 3))[::-1][diameters > 0], diameters[diameters > 0]

    @property
    def has_sac(self) -> bool:
        return self.result["sac"]["max_diameter_mm"] is not None

    @property
    def renal_source(self) -> str | None:
        return (self.result["landmarks"]["lowest_renal"] or {}).get("source")

    def is_followed(self) -> bool:
        """Without a gap, from the scan's top or the arch to its bottom or the bifurcation."""
        levels, flags = np.flatnonzero(self.mask.array.any((0, 1))), self.result["aneurysm"]
        if not len(levels):
            return False
        below, above = np.array([levels[0], self.mask.array.shape[2] - 1 - levels[-1]]) * self.mask.spacing[2]
        ends = (below <= END_MM or flags["bifurcation_found"]) and (above <= END_MM or flags["includes_arch"])
        return bool(ends and not flags["has_gap"])


def report_on(scans: Path, model: Path, out: Path) -> None:
    run_config(BUNDLES / AORTA, "inference.json", dataset_dir=scans, ckpt_dir=model, output_dir=out, report=False)
    cases = [_read(scans, out, row["case"]) for row in read_json(out / "run.json")["cases"]]
    for case in cases:
        print(
            f"{case.name:28} {case.result['finding']:60} renal level {case.renal_source}, "
            f"thrombus {case.thrombus_ml:.1f} mL, {'followed' if case.is_followed() else 'NOT FOLLOWED'}"
        )
    _draw(cases, out)
    normal = [case for case in cases if not case.name.startswith(WITH_ANEURYSM)]
    print(
        f"RESULT {scans.name}, of {len(normal)} with no aneurysm: {sum(case.thrombus_ml < 1 for case in normal)} with "
        f"under 1 mL of thrombus, {sum(not case.has_sac for case in normal)} with no abdominal sac, "
        f"{sum(case.is_followed() for case in normal)} followed"
    )
    differences = np.concatenate([_differences(*pair) for pair in combinations(cases, 2) if _same_visit(*pair)])
    agreeing = np.sum(differences <= AGREEMENT_MM)
    print(f"RESULT   phases within {AGREEMENT_MM} mm at {agreeing} of {len(differences)} levels")
    for case in cases:
        if case.name.startswith(WITH_ANEURYSM):
            _print_aneurysm(case)


def _read(scans: Path, out: Path, name: str) -> Case:
    scan = read_scan(source_of(scans / f"{name}.nii.gz"))
    mask = read_mask(source_of(out / name / "mask.nii.gz"), labels=TASKS[AORTA].labels, like=scan)
    return Case(name, to_ras_order(scan), to_ras_order(mask), read_json(out / name / "measurements.json"))


def _same_visit(first: Case, second: Case) -> bool:
    return Path(first.name).parent == Path(second.name).parent and "other_date" not in first.name + second.name


def _differences(first: Case, second: Case) -> np.ndarray:
    """At the same heights in the scanner. A level that only one phase has measured counts as a disagreement."""
    z_ranges = np.array([world_bounds(case.scan)[:, 2] for case in (first, second)])
    levels = np.arange(z_ranges[:, 0].max() + END_MM, z_ranges[:, 1].min() - END_MM, LEVELS_APART_MM)
    diameters = []
    for centres, sizes in (first.profile(), second.profile()):
        diameters.append(np.interp(levels, centres[:, 2], sizes, np.nan, np.nan) if len(sizes) else np.nan * levels)
    measured = np.isfinite(diameters).any(0)
    return np.nan_to_num(np.abs(np.subtract(*diameters)), nan=np.inf)[measured]


def _print_aneurysm(case: Case) -> None:
    widest = case.result["sac" if case.has_sac else "aneurysm"]["max_diameter_ends_ras_mm"]
    thrombus = apply_affine(case.mask.affine, np.argwhere(case.mask.array == 2))
    lowest = thrombus[:, 2] < world_bounds(case.mask)[0, 2] + LOWEST_SLICES_MM
    left = thrombus[:, 0] < case.profile()[0][0, 0]
    print(
        f"RESULT   {case.name}: {case.result['finding']} at z = {np.mean(widest, 0)[2]:.0f} mm; "
        f"{np.sum(lowest & left) * case.mask.voxel_mm3 / 1000:.1f} mL of thrombus on the left of its lowest slices"
    )


def _draw(cases: list[Case], out: Path, per_page: int = 7) -> None:
    """A row a scan: the mask from the front, and axial sections along it."""
    offsets = np.linspace(0.5, -0.5, 120) * SECTION_MM
    square = offsets[:, None, None] * [0, 1, 0] + offsets[:, None] * [1, 0, 0]
    for page in range(0, len(cases), per_page):
        figure = Figure(figsize=(2 * SECTIONS + 2, 2 * per_page), dpi=100, layout="constrained")
        for case, (front, *panels) in zip(cases[page:], figure.subplots(per_page, SECTIONS + 1), strict=False):
            front.imshow(
                case.mask.array.max(1)[::-1].T,
                origin="lower",
                aspect=case.mask.spacing[2] / case.mask.spacing[0],
                vmax=2,
            )
            front.set_title(case.name, fontsize=9)
            voxels = np.argwhere(case.mask.array)
            levels = np.unique(voxels[:, 2])
            for axes, level in zip(
                panels,
                np.quantile(levels, np.linspace(1, 0, SECTIONS), method="nearest") if len(levels) else (),
                strict=False,
            ):
                points = apply_affine(case.mask.affine, voxels[voxels[:, 2] == level].mean(0)) + square
                axes.imshow(sample(case.scan, points, outside=-1000), "gray", vmin=-150, vmax=400)
                for label, colour in LABEL_COLOURS.items():
                    if (inside := sample(Volume(case.mask.array == label, case.mask.affine), points)).max() > 0.5:
                        axes.contour(inside, [0.5], colors=colour, linewidths=0.7)
        for axes in figure.axes:
            axes.set_axis_off()
        figure.savefig(out / f"sections_{page // per_page + 1}.png")
