"""Classes as a user would write them, for configs to name."""

import numpy as np
import torch
from ignite.engine import Events

from custom_components.networks import MTMU


class OwnNetwork(torch.nn.Sequential):
    def __init__(self, classes=2):
        super().__init__(torch.nn.Conv3d(1, 4, 3, padding=1), torch.nn.ReLU(), torch.nn.Conv3d(4, classes, 1))


class Counting(torch.nn.Module):
    calls = 0

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        Counting.calls += 1
        return self.inner(x)


class UnseededNoise:
    def __call__(self, data):
        return data | {"image": data["image"] + 0.05 * torch.rand(data["image"].shape) + 0.05 * np.random.random()}


class Watcher:
    """Notes each epoch's metrics and each iteration's output, and presses Ctrl+C when ``stop_at`` is about to start."""

    def __init__(self, stop_at=None):
        self.metrics, self.outputs, self.stop_at = {}, [], stop_at

    def attach(self, engine):
        engine.add_event_handler(Events.EPOCH_STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: self.outputs.extend(engine.state.output))
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._end)

    def _start(self, engine):
        if engine.state.epoch == self.stop_at:
            raise KeyboardInterrupt

    def _end(self, engine):
        self.metrics[engine.state.epoch] = dict(engine.state.metrics)


class Shifted(MTMU):
    """Its masks lie three voxels aside."""

    def forward(self, image):
        return super().forward(image).roll(3, 2)
