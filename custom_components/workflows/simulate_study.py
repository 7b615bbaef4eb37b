"""Writing a simulated surveillance study of aortas, whose true growth is known."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..errors import Fault, UserError
from ..io import write_volume
from ..reports.tables import write_csv
from ..simulation.follow_up import simulate_visits
from ..simulation.manifest import write_manifest

SCANS, LABELS, VISITS, TRUTH = "scans", "labels", "visits.csv", "truth.csv"
GROWTH_MM, INTERVAL_DAYS = (0, 8), (300, 800)
FIRST_VISIT = date(2020, 1, 15)


def simulate_study(folder: Path, *, patients: int, seed: int) -> None:
    """Two visits of each patient: their scans and labels, the table of visits, and each sac's true growth."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not empty. Choose a new folder.", Fault.PROTECTED)
    visits, truth = [], []
    for index in tqdm(range(patients), desc="Simulating", unit="patient"):
        patient, rng = f"patient{index + 1}", np.random.default_rng((seed, index))
        growth_mm, days = round(rng.uniform(*GROWTH_MM), 1), int(rng.integers(*INTERVAL_DAYS))
        scans = simulate_visits((seed, index), (0, growth_mm))
        for number, (scan, label) in enumerate(scans):
            case = f"{patient}_visit{number + 1}"
            write_volume(folder / SCANS / f"{case}.nii.gz", scan)
            write_volume(folder / LABELS / f"{case}.nii.gz", label)
            visits.append({"case": case, "patient": patient, "date": FIRST_VISIT + timedelta(number * days)})
        truth.append({"patient": patient, "change_mm": growth_mm})
    write_manifest(folder, {str(visit["case"]): f"visit, seed {seed}" for visit in visits})
    write_csv(folder / VISITS, visits, ["case", "patient", "date"])
    write_csv(folder / TRUTH, truth, ["patient", "change_mm"])
