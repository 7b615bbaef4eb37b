"""``python -m benchmarks.accuracy.growth MODEL``: growth from the scans, with an aorta model; and the method's scatter.

Scans and results stay in ``--output_dir``, so another model costs only its inference. ``--parts`` picks among
simulated, dates, scatter and strangers; and labels, lesions and heads, which use no model.
"""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import fire
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from custom_components.config.bundles import run_config
from custom_components.errors import UserError
from custom_components.io import Volume, find_scans, read_json, read_mask, read_scan, source_of
from custom_components.locations import BUNDLES
from custom_components.matching import Change, Mismatch, Status, Visit, aorta_pose, compare_aortas
from custom_components.matching.aorta_scans import register_spines
from custom_components.matching.aorta_shape import landmark_offsets, slides
from custom_components.matching.head_scans import register_heads
from custom_components.matching.profile import Profile
from custom_components.matching.scatter import lesion_scatter
from custom_components.morphometry import measure_lesions
from custom_components.morphometry.grid import world_bounds
from custom_components.reports.tables import write_csv
from custom_components.simulation.simulators import simulate_case
from custom_components.voxels import bounding_box, crop
from custom_components.workflows.growth import growth
from custom_components.workflows.simulate_study import LABELS, SCANS, TRUTH, simulate_study

from ..anatomies import AORTA, HEAD, REAL, TASKS

SEED, PAIRS, SIMULATED_WITHIN_MM = 101, 30, 1.0
TWO_DATES = ("hcc005", "hcc007")
HEAD_SEED = 100
HEADS, HEAD_TURN_DEGREES, HEAD_TABLE_MM, HEAD_NOISE_HU = 6, (28, 12, 20), 200, 20
HEAD_PIXEL_MM, HEAD_SLICE_MM, LEAST_HEAD_COVERAGE = (0.4, 0.7), (0.5, 1.25), (0.9, 0.9, 0.4)
PARTS = ("simulated", "labels", "dates", "scatter", "strangers", "lesions", "heads")


def main(model: str, output_dir: str = "runs/growth", parts: str | tuple[str, ...] = PARTS, real: str = "") -> None:
    """``real`` is a folder of repeated scans, as ``<patient>/<phase>.nii.gz``; by default all of ``real_ct``."""
    out, scans = Path(output_dir), Path(real) if real else REAL / "real_ct"
    wanted = [parts] if isinstance(parts, str) else parts
    if "simulated" in wanted:
        simulated(Path(model), out)
    if "labels" in wanted:
        labels(out)
    if {"dates", "scatter", "strangers"} & set(wanted):
        _infer(scans, Path(model), out / "real")
    if "dates" in wanted:
        two_dates(scans, out)
    for part in (scatter, strangers):
        if part.__name__ in wanted:
            part(_visits(scans, out / "real"))
    for part in (lesions, heads):
        if part.__name__ in wanted:
            part()


def _infer(scans: Path, model: Path, out: Path) -> None:
    run_config(BUNDLES / AORTA, "inference.json", dataset_dir=scans, ckpt_dir=model, output_dir=out, report=False)


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def simulated(model: Path, out: Path) -> None:
    """A pair that is refused, or has no infrarenal row, counts as a miss."""
    study = _study(out)
    _infer(study / SCANS, model, out / "simulated")
    truth = _truth(study)
    changes = _sacs(out / "simulated", truth, study / SCANS)
    _score("longest chord", changes, truth)
    _score("equal area", changes, truth, "equal_area_change_mm")
    _score("longest chord, matched by shape", _sacs(out / "simulated", truth), truth)


def labels(out: Path) -> None:
    """The same pairs with their true masks, which leaves the error of matching and measuring alone."""
    study = _study(out)
    run_config(BUNDLES / AORTA, "measure.json", dataset_dir=study / LABELS, output_dir=out / "labels", report=False)
    truth = _truth(study)
    _score("longest chord, from the true labels", _sacs(out / "labels", truth), truth)


def _study(out: Path) -> Path:
    if not (out / "study" / TRUTH).is_file():
        simulate_study(out / "study", patients=PAIRS, seed=SEED)
    return out / "study"


def _truth(study: Path) -> dict[str, float]:
    return {row["patient"]: float(row["change_mm"]) for row in _rows(study / TRUTH)}


def _sacs(results: Path, patients: Iterable[str], scans: Path | None = None) -> dict[str, Change]:
    """Each patient's infrarenal change as the command finds it, without the time that its pages take."""
    found = {}
    for patient in patients:
        visits = [
            Visit(read_json(path), scan=scans and read_scan(source_of(scans / f"{path.parent.name}.nii.gz")))
            for path in sorted(results.glob(f"{patient}_*/measurements.json"))
        ]
        with suppress(Mismatch):
            found[patient] = next(one for one in compare_aortas(*visits).changes if one.target == "infrarenal")
    return found


