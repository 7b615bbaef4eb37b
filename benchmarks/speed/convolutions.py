"""How near the networks' convolutions come to the machine's matrix product, over a whole scan."""

import time
from collections import Counter
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from custom_components.inferers import infer
from custom_components.model.pipeline import Pipeline
from custom_components.networks import is_cascade

from ..anatomies import TASKS, parts_of
from .scans import make_seeing

SIDE = 2048


def matrix_gflops() -> float:
    """The best of two libraries, as torch's default is slow on some processors."""
    matrix, times = torch.rand(SIDE, SIDE), []
    for layout in 4 * [matrix, matrix.to_mkldnn()]:
        started = time.perf_counter()
        torch.nn.functional.linear(layout, matrix)
        times.append(time.perf_counter() - started)
    return 2 * SIDE**3 / min(times) / 1e9


@torch.no_grad()
def convolution_gflops(bundle: str, scan: Path) -> float:
    part, calls = parts_of(bundle), Counter()
    recipe = part("recipe")
    network = make_seeing(part("network").eval(), recipe)
    pipeline = Pipeline.of_recipe(recipe, TASKS[bundle], [network])
    image = pipeline.prepare({"image": scan})["image"]
    for stage in (network.stage1, network.stage2) if is_cascade(network) else (network,):
        stage.register_forward_pre_hook(lambda module, inputs: calls.update([(module, inputs[0].shape)]))
    with torch.profiler.profile() as profile:
        infer(image, pipeline.inferer, [network])
    seconds = sum(event.self_cpu_time_total for event in profile.key_averages() if "convolution" in event.key) / 1e6
    network.to("meta")
    operations = 0
    for (stage, shape), count in list(calls.items()):
        with FlopCounterMode(display=False) as counter:
            stage(torch.empty(shape, device="meta"))
        operations += count * counter.get_flop_counts()["Global"][torch.ops.aten.convolution]
    return operations / seconds / 1e9
