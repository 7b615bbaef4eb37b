"""A bundle with one trained model, as a zip that needs nothing of ours installed."""

import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..io import atomic_path, read_json
from ..reports.evaluation import SUMMARY
from ..training.card import Card
from ..training.store import CARD, DATA_LICENCE, WEIGHTS, load_model
from .bundles import BUNDLES, PACKAGE
from .model_card import data_notice, model_metadata, with_performance

SOURCE_SUFFIXES = {".py", ".html", ".css", ".js", ".txt"}
# ``bundle.find_root`` for a packed bundle, where the package can be imported only once its folder is known.
FIND_ROOT = (
    "$str(next((Path(monai.utils.ensure_tuple(found)[0]).resolve().parents[1] for call in inspect.stack(0)"
    " if call.frame.f_globals.get('__name__', '').startswith('monai.bundle.')"
    " for found in map(call.frame.f_locals.get, ['config_file_', 'config_file']) if found), Path.cwd()))"
)
WORKFLOW_ROOT = (
    "$next((str(workflow.config_root_path.resolve().parent) for call in inspect.stack(0)"
    " for workflow in [call.frame.f_locals.get('self')] if isinstance(workflow, monai.bundle.ConfigWorkflow)), None)"
)


def pack(root: Path, ckpt_dir: Path, output_dir: Path, evaluation_dir: Path | None = None) -> Path:
    """Only listed files go in: the training run's own records name its cases."""
    if not (ckpt_dir / WEIGHTS).is_file():
        raise UserError(
            f"There are no weights ({WEIGHTS}) in {ckpt_dir} to pack. Name a trained model with --ckpt_dir."
        )
    _, card = load_model(ckpt_dir, root.name)
    files = {
        **dict(_package_files()),
        **dict(_config_files(root)),
        **_documents(root, ckpt_dir, card, _evaluation(evaluation_dir, card)),
        **{f"models/{name}": (ckpt_dir / name).read_bytes() for name in (WEIGHTS, CARD)},
    }
    path = output_dir / f"{root.name}.zip"
    with atomic_path(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(f"{root.name}/{name}")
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
    for path in PACKAGE.rglob("*"):
        relative = path.relative_to(PACKAGE)
        if relative.parts[0] != "bundles" and (path.suffix in SOURCE_SUFFIXES or path.parent.name == "static"):
            yield f"scripts/{relative.as_posix()}", path.read_bytes()


def _config_files(root: Path) -> Iterator[tuple[str, bytes]]:
    yield "configs/logging.conf", (root / "configs" / "logging.conf").read_bytes()
    for folder in (root / "configs", root / "configs" / "ablations", root.parent / "baselines"):
        for path in folder.glob("*.json"):
            config = read_json(path)
            # A user's own overlays stay behind, as they tend to hold paths.
            if (BUNDLES / root.name / "configs" / path.name).exists() or folder.name != "configs":
                prefix = "configs" if folder.name == "configs" else f"configs/{folder.name}"
                yield f"{prefix}/{path.name}", _as_json(_self_contained(config))


def _self_contained(config: dict[str, Any]) -> dict[str, Any]:
    if "bundle_root" not in config:
        return config
    paths: dict[str, str | None] = {
        name: None for name in config if (name.endswith("_dir") and name != "ckpt_dir") or name == "pretrained"
    }
    if "ckpt_dir" in config:
        paths["ckpt_dir"] = "$@bundle_root + '/models'"
    own = {name: _retargeted(value) for name, value in (config | paths).items() if name != "bundle_root"}
    return {
        "imports": ["$import inspect", "$import sys", "$from pathlib import Path"],
        "workflow_root": WORKFLOW_ROOT,
        "bundle_root": FIND_ROOT.replace("$", "$@workflow_root or ", 1),
        "scripts_on_path": "$sys.path.insert(0, str(@bundle_root))",
        **own,
    }


def _retargeted(value: Any) -> Any:
    if isinstance(value, list):
        return [_retargeted(item) for item in value]
    if not isinstance(value, dict):
        return value
    result = {key: _retargeted(item) for key, item in value.items()}
    target, changes = re.subn(r"^custom_components\.", "scripts.", value.get("_target_", ""))
    # First, as references are resolved in order and a nested component may need the package too.
    return {"_requires_": "@scripts_on_path"} | result | {"_target_": target} if changes else result


def _documents(root: Path, ckpt_dir: Path, card: Card, evaluation: dict[str, Any] | None) -> dict[str, bytes]:
    own_licence = ckpt_dir / DATA_LICENCE
    readme = with_performance((root / "docs" / "README.md").read_text(encoding="utf-8"), card, evaluation)
    return {
        "LICENSE": (root / "LICENSE").read_bytes(),
        "configs/metadata.json": _as_json(
            model_metadata(read_json(root / "configs" / "metadata.json"), card, evaluation)
        ),
        "docs/README.md": readme.encode(),
        f"docs/{DATA_LICENCE}": own_licence.read_bytes() if own_licence.is_file() else data_notice(card).encode(),
    }


def _as_json(content: Any) -> bytes:
    return (json.dumps(content, indent=4) + "\n").encode()