def _score(name: str, changes: dict[str, Change], truth: dict[str, float], measure: str = "change_mm") -> None:
    found = [getattr(changes.get(patient), measure, None) for patient in truth]
    errors = np.array(found, float) - list(truth.values())
    print(
        f"RESULT simulated, {name}: {np.sum(np.abs(errors) <= SIMULATED_WITHIN_MM)} of {len(errors)} within "
        f"{SIMULATED_WITHIN_MM} mm, {np.isnan(errors).sum()} not compared; bias {np.nanmean(errors):+.2f} mm, "
        f"median error {np.nanmedian(np.abs(errors)):.2f} mm, worst {np.nanmax(np.abs(errors)):.1f} mm"
    )


def two_dates(scans: Path, out: Path) -> None:
    """The true dates are not known, so these stand for any."""
    cases = [scan.name for scan in find_scans(scans) if scan.name.endswith("arterial")]
    visits = [
        {"case": case, "patient": patient, "date": "2021-01-01" if "other_date" in case else "2020-01-01"}
        for case in cases
        if (patient := Path(case).parent.name) in TWO_DATES
    ]
    write_csv(out / "two_dates.csv", visits, ["case", "patient", "date"])
    with suppress(UserError):
        growth(out / "real", out / "two_dates.csv", out / "two_dates", image_dir=scans)
    for row in _rows(out / "two_dates" / "growth.csv"):
        if row["target"] in ("abdominal", ""):
            figures = ", ".join(f"{key} {row[key]}" for key in ("likeness", "from_mm", "to_mm", "change_mm", "error"))
            print(f"RESULT {row['patient']}, abdominal: {figures}")


def _visits(scans: Path, results: Path) -> dict[str, list[Visit]]:
    patients: dict[str, list[Visit]] = {}
    for source in find_scans(scans):
        values = read_json(results / source.name / "measurements.json")
        patients.setdefault(str(Path(source.name).parent), []).append(Visit(values, {}, read_scan(source)))
    return patients


def scatter(patients: dict[str, list[Visit]]) -> None:
    """Every two scans of one patient, in which nothing is taken to have grown."""
    groups: dict[str, list[tuple[str, float, float, bool, bool]]] = {}
    likenesses, apart = [], []
    for patient, earlier, later in ((name, *pair) for name, own in patients.items() for pair in combinations(own, 2)):
        try:
            comparison = compare_aortas(earlier, later)
            likenesses.append(comparison.likeness)
            by_shape = compare_aortas(Visit(earlier.values), Visit(later.values))
            apart.append(np.median(np.abs(comparison.levels["trunk"].matched - by_shape.levels["trunk"].matched)))
        except Mismatch as mismatch:
            print(f"RESULT {earlier.case} and {later.case} were refused: {mismatch}")
            continue
        for change in (one for one in comparison.changes if one.status == Status.COMPARED):
            share = change.change_mm3 / change.before.volume_mm3
            print(f"{earlier.case} {later.case} {change.target}: {change.change_mm:+.2f} mm, {share:+.1%}")
            row = patient, change.change_mm, share, change.within_scatter, change.volume_within_scatter
            contrast = "one plain scan" if earlier.is_plain or later.is_plain else "both with contrast"
            for name in ("iliac",) if "iliac" in change.target else ("aorta", change.target):
                groups.setdefault(f"{contrast}, {name}", []).append(row)
    print(f"RESULT {len(likenesses)} pairs of one patient: likeness {min(likenesses):.2f} to {max(likenesses):.2f}")
    print(f"RESULT   by shape alone, their levels are {np.median(apart):.1f} mm off; at most {max(apart):.1f} mm")
    for name, rows in sorted(groups.items()):
        owners, millimetres, shares, within, volume_within = zip(*rows, strict=True)
        print(
            f"RESULT {name}: {len(rows)} of {len(set(owners))} patients; diameter ±{_limit(millimetres):.2f} mm "
            f"(worst {np.abs(millimetres).max():.2f}, {sum(within)} marked as scatter); "
            f"volume ±{_limit(shares):.1%} (worst {np.abs(shares).max():.1%}, {sum(volume_within)} marked)"
        )


def _limit(differences: tuple[float, ...]) -> float:
    """Bland and Altman's coefficient of repeatability."""
    return float(1.96 * np.sqrt(np.mean(np.square(differences))))


