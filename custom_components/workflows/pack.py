"""A bundle with one trained model, as a zip that needs nothing of ours installed."""

import hashlib
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..config.bundles import task_of
from ..config.call_stack import PACKED_ROOT
from ..config.flags import is_path
from ..config.references import references
from ..errors import Fault, UserError
from ..io import atomic_path, read_json
from ..locations import BUNDLES, PACKAGE_FOLDER
from ..model.card import Card
from ..model.model_card import data_notice, model_metadata, with_performance, without_dead_links
from ..model.store import CARD, DATA_LICENCE, WEIGHTS, read_model
from ..networks.catalogue import NETWORKS
from ..reports.evaluation.files import SUMMARY
from ..tasks import SHIPPED

SOURCE_SUFFIXES = {".py", ".html", ".css", ".js", ".txt"}
ZOO_FILE_BYTES = 1024 * 1024  # the most that the model zoo's pre-commit check lets into its repository
# A user's own overlays stay behind, as they tend to hold paths.
PACKED_CONFIGS = {path.name for name in SHIPPED for path in (BUNDLES / name / "configs").glob("*.json")}


def pack(root: Path, ckpt_dir: Path, output_dir: Path, evaluation_dir: Path | None = None) -> Path:
    """Only listed files go in: the training run's own records name its cases."""
    if not (ckpt_dir / WEIGHTS).is_file():
        raise UserError(
            f"There are no weights ({WEIGHTS}) in {ckpt_dir} to pack. Name a trained model with --ckpt_dir.",
            Fault.MODEL,
        )
    name = task_of(root).name
    _, card = read_model(ckpt_dir, name)
    named = read_json(root / "configs" / "inference.json")["network_def"]["_target_"]
    if card.recipe.network_name not in NETWORKS and named.endswith(".model_network"):
        raise UserError(
            f"The model is of your own class {card.recipe.network_name}, which a stored model never imports by itself. "
            f"Pack a copy of {root} whose configs have its network_def.",
            Fault.MODEL,
        )
    # The licence stands beside the weights too, where fine-tuning inherits it.
    model_files = [name for name in (WEIGHTS, CARD, DATA_LICENCE) if (ckpt_dir / name).is_file()]
    files = {
        **dict(_package_files()),
        **dict(_config_files(root)),
        **_documents(root, ckpt_dir, card, _evaluation(evaluation_dir, card)),
        **{f"models/{name}": (ckpt_dir / name).read_bytes() for name in model_files},
    }
    files["large_files.yml"] = _large_files(files)
    path = output_dir / f"{name}.zip"
    with atomic_path(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for file, content in sorted(files.items()):
            entry = zipfile.ZipInfo(f"{name}/{file}")
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path


def _evaluation(folder: Path | None, card: Card) -> dict[str, Any] | None:
    if folder is None:
        return None
    summary = read_json(folder / SUMMARY)
    if (summary.get("model") or {}).get("weights_sha256") != card.weights_sha256:
        raise UserError(f"{folder} is not an evaluation of these weights. Evaluate them, and name that --output_dir.")
    return summary


def _package_files() -> Iterator[tuple[str, bytes]]:
    """As ``scripts``: the one package that MONAI Label unloads between bundles."""
    for path in PACKAGE_FOLDER.rglob("*"):
        relative = path.relative_to(PACKAGE_FOLDER)
        if relative.parts[0] != "bundles" and (path.suffix in SOURCE_SUFFIXES or path.parent.name == "static"):
            yield f"scripts/{relative.as_posix()}", path.read_bytes()


def _config_files(root: Path) -> Iterator[tuple[str, bytes]]:
    if (path := root / "configs" / "logging.conf").is_file():
        yield f"configs/{path.name}", path.read_bytes()
    for folder in (root / "configs", root / "configs" / "ablations", root.parent / "baselines"):
        for path in folder.glob("*.json"):
            if path.name in PACKED_CONFIGS or folder.name != "configs":
                prefix = "configs" if folder.name == "configs" else f"configs/{folder.name}"
                yield f"{prefix}/{path.name}", _as_json(_self_contained(read_json(path)))


def _self_contained(config: dict[str, Any]) -> dict[str, Any]:
    if "bundle_root" not in config:
        return _retargeted(config)
    paths = {name: None for name, value in config.items() if is_path(name) and not references(value)}
    if "ckpt_dir" in config:
        config, paths = config | {"ckpt_dir": "$@bundle_root + '/models'"}, {k: None for k in paths if k != "ckpt_dir"}
    own = {name: _retargeted(value) for name, value in (config | paths).items() if name != "bundle_root"}
    return PACKED_ROOT | own | {"imports": [*PACKED_ROOT["imports"], *own.get("imports", ())]}


def _retargeted(value: Any) -> Any:
    if isinstance(value, list):
        return [_retargeted(item) for item in value]
    if not isinstance(value, dict):
        return value
    result = {key: _retargeted(item) for key, item in value.items()}
    target, changes = re.subn(r"^custom_components\.", "scripts.", str(value.get("_target_", "")))
    # First, as references are resolved in order and a nested component may need the package too.
    return {"_requires_": "@scripts_on_path"} | result | {"_target_": target} if changes else result


def _documents(root: Path, ckpt_dir: Path, card: Card, evaluation: dict[str, Any] | None) -> dict[str, bytes]:
    own_licence = ckpt_dir / DATA_LICENCE
    own_readme, licence = root / "docs" / "README.md", root / "LICENSE"
    general = own_readme.read_text(encoding="utf-8") if own_readme.is_file() else f"# {card.recipe.bundle}\n\n"
    terms = own_licence.read_bytes() if own_licence.is_file() else data_notice(card).encode()
    readme = with_performance(general, card, evaluation, terms.decode(errors="replace"))
    return {
        "LICENSE": (licence if licence.is_file() else next(BUNDLES.glob("*/LICENSE"))).read_bytes(),  # that of our code
        "configs/metadata.json": _as_json(
            model_metadata(read_json(root / "configs" / "metadata.json"), card, evaluation)
        ),
        "docs/README.md": without_dead_links(readme, {DATA_LICENCE, "../LICENSE"}).encode(),
        f"docs/{DATA_LICENCE}": terms,
    }


def _large_files(files: dict[str, bytes]) -> bytes:
    """The zoo's list of the files that it downloads, and does not keep. Only their publisher knows the addresses."""
    lines = ["# For the model zoo: upload each file, put its address in url, and leave the file out.", "large_files:"]
    for name, content in sorted(files.items()):
        if name == f"models/{WEIGHTS}" or len(content) > ZOO_FILE_BYTES:
            digest = hashlib.sha256(content).hexdigest()
            lines += [f'  - path: "{name}"', '    url: ""', f'    hash_val: "{digest}"', '    hash_type: "sha256"']
    return "\n".join([*lines, ""]).encode()


def _as_json(content: Any) -> bytes:
    return (json.dumps(content, indent=4) + "\n").encode()
