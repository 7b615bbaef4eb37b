"""Screening: a first pass over the whole scan, and the exhaustive result wherever that saw something."""

import math
from itertools import product

import torch
from torch import Tensor, nn

from .windows import Blend, Place, Windows, probabilities, spread, takes_any_size

SUSPECT_IN_PATCH = 0.05  # far below what makes a mask, since a lesion at a patch's edge looks faint
SUSPECT_IN_LARGE_WINDOW = 0.25  # one look can give 0.4 where the blend of eight gives 0.9
WIDEST_WINDOW = 80  # voxels; a larger one is a third slower, as its maps' memory is handed back after each
SEAM = 10  # voxels that neighbours share, so that a small lesion is whole in one of them
RIM = 3  # voxels inside a seam, where a vessel that is cut off looks like a sac


def screened_windows(image: Tensor, network: nn.Module, plan: Windows, *, large_windows: bool) -> Tensor:
    """The first pass skips air. Its result stays where it saw little, so that the model's doubt still counts that.

    With ``large_windows`` it is quicker and less sensitive than with a quarter of the blend's own windows.
    """
    blend = Blend(image, network, plan)
    suspect, waiting = _pass_in_large_windows(blend) if large_windows else _pass_in_patches(blend, plan.overlap)
    places = [place for place in waiting if suspect[blend.windows[place]].any()]
    if large_windows:  # they are no part of the blend, so its windows replace their result
        blend.clear(places)
    blend.add(places)
    return blend.result


def _pass_in_patches(blend: Blend, overlap: float) -> tuple[Tensor, list[Place]]:
    """The suspect voxels, and the windows not yet run. Below an overlap of a half, it takes all to cover the scan."""
    places = [place for place, window in blend.windows.items() if not blend.is_air(window)]
    first = {place for place in places if overlap < 0.5 or _is_in_first_pass(place, blend.along)}
    suspect = torch.zeros_like(blend.total[0], dtype=torch.bool)
    blend.add(sorted(first), suspect, SUSPECT_IN_PATCH)
    return suspect, [place for place in places if place not in first]


def _is_in_first_pass(place: Place, along: list[list[slice]]) -> bool:
    """Every other window, which together cover the scan, and those centred on their corners: a quarter of all."""
    covering = all(n % 2 == 0 or n == len(spans) - 1 for n, spans in zip(place, along, strict=True))
    return covering or all(n % 2 for n in place)


def _pass_in_large_windows(blend: Blend) -> tuple[Tensor, list[Place]]:
    scan = blend.image[0, 0]
    along = [_spans(length, side, blend.network) for length, side in zip(scan.shape, blend.size, strict=True)]
    for window in product(*along):
        if not blend.is_air(window):
            inner = (slice(None), *map(_without_rim, window, scan.shape))
            found = probabilities(blend.network, scan[window][None, None].contiguous())[0, 1:]
            blend.total[:, *window][inner].clamp_(min=found[inner].to(scan.device))
    return (blend.total.sum(0) > SUSPECT_IN_LARGE_WINDOW).cpu(), list(blend.windows)


def _without_rim(span: slice, length: int) -> slice:
    rim = min(RIM, (span.stop - span.start) // 4)
    return slice(rim if span.start else 0, -rim if span.stop < length else None)


def _spans(length: int, side: int, network: nn.Module) -> list[slice]:
    if takes_any_size(network):
        count = math.ceil(max(1, length - SEAM) / (max(side, WIDEST_WINDOW) - SEAM))
        side = min(length, math.ceil((length - SEAM) / count) + SEAM)
    # Half a voxel less, or rounding could add a window.
    return spread(length, side, min(0.5, (SEAM - 0.5) / side))
