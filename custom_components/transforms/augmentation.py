"""The one augmentation that MONAI lacks for windowed CT."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.config import KeysCollection
from monai.transforms import RandScaleIntensityd


class RandScaleHounsfieldd(RandScaleIntensityd):
    """``RandScaleIntensityd`` about water, for an image whose ``window`` is 0 to 1.

    Scaling about the window's low end would shift soft tissue by more than sets thrombus apart from blood.
    """

    def __init__(self, keys: KeysCollection, window: Sequence[float], factors: float, prob: float = 0.1) -> None:
        super().__init__(keys, factors, prob)
        self.water = -window[0] / (window[1] - window[0])

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result: dict[Hashable, Any] = super().__call__({**data, **{key: data[key] - self.water for key in self.keys}})
        for key in self.keys:
            clipped = (data[key] <= 0) | (data[key] >= 1)  # their true values are unknown, and air must stay 0
            result[key] = torch.where(clipped, data[key], (result[key] + self.water).clip(0, 1))
        return result
