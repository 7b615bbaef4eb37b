"""The fast cascade: stage 1 finds the aorta, and stage 2 runs only on boxes around it."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .windows import Windows, blending_weights, device_of, fitted, pad_to, slide, spread

MARGIN = 8  # voxels of context around what stage 1 found, and the least that a box grows by
LEAST_FIRST_OVERLAP = 0.2  # stage 1 is cheap, and loses an aorta that a seam between its windows cuts in two
Plane = np.ndarray  # [[x0, y0], [x1, y1]] in voxels; the starts are even, as stage 1 has half the resolution


def cascade_on_boxes(image: Tensor, network: Any, plan: Windows, box_size: tuple[int, ...]) -> Tensor:
    """All zero if stage 1 finds nothing."""
    depth = plan.size[2]
    image, inside = pad_to(image, [*box_size, depth])
    prior = _first_stage(image, network, plan)
    found = (prior[0, 0] < 0.5).cpu().numpy()
    prior = prior.half()
    slabs = spread(image.shape[4], depth, plan.overlap)
    weights = blending_weights(slabs).to(image.device)
    # NumPy's zeros take no memory until they are written, and most lie outside every box.
    result = torch.from_numpy(np.zeros((1, plan.labels, *image.shape[2:]), np.float16)).to(image.device)

    waiting = {n: 2 * _extent(found[..., slab].any(2)) for n, slab in enumerate(slabs) if found[..., slab].any()}
    started = set(waiting)
    while waiting:
        n, extent = waiting.popitem()
        box, probabilities = _second_stage(image[..., slabs[n]], prior[..., slabs[n]], network, extent, box_size)
        (x0, y0), (x1, y1) = box
        result[:, :, x0:x1, y0:y1, slabs[n]] += probabilities[:, 1:] * weights[n]
        mask = (probabilities[0, 0] < 0.5).cpu().numpy()
        # Where the mask runs on into a slab in which stage 1 saw nothing, follow it.
        for neighbour in {n - 1, n + 1} & set(range(len(slabs))) - started:
            shared = max(1, depth - abs(slabs[neighbour].start - slabs[n].start))
            face = (mask[..., :shared] if neighbour < n else mask[..., -shared:]).any(2)
            if face.any():
                waiting[neighbour] = box[0] + _extent(face)
                started.add(neighbour)
    return result[inside]


def _first_stage(image: Tensor, network: Any, plan: Windows) -> Tensor:
    halved = network.halve(image)
    x, y, z = plan.size
    size = fitted([math.ceil(x / 2), math.ceil(y / 2), z], halved.shape[2:])
    overlap = max(plan.overlap, LEAST_FIRST_OVERLAP)
    return slide(
        halved, lambda slab: network.stage1(slab)[0].contiguous().softmax(1), size, overlap, device_of(network)
    )


def _second_stage(
    slab: Tensor, prior: Tensor, network: Any, extent: Plane, smallest: tuple[int, ...]
) -> tuple[Plane, Tensor]:
    """Stage 2's probabilities on a box around ``extent``, grown until the mask touches no side but the scan's own."""
    limit = np.array(slab.shape[2:4])
    box = _box_around(extent, smallest, limit)
    while True:
        (x0, y0), (x1, y1) = box
        inputs = slab[:, :, x0:x1, y0:y1], prior[:, :, x0 // 2 : (x1 + 1) // 2, y0 // 2 : (y1 + 1) // 2]
        logits = network.stage2(network.with_prior(*(one.to(device_of(network), slab.dtype) for one in inputs)))[0]
        probabilities = logits.contiguous().softmax(1).to(slab.device)
        plane = (probabilities[0, 0] < 0.5).any(2).cpu().numpy()
        touches = np.array([[-int(plane[0].any()), -int(plane[:, 0].any())], [plane[-1].any(), plane[:, -1].any()]])
        grown = np.clip(box + touches * np.maximum(MARGIN, (box[1] - box[0]) // 8 * 2), 0, limit)
        if (grown == box).all():
            return box, probabilities
        box = grown


def _extent(plane: Any) -> Plane:
    voxels = np.argwhere(plane)
    return np.array([voxels.min(0), voxels.max(0) + 1])


def _box_around(extent: Plane, smallest: tuple[int, ...], limit: np.ndarray) -> Plane:
    size = np.minimum(np.maximum(extent[1] - extent[0] + 2 * MARGIN, smallest), limit)
    start = np.clip((extent.sum(0) - size) // 2, 0, limit - size)
    return np.array([start // 2 * 2, start + size])
