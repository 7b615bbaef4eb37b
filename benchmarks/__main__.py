"""``make bench``: ours and a peer side by side. Name some of the rows to run only those."""

import subprocess
import sys
import time

import torch
from torch.utils.flop_counter import FlopCounterMode

from custom_components.io import read_json
from custom_components.runtime.bundles import BUNDLES, run_config
from custom_components.workflows.simulate import simulate

from .anatomies import TASKS, parts_of
from .scans import write_abdomen, write_head
from .timing import Timing, measure
from .works import FOLDER

SCANS = {"abdomen": (200, 2.0), "long": (2433, 0.625), "tenth": (243, 0.625)}


def scan(name: str) -> str:
    path = FOLDER / f"{name}.nii.gz"
    if not path.exists():
        write_abdomen(path, *SCANS[name]) if name in SCANS else write_head(path)
    return name


def row(work: str, ours: Timing, peer: Timing, target: str) -> None:
    sides = [f"{one.seconds:.2f} s, peak {one.peak_gb:.2f} GB, added {one.added_gb:.2f} GB" for one in (ours, peer)]
    ratios = f"{peer.seconds / ours.seconds:.2f} times as fast ({ours.seconds / peer.seconds:.2f} of the time)"
    print(f"{work}\n  ours: {sides[0]}\n  peer: {sides[1]}\n  {ratios}. Target: {target}", flush=True)


def mamba() -> None:
    timings = (measure("mamba_unit", kind, repeats=count) for kind, count in (("ours", 5), ("mambapy", 3)))
    row("Mamba(32), forward and backward, against mambapy", *timings, "10 times, a quarter of the added memory")


def mtmu() -> None:
    timings = (measure("forward", kind, repeats=4) for kind in ("ours", "peer"))
    row("MTMU forward on 96³, against AttentionUnet", *timings, "2 times")


def head() -> None:
    ours = measure("file_to_mask", "uia_mtmu", scan("head"))
    row("Head, file to mask, against stock MONAI", ours, measure("stock_pipeline"), "4 times")


def abdomen() -> None:
    timings = (measure("file_to_mask", "aaa_cacunet", scan("abdomen"), overlay) for overlay in ("", "paper"))
    row("Abdomen, file to mask, against paper.json", *timings, "15 times")


def chamfer() -> None:
    timings = (measure("training_step", loss, repeats=3) for loss in ("chamfer", "dice"))
    row("Training step with the Chamfer loss, against one without", *timings, "at most 1.15 of the time")


def long() -> None:
    timings = (measure("file_to_mask", "aaa_cacunet", scan(name), "", "report") for name in ("long", "tenth"))
    row("2,433 slices, file to report, against 243", *timings, "at most 6 GB and 12 times the time")


def convolutions() -> None:
    matrix, times = torch.rand(2048, 2048), []
    for layout in (matrix, matrix.to_mkldnn()):  # torch's default library is slow on some processors
        for _ in range(4):
            started = time.perf_counter()
            torch.nn.functional.linear(layout, matrix)
            times.append(time.perf_counter() - started)
    peak = 2 * 2048**3 / min(times) / 1e9
    print(f"Matrix product: {peak:.0f} GFLOP/s at best, {2 * 2048**3 / min(times[:4]) / 1e9:.0f} with torch's default")
    for bundle, size in (("uia_mtmu", (96, 96, 96)), ("aaa_cacunet", (160, 160, 48))):
        network, x = parts_of(bundle)("network").eval(), torch.rand(1, 1, *size)
        with torch.no_grad():
            network(x)
            with torch.profiler.profile() as profile:
                network(x)
            with FlopCounterMode(display=False) as counter:
                network.to("meta")(x.to("meta"))
        seconds = sum(event.self_cpu_time_total for event in profile.key_averages() if "convolution" in event.key) / 1e6
        rate = counter.get_flop_counts()["Global"][torch.ops.aten.convolution] / seconds / 1e9
        print(f"  {bundle}'s convolutions: {rate:.0f} GFLOP/s, {rate / peak:.0%} of that", flush=True)


def waiting() -> None:
    for bundle, patches in (("uia_mtmu", 8), ("aaa_cacunet", 2)):
        data, model = FOLDER / bundle / "data", FOLDER / bundle / f"model-{time.time_ns()}"
        simulate(TASKS[bundle], data, cases=1, seed=0)
        run_config(BUNDLES / bundle, "train.json", dataset_dir=data, ckpt_dir=model, epochs=1, patches_per_scan=patches)
        (epoch,) = read_json(model / "run.json")["history"]
        share, steps = epoch["data_wait_seconds"] / epoch["seconds"], patches / parts_of(bundle)("batch_size")
        print(f"{bundle}, default recipe: {epoch['seconds'] / steps:.1f} s a step, {share:.1%} of it waiting for data")


def measuring() -> None:
    subprocess.run([sys.executable, "-m", "benchmarks.measure"], check=True)


def gpu() -> None:
    if not torch.cuda.is_available():
        print("GPU: skipped, as there is none")
        return
    subprocess.run([sys.executable, "-m", "benchmarks.gpu"], check=True)


ROWS = (mamba, mtmu, head, abdomen, chamfer, long, convolutions, waiting, measuring, gpu)

if __name__ == "__main__":
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    for benchmark in ROWS:
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            benchmark()
