"""``make bench``: ours and a peer side by side. Name some of the rows to run only those."""

import math
import subprocess
import sys
import time
from dataclasses import replace

import nibabel as nib
import numpy as np
import torch

from custom_components.config.bundles import run_config
from custom_components.io import read_json
from custom_components.locations import BUNDLES
from custom_components.workflows.simulate import simulate

from ..anatomies import AORTA, HEAD, TASKS, parts_of
from .convolutions import convolution_gflops, matrix_gflops
from .scans import write_abdomen, write_head
from .timing import Timing, measure
from .workloads import FOLDER, paper_stride

SCANS = {"abdomen": (200, 2.0), "long": (2433, 0.625), "tenth": (243, 0.625)}
COHORT_SCANS, TIMED_SLABS = 20, 2


def scan(name: str) -> str:
    path = FOLDER / f"{name}.nii.gz"
    if not path.exists():
        write_abdomen(path, *SCANS[name]) if name in SCANS else write_head(path, marked=name == "head")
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
    row("MTMU forward on 96³, against AttentionUnet", *timings, "5 times")


def head() -> None:
    timings = measure("file_to_mask", HEAD, scan("head")), measure("starter_to_mask", HEAD, scan("unmarked_head"))
    peer = measure("stock_pipeline")
    row("Head, file to mask, against stock MONAI", timings[0], peer, "4 times")
    row("The same with the starter", timings[1], peer, "3 times, in at most 4 GB")


def abdomen() -> None:
    ours, peer = measure("file_to_mask", AORTA, scan("abdomen")), measure("paper_slabs", str(TIMED_SLABS))
    slabs = 1 + math.ceil((SCANS["abdomen"][0] - parts_of(AORTA, "paper")("patch_size")[2]) / paper_stride())
    work = f"Abdomen, file to mask, against paper.json's network alone, scaled from {TIMED_SLABS} slabs to {slabs}"
    row(work, ours, replace(peer, seconds=peer.seconds * slabs / TIMED_SLABS), "15 times")


def cohort() -> None:
    simulate(TASKS[AORTA], FOLDER / "cohort", cases=COHORT_SCANS, seed=21)
    timings = (measure("cohort", kind) for kind in ("ours", "plain"))
    row(f"{COHORT_SCANS} abdomens, files to reports, against one at a time with unfolded norms", *timings, "1.5 times")
    agreement = []
    for path in (FOLDER / "cohort_ours").glob("*/mask.nii.gz"):
        files = path, FOLDER / "cohort_plain" / path.parent.name / path.name
        ours, theirs = (np.asarray(nib.load(file).dataobj) for file in files)
        agreement.append(2 * np.sum((ours == theirs) & (ours > 0)) / (np.sum(ours > 0) + np.sum(theirs > 0)))
    print(f"  The least Dice between their masks: {min(agreement):.5f}", flush=True)


def chamfer() -> None:
    timings = (measure("training_step", loss, repeats=3) for loss in ("chamfer", "dice"))
    row("Training step with the Chamfer loss, against one without", *timings, "at most 1.15 of the time")


def long() -> None:
    timings = (measure("file_to_mask", "aaa_cacunet", scan(name), "report") for name in ("long", "tenth"))
    row("2,433 slices, file to report, against 243", *timings, "at most 4 GB and 12 times the time")


def convolutions() -> None:
    peak = matrix_gflops()
    print(f"Matrix product: {peak:.0f} GFLOP/s")
    for bundle, name in ((HEAD, "head"), (AORTA, "abdomen")):
        rate = convolution_gflops(bundle, FOLDER / f"{scan(name)}.nii.gz")
        print(f"  {bundle}'s convolutions: {rate:.0f} GFLOP/s, {rate / peak:.0%} of that. Target: 70%", flush=True)


def waiting() -> None:
    for bundle, patches in (("uia_mtmu", 8), ("aaa_cacunet", 2)):
        data, model = FOLDER / bundle / "data", FOLDER / bundle / f"model-{time.time_ns()}"
        simulate(TASKS[bundle], data, cases=1, seed=0)
        run_config(BUNDLES / bundle, "train.json", dataset_dir=data, ckpt_dir=model, epochs=1, patches_per_scan=patches)
        (epoch,) = read_json(model / "run.json")["history"]
        share, steps = epoch["data_wait_seconds"] / epoch["seconds"], patches / parts_of(bundle)("batch_size")
        print(f"{bundle}, default recipe: {epoch['seconds'] / steps:.1f} s a step, {share:.1%} of it waiting for data")


def measuring() -> None:
    subprocess.run([sys.executable, "-m", "benchmarks.speed.measure"], check=True)


def gpu() -> None:
    if not torch.cuda.is_available():
        print("GPU: skipped, as there is none")
        return
    subprocess.run([sys.executable, "-m", "benchmarks.speed.gpu"], check=True)


ROWS = (mamba, mtmu, head, abdomen, cohort, chamfer, long, convolutions, waiting, measuring, gpu)

if __name__ == "__main__":
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    for benchmark in ROWS:
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            benchmark()
