"""One quick look at the whole scan in large windows, and the exhaustive result where that saw something."""

import math
from itertools import product

import torch
from torch import Tensor, nn

from .windows import Blend, Windows, probabilities, spread, takes_any_size

SUSPECT_PROBABILITY = 0.25  # one look can give 0.4 where the blend of eight gives 0.9
WIDEST_WINDOW = 80  # voxels; a larger one is a third slower, as its maps' memory is handed back after each
SEAM = 10  # voxels that neighbours share, so that a small lesion is whole in one of them
RIM = 3  # voxels inside a seam, where a vessel that is cut off looks like a sac


def screened_windows(image: Tensor, network: nn.Module, plan: Windows) -> Tensor:
    """Elsewhere the quick look stands, so that the model's doubt still counts what is fainter."""
    blend = Blend(image, network, plan)
    scan, glimpsed = blend.image[0, 0], blend.total
    along = [_spans(length, side, network) for length, side in zip(scan.shape, blend.size, strict=True)]
    for window in product(*along):
        if scan[window].amax() > 0:
            inner = (slice(None), *map(_without_rim, window, scan.shape))
            found = probabilities(network, scan[window][None, None].contiguous())[0, 1:]
            glimpsed[:, *window][inner].clamp_(min=found[inner].to(scan.device))
    suspect = (glimpsed.sum(0) > SUSPECT_PROBABILITY).cpu().numpy()
    places = [place for place, window in blend.windows.items() if suspect[window].any()]
    remaining = torch.ones_like(scan)
    for place in places:
        remaining[blend.windows[place]] -= blend.share_of(place)
    glimpsed *= remaining.clamp_(0)
    blend.add(places)
    return blend.result


def _without_rim(span: slice, length: int) -> slice:
    rim = min(RIM, (span.stop - span.start) // 4)
    return slice(rim if span.start else 0, -rim if span.stop < length else None)


def _spans(length: int, side: int, network: nn.Module) -> list[slice]:
    if takes_any_size(network):
        count = math.ceil(max(1, length - SEAM) / (max(side, WIDEST_WINDOW) - SEAM))
        side = min(length, math.ceil((length - SEAM) / count) + SEAM)
    # Half a voxel less, or rounding could add a window.
    return spread(length, side, min(0.5, (SEAM - 0.5) / side))
