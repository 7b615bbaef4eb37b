"""Writing a simulated data set."""

from pathlib import Path

from tqdm import tqdm

from .. import __version__
from ..errors import Fault, UserError
from ..io import Source, file_digest, find_masks, find_scans, read_mask, read_scan, write_volume
from ..io.labels.vessel_maps import read_vessel_map
from ..io.layouts.references import pair_by_name
from ..simulation.manifest import read_manifest, write_manifest
from ..simulation.simulators import simulate_case
from ..tasks import Task

DEFAULT_CASES = 20


def simulate(
    task: Task,
    folder: Path,
    *,
    cases: int | None = None,
    seed: int,
    protocol: str = "routine",
    backgrounds: Path | None = None,
    masks: Path | None = None,
    vessels: Path | None = None,
) -> None:
    """Add ``cases`` scans and labels to ``folder``. Those that are already there are kept, so a rerun continues.

    With ``vessels``, there is by default one scan for each of those label maps.
    """
    if masks and vessels:
        raise UserError("--masks is for aortas and --vessels for heads. Give one of them.", Fault.SETTING)
    if masks and (not backgrounds or protocol != "routine"):
        raise UserError(
            "--masks needs --backgrounds, whose contrast and scanner take the place of --protocol.", Fault.SETTING
        )
    sources = find_scans(backgrounds) if backgrounds else []
    aortas = _masks_of(sources, masks) if masks else {}
    maps = find_masks(vessels) if vessels else []
    made = read_manifest(folder)
    for index in tqdm(range(cases or len(maps) or DEFAULT_CASES), desc=f"Simulating {task.name}", unit="scan"):
        name = f"sim{seed}_{index:03d}"
        source = sources[index % len(sources)] if sources else None
        aorta = aortas.get(source.name) if source else None
        vessel_map = maps[index % len(maps)] if maps else None
        inputs = {"background": source, "grown in": aorta, "vessels": vessel_map}
        method = ", ".join(
            [
                f"{task.name} {__version__}",
                protocol,
                *(f"{role} {file_digest(one)[:12]}" for role, one in inputs.items() if one),
            ]
        )
        image_path, label_path = (folder / part / f"{name}.nii.gz" for part in ("imagesTr", "labelsTr"))
        if made.get(name) != method and (image_path.exists() or label_path.exists()):
            raise UserError(f"{folder} already holds another {name}. Choose another folder or --seed.", Fault.PROTECTED)
        if image_path.exists() and label_path.exists():
            continue
        background = read_scan(source) if source else None
        mask = read_mask(aorta, labels=task.labels, like=background) if aorta else None
        real_vessels = read_vessel_map(vessel_map) if vessel_map else None
        try:
            scan, label = simulate_case(
                task, (seed, index), protocol=protocol, background=background, mask=mask, vessels=real_vessels
            )
        except UserError as error:
            files = " in ".join(str(one.path) for one in (vessel_map, source) if one)
            if not files or error.code != Fault.INPUT:
                raise
            raise UserError(f"{files}: {error}.") from error
        made[name] = method
        write_manifest(folder, made)
        write_volume(label_path, label)
        write_volume(image_path, scan)


def _masks_of(sources: list[Source], folder: Path) -> dict[str, Source]:
    masks = pair_by_name(sources, find_masks(folder, sources), single=folder.is_file())
    if missing := [source.name for source in sources if source.name not in masks]:
        raise UserError(f"{folder} has no mask named {missing[0]}. Give each background's mask its scan's name.")
    return masks
