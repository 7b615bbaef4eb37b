"""Writing a simulated data set."""

from pathlib import Path

from tqdm import tqdm

from .. import __version__
from ..errors import UserError
from ..io import file_digest, find_scans, read_scan, write_volume
from ..simulation import simulate_case
from ..simulation.manifest import read_manifest, write_manifest


def simulate(
    bundle: str, folder: Path, *, cases: int, seed: int, protocol: str = "routine", backgrounds: Path | None = None
) -> None:
    """Add ``cases`` scans and labels to ``folder``. Those that are already there are kept, so a rerun continues."""
    sources = find_scans(backgrounds) if backgrounds else []
    made = read_manifest(folder)
    for index in tqdm(range(cases), desc=f"Simulating {bundle}", unit="scan"):
        name = f"sim{seed}_{index:03d}"
        source = sources[index % len(sources)] if sources else None
        method = f"{bundle} {__version__}, {protocol}" + (f", background {file_digest(source)[:12]}" if source else "")
        image_path, label_path = (folder / part / f"{name}.nii.gz" for part in ("imagesTr", "labelsTr"))
        if made.get(name) != method and (image_path.exists() or label_path.exists()):
            raise UserError(f"{folder} already holds another {name}. Choose another folder or --seed.")
        if image_path.exists() and label_path.exists():
            continue
        background = read_scan(source) if source else None
        try:
            scan, label = simulate_case(bundle, (seed, index), protocol=protocol, background=background)
        except UserError as error:
            raise UserError(f"{source.path}: {error}." if source else str(error)) from error
        made[name] = method
        write_manifest(folder, made)
        write_volume(label_path, label)
        write_volume(image_path, scan)
