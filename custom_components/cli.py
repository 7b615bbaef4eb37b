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


def segment(bundle: str, scans: str, out: str, *, model: str = "", overlays: str = "", **flags: str) -> None:
    """Segment and measure scans. Run again, it does only what has changed, and keeps every review.

    Any other flag is one of the bundle's inference.json, such as --points, --hu_offset, --dicom_seg true or --device.

    Args:
        bundle: uia_mtmu or aaa_cacunet.
        scans: a scan, or a folder of them.
        out: the folder for the results.
        model: the folder of a trained model. By default, the bundle's starter.
        overlays: more config files, with commas between.
    """
    _run(bundle, "inference.json", overlays, flags, model, dataset_dir=scans, output_dir=out)


def measure(bundle: str, masks: str, out: str, *, image_dir: str = "", overlays: str = "", **flags: str) -> None:
    """Measure any tool's masks, with no model.

    Any other flag is one of the bundle's measure.json, such as --label_map, --points or --z_range_mm.

    Args:
        bundle: uia_mtmu or aaa_cacunet.
        masks: a mask, or a folder of them.
        out: the folder for the results.
        image_dir: the scans, with the masks' names. Necks and calcium are measured in them.
        overlays: more config files, with commas between.
    """
    _run(bundle, "measure.json", overlays, flags, dataset_dir=masks, output_dir=out, image_dir=image_dir)


def train(bundle: str, data: str, model: str, *, pretrained: str = "", overlays: str = "", **flags: str) -> None:
    """Train a model. Run again, it continues.

    Any other flag is one of the bundle's train.json, such as --epochs, --patches_per_scan or --partial_labels.

    Args:
        bundle: uia_mtmu or aaa_cacunet.
        data: labelled scans, or a results folder that was reviewed.
        model: the folder for the new model.
        pretrained: the folder of a model to fine-tune, or the word starter.
        overlays: more config files, with commas between, such as small.
    """
    _run(bundle, "train.json", overlays, flags, dataset_dir=data, ckpt_dir=model, pretrained=pretrained)


def evaluate(bundle: str, data: str, out: str, *, model: str = "", overlays: str = "", **flags: str) -> None:
    """Score a model on labelled scans that it has not seen.

    Any other flag is one of the bundle's evaluate.json, such as --split or --prediction_dir.

    Args:
        bundle: uia_mtmu or aaa_cacunet.
        data: labelled scans, or a results folder that was reviewed.
        out: the folder for the scores.
        model: the folder of a trained model. By default, the bundle's starter.
        overlays: more config files, with commas between.
    """
    _run(bundle, "evaluate.json", overlays, flags, model, dataset_dir=data, output_dir=out)


def _run(
    bundle: str, config: str, overlays: str, flags: dict[str, str], model: str | None = None, **paths: str
) -> None:
    """``model`` is None for a config that runs no model."""
    from .config.bundles import bundle_folder, model_folder, run_config

    root, named = bundle_folder(bundle), {name: text for name, text in paths.items() if text}
    if twice := sorted(flags.keys() & {*named, *["ckpt_dir"] * bool(model)}):
        raise UserError(f"--{twice[0]} is given twice, as the command names that folder itself.", Fault.SETTING)
    settings = _settings(named | flags)
    if "pretrained" in named:
        settings["pretrained"] = model_folder(root, named["pretrained"])
    if model is not None:
        settings.setdefault("ckpt_dir", model_folder(root, model))
    run_config(root, config, _names(overlays), **settings)


def _settings(flags: dict[str, str]) -> dict[str, Any]:
    """A config's flags as MONAI reads them, but with each path as it was typed."""
    from .config.flags import is_path

    return {name: _path(text) if is_path(name) else DefaultParseValue(text) for name, text in flags.items()}


def _names(overlays: str) -> list[str]:
    return [name.strip(" '\"") for name in overlays.strip("[]").split(",") if name]


def update(out: str, *, image_dir: str = "", hu_offset: float = 0) -> None:
    """Measure what has changed in a results folder: corrected masks, and edits to a review.

    Args:
        out: the folder of the results.
        image_dir: the scans. It is needed only if they have moved, or an earlier release made the folder.
    """
    number().check("--hu_offset", hu_offset)
    from .workflows.update import update

    update(_path(out), image_dir=_path(image_dir) if image_dir else None, hu_offset=hu_offset)


def review(out: str, *, port: int = 0, reviewer: str = "") -> None:
    """Review a results folder in the browser: accept, exclude and correct its cases.

    Args:
        out: the folder of the results.
        port: on 127.0.0.1. By default, any free one.
        reviewer: the name or initials to store with each verdict. The page can change it.
    """
    whole(0, 65535).check("--port", port)
    from .workflows.review.server import review

    review(_path(out), port=port, reviewer=reviewer)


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
    from .config.bundles import bundle_folder, task_of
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
    from .config.bundles import bundle_folder, task_of
    from .datasets import Inputs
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
    from .config.bundles import bundle_folder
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
    **flags: str,
) -> None:
    """Cross-validate by patient. Run again, it continues. Other flags, such as --epochs, go to the training runs.

    Args:
        overlays: names or paths with commas between, such as small,no_ft.
    """
    whole(0).check("--seed", seed)
    from .config.bundles import bundle_folder, task_of
    from .datasets import Inputs
    from .workflows.crossval import crossval

    task = task_of(bundle_folder(bundle))
    dataset = Inputs(
        task, _path(dataset_dir), hu_offset=hu_offset, label_map=label_map or None, partial_labels=partial_labels
    )
    options: dict[str, Any] = {"folds": folds, "seed": seed, "overlays": _names(overlays), "flags": _settings(flags)}
    crossval(bundle_folder(bundle), dataset, _path(output_dir), **options)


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
        image_dir: the scans, if the results folder does not know where they are.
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
    for command in (
        segment,
        review,
        update,
        measure,
        train,
        evaluate,
        demo,
        simulate,
        simulate_study,
        check,
        init,
        pack,
        crossval,
        compare,
        growth,
        features,
        label,
    )
}


def _refuse_unknown(name: str, words: list[str]) -> None:
    """Fire would complain only after running the command without the flag."""
    if name not in COMMANDS:
        raise UserError(f"There is no command {name!r}. {suggestion(name, COMMANDS)}", Fault.SETTING)
    known = inspect.signature(COMMANDS[name]).parameters
    flags = [word[2:].partition("=")[0].replace("-", "_") for word in words if word.startswith("--")]
    for flag in flags:
        if flags.count(flag) > 1:
            raise UserError(f"--{flag} is given twice, and only the last would count. Give it once.", Fault.SETTING)
        if flag not in known and "flags" not in known:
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
