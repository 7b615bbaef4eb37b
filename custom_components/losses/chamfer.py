"""MTMU's geometry constraint (Eq. 8): the Chamfer distance between surfaces, with a real gradient."""

import math
from collections.abc import Sequence

import torch
from scipy.spatial import KDTree
from torch import Tensor, nn


def surface_vertices(probability: Tensor, limit: int | None = None) -> Tensor:
    """Marching-cubes vertices (N, 3) of an (X, Y, Z) map, in voxels, differentiable in the map.

    One lies on each grid edge that crosses 0.5. Above ``limit``, they are thinned evenly.
    """
    inside = probability > 0.5
    starts, ends = [], []
    for axis, step in enumerate(torch.eye(3, dtype=torch.long, device=inside.device)):
        edges = inside.shape[axis] - 1
        start = (inside.narrow(axis, 0, edges) ^ inside.narrow(axis, 1, edges)).nonzero()
        if limit:
            start = start[:: max(1, math.ceil(3 * len(start) / limit))].clone()
        starts.append(start)
        ends.append(start + step)
    start, end = torch.cat(starts), torch.cat(ends)
    at_start, at_end = probability[tuple(torch.cat([start, end]).T)].view(2, len(start))
    return start + ((0.5 - at_start) / (at_end - at_start))[:, None] * (end - start)


class ChamferLoss(nn.Module):
    """The mean squared distance from each surface to the other, over the patches in which both exist.

    Args:
        spacing: millimetres a voxel.
        saturation_mm: with ``s``, each ``d²`` counts as ``d² / (d² + s²)`` and the two directions are averaged, so
            the loss lies in 0 to 1. With None it is Eq. 8 in mm², where one distant speck outweighs the Dice term.
        max_vertices: a surface is thinned to about this many, which bounds the work on a noisy prediction.
    """

    takes_spacing = True

    def __init__(
        self,
        spacing: Sequence[float] = (1.0, 1.0, 1.0),
        *,
        saturation_mm: float | None = 5.0,
        max_vertices: int = 30000,
    ) -> None:
        super().__init__()
        self.spacing = list(spacing)
        self.saturation_mm = saturation_mm
        self.max_vertices = max_vertices

    def forward(self, logits: Tensor, label: Tensor, spacing: Tensor | None = None) -> Tensor:
        """``spacing`` (B, 3) takes the place of the constructor's, for patches that keep their scanners' grids."""
        logits = logits.float()
        spacings = logits.new_tensor(self.spacing).expand(len(logits), 3) if spacing is None else spacing
        losses = []
        for scores, truth, step in zip(logits.unbind(), label[:, 0] > 0, spacings, strict=True):
            if truth.any():
                predicted = surface_vertices(_foreground(scores), self.max_vertices) * step
                true = surface_vertices(truth.float(), self.max_vertices) * step
                if len(predicted) and len(true):
                    losses.append(self._directed(predicted, true) + self._directed(true, predicted))
        return torch.stack(losses).mean() if losses else 0 * logits[:, :, 0, 0, 0].sum()

    def _directed(self, points: Tensor, others: Tensor) -> Tensor:
        tree = KDTree(others.detach().nan_to_num().cpu().numpy())
        nearest = torch.from_numpy(tree.query(points.detach().nan_to_num().cpu().numpy())[1]).to(others.device)
        squared = (points - others.index_select(0, nearest)).square().sum(1)
        if self.saturation_mm is None:
            return squared.mean()
        return (squared / (squared + self.saturation_mm**2)).mean() / 2


def _foreground(scores: Tensor) -> Tensor:
    """The probability of anything but background, from logits (C, X, Y, Z)."""
    if len(scores) > 2:
        return 1 - scores.softmax(0)[0]
    return (scores[1] - scores[0] if len(scores) == 2 else scores[0]).sigmoid()
