"""``python -m starters aorta|head DATA FOLDER [--start_from MODEL]``: train a starter. Run again, it continues."""

import os
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import fire
import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from custom_components import __version__
from custom_components.io import read_json
from custom_components.model import Recipe
from custom_components.model.card import SPLITS, Card, Provenance
from custom_components.model.store import WEIGHTS, load_model, network_of, publish, weights_digest, weights_of
from custom_components.training import Muon, parameter_groups
from custom_components.training.engine import MAX_GRADIENT_NORM

from .stream import Stream

SAVE_EVERY, WARM_UP_STEPS, AVERAGE_KEEPS, LAST_RATE = 200, 60, 0.998, 0.02
FIRST_SEED = 1000  # the scores use seeds below it


def train(name: str, data: Path, folder: Path, start_from: Path | None, workers: int) -> None:
    """The recipe in the settings is what fine-tuning inherits. The other settings are this run's."""
    lessons, settings = import_module(f".{name}", __package__), read_json(Path(__file__).with_name(f"{name}.json"))
    recipe, steps = Recipe.from_json(settings["recipe"]), settings["steps"]
    torch.manual_seed(0)
    network, done, earlier_blocks = network_of(recipe), 0, 0
    if (folder / WEIGHTS).exists():
        network, card = load_model(folder, network=network)
        done, earlier_blocks = card.scores["step"], card.provenance.simulated_scans
    elif start_from:
        network, card = load_model(start_from, network=network)
        earlier_blocks = card.provenance.simulated_scans
    device = "cuda" if torch.cuda.device_count() else "cpu"  # counting starts no CUDA, which could not be forked
    stream = Stream(partial(lessons.block, data, recipe), FIRST_SEED + done, workers, settings["kept_blocks"], device)
    torch.backends.cudnn.benchmark = True
    network.to(device).train()
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(AVERAGE_KEEPS), use_buffers=True)
    average.n_averaged = average.n_averaged.cpu()
    optimizer = Muon(parameter_groups(network), settings["learning_rate"], recipe.betas, recipe.weight_decay)
    history, started = [], time.perf_counter()
    for step in range(done + 1, steps + 1):
        rate = np.interp(step, [steps - settings["annealing_steps"], steps], [1, LAST_RATE])
        for group in optimizer.param_groups:
            group["lr"] = float(rate) * min(1, (step - done) / WARM_UP_STEPS) * settings["learning_rate"]
        stream.take_new_blocks()
        terms = torch.stack(lessons.losses(network, stream, recipe, settings["batch_size"], step))
        optimizer.zero_grad()
        terms.sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
        optimizer.step()
        average.update_parameters(network)
        history.append(terms.detach())
        if step % SAVE_EVERY == 0 or step == steps:
            means, history = torch.stack(history).mean(0), []
            if not means.isfinite().all():
                raise SystemExit(f"The loss is not finite by step {step}. The last save is kept.")
            weights, blocks = weights_of(average.module), earlier_blocks + stream.made
            provenance = Provenance(__version__, blocks, 0, {split: [] for split in SPLITS})
            scores = {"step": step, "epoch": None, "dice": dict.fromkeys(recipe.labels), "validation_scans": 0}
            publish(folder, weights, Card(recipe, provenance, scores, weights_digest(weights)))
            seconds = time.perf_counter() - started
            print(f"Step {step}, {seconds:.0f} s, {blocks} blocks: losses {means.cpu().numpy().round(3)}", flush=True)
    stream.workers.terminate()


def main(name: str, data: str, folder: str, start_from: str = "", workers: int = 0) -> None:
    workers = workers or max(1, (os.cpu_count() or 1) - 1)
    train(name, Path(data), Path(folder), Path(start_from) if start_from else None, workers)


if __name__ == "__main__":
    fire.Fire(main)
