"""Picturing what the FT connection does to MTMU's features."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from ..errors import UserError
from ..inferers import ScanInferer
from ..inferers.windows import pad_to
from ..io import Volume, read_scan, source_of
from ..model import StoredModel
from ..networks.mtmu import MTMU, STEM_LEVELS, FTConnection
from ..reports.feature_maps import FeatureRow, write_feature_maps
from ..tasks import task_for
from ..transforms.working_grid import normalise, to_working_grid


def picture_features(scan_path: Path, ckpt_dirs: Sequence[Path], output_dir: Path, hu_offset: float = 0) -> Path:
    """A row for each model, all through the largest lesion that the first one finds."""
    scan = read_scan(source_of(scan_path), hu_offset=hu_offset)
    rows, centre = [], None
    for folder in ckpt_dirs:
        row, centre = feature_row(scan, folder, centre)
        rows.append(row)
    write_feature_maps(output_dir / "features.png", rows)
    return output_dir / "features.png"


@torch.no_grad()
def feature_row(scan: Volume, folder: Path, centre_mm: np.ndarray | None) -> tuple[FeatureRow, np.ndarray]:
    model = StoredModel(folder)
    network, recipe = model.load()[0], model.card.recipe
    if not isinstance(network, MTMU):
        raise UserError(f"{folder} holds a {recipe.network_name}, and only MTMU has an FT connection to picture.")
    working = to_working_grid(
        scan, recipe.spacing, crop_to_body=recipe.crop, region=task_for(recipe.bundle, recipe.labels).region
    )
    image, inside = pad_to(normalise(working.array, recipe.window)[None], recipe.patch_size)
    offset = np.array([side.start for side in inside[2:]])
    if centre_mm is None:
        inferer = ScanInferer(len(recipe.labels), recipe.patch_size, recipe.overlap, recipe.strategy)
        centre_mm = working.affine @ [*(_largest_lesion(inferer(image, network)[0, 0].numpy()) - offset), 1]
    centre = np.round(np.linalg.solve(working.affine, centre_mm)[:3]).astype(int) + offset
    size = np.array(recipe.patch_size)
    start = np.clip(centre - size // 2, 0, np.array(image.shape[2:]) - size)
    patch = image[(slice(None), slice(None), *map(slice, start, start + size))]
    z = int(np.clip(centre[2] - start[2], 0, size[2] - 1))

    levels = {}
    features = torch.cat([patch, torch.zeros_like(patch)], 1) if network.takes_points else patch
    for level, connection in enumerate(network.get_submodule("skips").children()):
        features = network.get_submodule(f"encoder.{level}")(features)
        if level >= STEM_LEVELS:
            plain, filtered = (x[0, ..., z // 2**level].abs().mean(0).numpy() for x in (features, connection(features)))
            levels[f"1/{2**level} resolution"] = plain, filtered if isinstance(connection, FTConnection) else None
    mask = network(patch)[0].argmax(0)[..., z].numpy()
    return FeatureRow("/".join(folder.resolve().parts[-2:]), patch[0, 0, ..., z].numpy(), mask, levels), centre_mm


def _largest_lesion(probability: np.ndarray) -> np.ndarray:
    """Its centre in voxels; with no lesion, the most suspicious voxel."""
    pieces, count = ndimage.label(probability > 0.5)
    if not count:
        return np.array(np.unravel_index(probability.argmax(), probability.shape))
    return np.argwhere(pieces == np.bincount(pieces[pieces > 0]).argmax()).mean(0)