def strangers(patients: dict[str, list[Visit]]) -> None:
    """The first scans of two patients, drawn by chance."""
    likenesses, passed = [], 0
    pairs = list(combinations([own[0] for own in patients.values()], 2))
    pairs = [pairs[index] for index in np.random.default_rng(SEED).permutation(len(pairs))[:PAIRS]]
    for earlier, later in pairs:
        trunks = Profile.of(earlier.values["aneurysm"]), Profile.of(later.values["aneurysm"])
        found = slides(*trunks, landmark_offsets(earlier.values, later.values))
        likenesses.append(register_spines((earlier.scan, later.scan), trunks, found)[1])
        with suppress(Mismatch):
            compare_aortas(Visit(earlier.values), Visit(later.values))
            passed += 1
    refused = sum(likeness < aorta_pose.LEAST_LIKENESS for likeness in likenesses)
    print(
        f"RESULT {len(pairs)} pairs of different patients: {refused} refused by the scans (likeness at most "
        f"{max(likenesses):.2f}), {len(pairs) - passed} by shape alone"
    )


def _rescanned(rng: np.random.Generator, volume: Volume, outside: float, *, whole: bool) -> tuple[Volume, np.ndarray]:
    """In another pose and on another grid, and that pose."""
    turn = Rotation.from_euler("xyz", rng.uniform(-1, 1, 3) * HEAD_TURN_DEGREES, degrees=True).as_matrix()
    pose, bounds = from_matvec(turn, rng.uniform(-1, 1, 3) * HEAD_TABLE_MM), world_bounds(volume)
    below, above = (
        np.ptp(bounds, axis=0) / 2 * (np.full((2, 3), 1.5) if whole else rng.uniform(LEAST_HEAD_COVERAGE, 1, (2, 3)))
    )
    spacing = np.array([*[rng.uniform(*HEAD_PIXEL_MM)] * 2, rng.uniform(*HEAD_SLICE_MM)])
    affine = from_matvec(np.diag(spacing), apply_affine(pose, bounds.mean(axis=0)) - below)
    mapping, shape = np.linalg.inv(pose @ volume.affine) @ affine, tuple(((below + above) / spacing).astype(int))
    array = ndimage.affine_transform(
        volume.array, mapping, output_shape=shape, output=np.float32, order=1, cval=outside
    )
    return Volume(array, affine), pose


def lesions() -> None:
    """Real sacs (AneuriskWeb), each drawn twice without error on grids like CTA's."""
    rng, rows = np.random.default_rng(HEAD_SEED), []
    for path in sorted((REAL / "aneurisk").glob("*.nii.gz")):
        labels = read_mask(source_of(path), labels={1: "artery", 2: "sac"})
        sacs = crop(Volume(labels.array == 2, labels.affine), bounding_box(labels.array == 2, 5) or ())
        drawn = [_rescanned(rng, sacs, 0, whole=True)[0] for _ in range(2)]
        found = [measure_lesions(np.uint8(one.array > 0.5), one.affine).values["lesions"][0] for one in drawn]
        voxel_mm = max(one.spacing.max() for one in drawn)
        before, after = (np.array([one["max_diameter_mm"], one["volume_mm3"]], float) for one in found)
        limits = lesion_scatter(voxel_mm, max(before[1], after[1]))
        rows.append([*(after - before), *((after - before) / limits)])
    millimetres, _, *in_limits = np.transpose(rows)
    for name, shares in zip(("diameter", "volume"), in_limits, strict=True):
        within = np.sum(np.abs(shares) <= 1)
        print(
            f"RESULT lesion {name}: {within} of {len(rows)} within the scatter; the limit is {_limit(shares):.2f} of it"
        )
    print(f"RESULT lesion diameter: ±{_limit(millimetres):.2f} mm")


def _heads() -> Iterator[Volume]:
    yield from (simulate_case(TASKS[HEAD], (HEAD_SEED, index))[0] for index in range(HEADS))
    yield from (read_scan(source_of(REAL / f"{name}.nii.gz")) for name in ("head_ct", "head_ct_2"))


def heads() -> None:
    """Simulated CTAs and two real plain scans: each against itself rescanned, and against every other."""
    rng, scans, errors, likenesses = np.random.default_rng(HEAD_SEED), list(_heads()), [], []
    for scan in scans:
        moved, pose = _rescanned(rng, scan, -1000, whole=False)
        noisy = Volume(np.int16(moved.array + rng.normal(0, HEAD_NOISE_HU, moved.array.shape)), moved.affine)
        found, likeness = register_heads(scan, noisy)
        probes = world_bounds(scan).mean(axis=0) + 30 * np.r_[np.eye(3), -np.eye(3)]
        errors.append(np.linalg.norm(apply_affine(found, probes) - apply_affine(pose, probes), axis=1).max())
        likenesses.append(likeness)
    others = [register_heads(*pair)[1] for pair in combinations(scans, 2)]
    print(
        f"RESULT {len(scans)} heads, rescanned: error at most {max(errors):.2f} mm, likeness at least "
        f"{min(likenesses):.2f}; {len(others)} pairs of different heads: at most {max(others):.2f}"
    )


if __name__ == "__main__":
    fire.Fire(main)
