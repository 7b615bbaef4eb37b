"""The ``aneurysm-bundles`` command. Each subcommand imports its work itself, so that --help answers at once."""

import inspect
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fire
from fire.decorators import SetParseFn, SetParseFns
from fire.parser import DefaultParseValue

from . import __version__
from .console import as_boolean, print_briefly
from .errors import Fault, UserError
from .rules import BOOLEAN, number, one_of, optional, suggestion, whole

NUMBERS = ("cases", "seed", "folds", "port", "hu_offset", "patients")


def _path(text: str) -> Path:
    return Path(text).expanduser()


def demo(folder: str = "runs/demo", bundle: str | None = None) -> None:
    """Simulate scans, fine-tune the starter models on them, and segment and score others. By default, both bundles."""
    from .workflows.demo import demo

    demo(_path(folder), bundle)


def simulate(
    bundle: str,
    folder: str,
    *,
    cases: int | None = None,
    seed: int = 0,
    protocol: str = "routine",
    backgrounds: str = "",
    masks: str = "",
    vessels: str = "",
) -> None:
    """Write a data set of simulated scans and labels.

    Args:
        bundle: uia_mtmu or aaa_cacunet.
        cases: by default 20, or one for each of the vessels.
        protocol: routine, portal (dim arteries), plain, irregular (lumens that are not round) or low_dose (noisy).
        backgrounds: your own lesion-free scans, into which to put the simulated vessels.
        masks: the aortas of those scans. Aneurysms then grow in each patient's own vessel.
        vessels: label maps of real cerebral arteries and sacs, to render as CTA.
    """
    optional(whole(1)).check("--cases", cases)
    whole(0).check("--seed", seed)
    from .runtime.bundles import bundle_folder, task_of
    from .workflows.simulate import simulate

    given = {"backgrounds": backgrounds, "masks": masks, "vessels": vessels}
    folders = {name: _path(text) if text else None for name, text in given.items()}
    task = task_of(bundle_folder(bundle))
    simulate(task, _path(folder), cases=cases, seed=seed, protocol=protocol, **folders)


def simulate_study(folder: str, *, patients: int = 3, seed: int = 0) -> None:
    """Write two simulated visits of each patient, whose aortic aneurysm grows by a known amount between them."""
    whole(1).check("--patients", patients)
    whole(0).check("--seed", seed)
    from .workflows.simulate_study import simulate_study

    simulate_study(_path(folder), patients=patients, seed=seed)


def check(
    bundle: str, dataset_dir: str, *, hu_offset: float = 0, label_map: str = "", partial_labels: str = ""
) -> None:
    """List every problem in a labelled data set, with a summary of its spacings, sizes and label volumes."""
    number().check("--hu_offset", hu_offset)
    from .runtime import Inputs
    from .runtime.bundles import bundle_folder, task_of
    from .workflows.check import check

    task = task_of(bundle_folder(bundle))
    check(
        Inputs(
            task, _path(dataset_dir), hu_offset=hu_offset, label_map=label_map or None, partial_labels=partial_labels
        )
    )


def init(folder: str) -> None:
    """Copy the bundles out of the installed package."""
    from .workflows.init import init

    init(_path(folder))
    print(f"The bundles are in {folder}.")


def pack(bundle: str, *, output_dir: str, ckpt_dir: str = "", evaluation_dir: str = "") -> None:
    """Make a self-contained zip of a bundle and a trained model.

    Args:
        ckpt_dir: the model; by default the bundle's models/.
        evaluation_dir: an evaluation of that model, whose mean scores go into the model card.
    """
    from .runtime.bundles import bundle_folder
    from .workflows.pack import pack

    root = bundle_folder(bundle)
    model = _path(ckpt_dir) if ckpt_dir else root / "models"
    print(pack(root, model, _path(output_dir), _path(evaluation_dir) if evaluation_dir else None))


def crossval(
    bundle: str,
    dataset_dir: str,
    *,
    output_dir: str,
    folds: int = 5,
    overlays: str = "",
    seed: int = 0,
    hu_offset: float = 0,
    label_map: str = "",
    partial_labels: str = "",
    **training_flags: str,
) -> None:
    """Cross-validate by patient. Run again, it continues. Other flags, such as --epochs, go to the training runs.

    Args:
        overlays: names or paths with commas between, such as small,no_ft.
    """
    whole(0).check("--seed", seed)
    from .runtime import Inputs
    from .runtime.bundles import bundle_folder, task_of
    from .workflows.crossval import crossval

    task = task_of(bundle_folder(bundle))
    dataset = Inputs(
        task, _path(dataset_dir), hu_offset=hu_offset, label_map=label_map or None, partial_labels=partial_labels
    )
    flags = {
        name: _path(text) if name in ("pretrained", "cache_dir") else DefaultParseValue(text)
        for name, text in training_flags.items()
    }
    names = [name.strip(" '\"") for name in overlays.strip("[]").split(",") if name]
    crossval(bundle_folder(bundle), dataset, _path(output_dir), folds=folds, seed=seed, overlays=names, flags=flags)


