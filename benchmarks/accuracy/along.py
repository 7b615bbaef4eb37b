"""``python -m benchmarks.accuracy.along``: renal level, neck and iliacs of simulated aortas, against the truth."""

from unittest.mock import patch

import numpy as np

from custom_components.morphometry import measure_aorta
from custom_components.morphometry.curves import arc_length, interpolate
from custom_components.morphometry.grid import unit, world_bounds
from custom_components.simulation import abdomen
from custom_components.simulation.aorta import BRANCHES, Aorta
from custom_components.simulation.simulators import simulate_case

from ..anatomies import AORTA, TASKS

SEED, SCANS = 33, 50
TOLERANCES = {"renal_mm": 5, "neck_mm": 5, "angle_degrees": 8, "iliac_mm": 1.5}
FUNNEL_MM = 15


def true_neck(aorta: Aorta) -> tuple[np.ndarray, float, float]:
    """The renal level's place, and the neck's length and angle."""
    trunk = aorta.outer[0][::-1]
    along = arc_length(trunk[:, :3])
    levels = []
    for name, branch in zip(BRANCHES, aorta.branches[-len(BRANCHES) - 2 :], strict=False):
        nearest = np.linalg.norm(branch[:, None, :3] - trunk[:, :3], axis=2).argmin(axis=1)
        ostium = np.argmax(np.linalg.norm(branch[:, :3] - trunk[nearest, :3], axis=1) > trunk[nearest, 3])
        axis = unit(np.gradient(trunk[:, :3], axis=0))[nearest[ostium]]
        level = along[nearest[ostium]] + (branch[ostium, :3] - trunk[nearest[ostium], :3]) @ axis + branch[ostium, 3]
        levels += [level] * ("renal" in name)
    fine = np.arange(max(levels), along[-1], 0.25)
    # A tube is a union of balls, so where it flares it is wider than the ball at that place.
    radii = np.sqrt((trunk[:, 3] ** 2 - (fine[:, None] - along) ** 2).max(axis=1))
    end, last = fine[np.argmax(radii > 1.1 * radii[0])], fine[len(fine) - 1 - np.argmax(radii[::-1] >= 15)]
    places = interpolate(np.array([fine[0], min(fine[0], end - 15), end, last]), along, trunk[:, :3])
    return places[0], end - fine[0], np.degrees(np.arccos(unit(places[2] - places[1]) @ unit(places[3] - places[2])))


def errors_of(index: int) -> dict[str, list[float]]:
    with patch.object(abdomen, "paint_aorta", wraps=abdomen.paint_aorta) as painted:
        scan, label = simulate_case(TASKS[AORTA], (SEED, index))
    aorta = painted.call_args.args[1]
    values = measure_aorta(label.array, label.affine, image=scan.array).values
    (place, length, angle), renal, neck = true_neck(aorta), values["landmarks"]["lowest_renal"], values["neck"]
    errors = {
        "renal_mm": [np.linalg.norm(renal["ras_mm"] - place)],
        "iliac_mm": [],
        "found": [renal["source"] == "found"],
    }
    if values["sac"]["segment"] == "infrarenal":
        unmeasured = neck["length_mm"] is None
        errors["neck_mm"] = [np.inf if unmeasured else neck["length_mm"] - length]
        errors["angle_degrees"] = [np.inf if unmeasured else neck["angle_degrees"] - angle]
    for side, tube in zip(("left", "right"), aorta.outer[2:], strict=True):
        in_view = (arc_length(tube[:, :3]) > FUNNEL_MM) & (tube[:, 2] > world_bounds(scan)[0, 2])
        iliac = values["segments"][f"{side}_iliac"]
        errors["iliac_mm"].append(iliac["max_diameter_mm"] - 2 * tube[in_view, 3].max() if iliac else np.inf)
    return errors


if __name__ == "__main__":
    scans = [errors_of(index) for index in range(SCANS)]
    print(f"RESULT renal level found in {sum(scan['found'][0] for scan in scans)} of {SCANS}")
    for key, tolerance in TOLERANCES.items():
        errors = np.array([error for scan in scans for error in scan.get(key, ())])
        print(
            f"RESULT {key}: within {tolerance} in {np.sum(np.abs(errors) <= tolerance)} of {len(errors)}",
            errors.round(1),
        )
