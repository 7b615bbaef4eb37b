"""The benchmarks that need a GPU. ``benchmarks/on_gpu.sh`` runs them with the CUDA tests and the demo."""

import time
from collections.abc import Callable
from statistics import median

import torch

from custom_components.networks.scan import selective_scan

from ..anatomies import AORTA, HEAD
from .workloads import training_step

LARGEST_SCAN = (16, 24**3, 96, 16)  # MTMU's first MF block: four views of four patches, tokens, channels and states
KERNELS = ("summarise", "carry", "outputs", "gradients")


def milliseconds(work: Callable[[], object], repeats: int = 9) -> float:
    times = []
    for _ in range(repeats + 2):
        torch.cuda.synchronize()
        started = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - started))
    return median(times[2:])


def scan() -> None:
    count, length, channels, states = LARGEST_SCAN
    u, delta, dy = torch.randn(3, count, length, channels, device="cuda")
    B, C = torch.randn(2, count, length, states, device="cuda")
    A = -16 * torch.rand(channels, states, device="cuda")
    inputs = [x.clone().requires_grad_() for x in (u, 0.05 * delta.abs(), A, B, C)]
    for backend in ("triton", "torch"):
        forward = milliseconds(torch.no_grad()(lambda name=backend: selective_scan(*inputs, name)))
        both = milliseconds(lambda name=backend: torch.autograd.grad(selective_scan(*inputs, name), inputs, dy))
        print(f"Scan of {LARGEST_SCAN}, {backend}: {forward:.2f} ms forward, {both:.2f} ms with the backward pass")


def steps() -> None:
    for bundle, overlay, loss in (
        (HEAD, "", "dice"),
        (HEAD, "", "chamfer"),
        (AORTA, "", "dice"),
        (AORTA, "paper", "dice"),
    ):
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        taken = milliseconds(training_step(loss, "cuda", bundle, overlay))
        memory = torch.cuda.max_memory_reserved() / 1e9
        print(f"Step of {bundle}, {overlay or 'default'} recipe, {loss} loss: {taken:.0f} ms, {memory:.1f} GB reserved")


def share() -> None:
    work = training_step("dice", "cuda")
    milliseconds(work, 1)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
    busy_ms = {event.key: event.self_device_time_total / 1000 for event in profile.key_averages()}
    ours = sum(busy_ms[name] for name in KERNELS)
    print(f"The scan's kernels: {ours:.1f} of the {sum(busy_ms.values()):.1f} ms that an MTMU step keeps the GPU busy")
    plain = milliseconds(training_step("dice", "cuda", backend="torch"), 3)
    print(f"That step with the plain-torch scan: {plain:.0f} ms")


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    for benchmark in (scan, steps, share):
        benchmark()