def compare(*evaluation_dirs: str, output_dir: str) -> None:
    """Compare evaluations of the same cases with the first of them."""
    from .workflows.compare import compare

    print(compare([_path(folder) for folder in evaluation_dirs], _path(output_dir)))


def growth(
    results: str,
    *,
    visits: str,
    output_dir: str,
    image_dir: str = "",
    date_order: str = "",
    hu_offset: float = 0,
    overwrite: str = "false",
) -> None:
    """Measure each patient's growth from one visit to the next.

    Args:
        results: the output folder of inference or measurement.
        visits: a CSV of case,patient,date. An empty date is taken from the DICOM scan.
        image_dir: the scans. Heads need them; aortas are matched more surely with them.
        date_order: dmy, mdy or ymd, for dates such as 03/04/2020.
        overwrite: replace edited or foreign files in the output folder.
    """
    number().check("--hu_offset", hu_offset)
    BOOLEAN.check("--overwrite", as_boolean(overwrite))
    if date_order:
        one_of("dmy", "mdy", "ymd").check("--date_order", date_order)
    from .workflows.growth import growth

    growth(
        _path(results),
        _path(visits),
        _path(output_dir),
        image_dir=_path(image_dir) if image_dir else None,
        date_order=date_order or None,
        hu_offset=hu_offset,
        overwrite=as_boolean(overwrite) is True,
    )


def features(scan: str, *ckpt_dirs: str, output_dir: str, hu_offset: float = 0) -> None:
    """Picture MTMU's feature maps with and without the FT connection, a row for each model."""
    if not ckpt_dirs:
        raise UserError("Name the folder of a trained model after the scan.")
    from .workflows.features import picture_features

    print(picture_features(_path(scan), [_path(folder) for folder in ckpt_dirs], _path(output_dir), hu_offset))


def label(studies: str, *ckpt_dirs: str, app: str = "runs/label", port: int = 8000) -> None:
    """Serve models in MONAI Label on 127.0.0.1. `make label` runs this in the environment that it needs."""
    whole(1, 65535).check("--port", port)
    from .workflows.label.server import serve

    serve(_path(studies), [_path(folder) for folder in ckpt_dirs], _path(app), port)


COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__: command
    for command in (demo, simulate, simulate_study, check, init, pack, crossval, compare, growth, features, label)
}


def _refuse_unknown(name: str, words: list[str]) -> None:
    """Fire would complain only after running the command without the flag."""
    if name not in COMMANDS:
        raise UserError(f"There is no command {name!r}. {suggestion(name, COMMANDS)}", Fault.SETTING)
    known = inspect.signature(COMMANDS[name]).parameters
    for flag in (word[2:].partition("=")[0].replace("-", "_") for word in words if word.startswith("--")):
        if flag not in known and "training_flags" not in known:
            raise UserError(f"{name} has no flag --{flag}. {suggestion(flag, known, '--')}", Fault.SETTING)


def _taking_text(command: Callable[..., None]) -> Any:
    """Fire reads every word as Python, which would turn the folder 2024.10 into 2024.1."""
    return SetParseFns(**dict.fromkeys(NUMBERS, DefaultParseValue))(SetParseFn(str)(command))


def main() -> None:
    words = sys.argv[1:]
    sys.excepthook = print_briefly
    logging.basicConfig(level=logging.INFO, format="%(message)s", stream=sys.stdout)
    if words == ["--version"]:
        print(f"aneurysm-bundles {__version__}")
    elif not words or {"--help", "-h"} & set(words):
        fire.Fire(COMMANDS, [*(word for word in words[:1] if word in COMMANDS), "--", "--help"], "aneurysm-bundles")
    else:
        _refuse_unknown(words[0], words[1:])
        fire.Fire({name: _taking_text(command) for name, command in COMMANDS.items()}, words, "aneurysm-bundles")


if __name__ == "__main__":
    main()
