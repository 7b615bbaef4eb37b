"""Serving packed bundles in MONAI Label, to this machine only."""

import logging
import os
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from ...config.bundles import bundle_folder
from ...errors import Fault, UserError
from ...io import write_bytes, write_text
from ...io.digests import bytes_digest
from ...locations import BUNDLES
from ...model.store import WEIGHTS, read_model
from ...tasks import SHIPPED
from ..pack import pack
from .served import retire

logger = logging.getLogger(__name__)


def serve(studies: Path, ckpt_dirs: Sequence[Path], app: Path, port: int) -> None:
    """Run the server until it is stopped. With no ``ckpt_dirs``, it serves each bundle's ``models/``."""
    if not find_spec("monailabel"):
        raise UserError(
            "MONAI Label is not in this environment. It needs one of its own: use make label STUDIES=DIR, or without "
            "make, the commands in docs/install.md.",
            Fault.SETTING,
        )
    if not studies.is_dir():
        raise UserError(f"{studies} is not a folder. Name the folder of the scans to label.")
    names = prepare_app(app, ckpt_dirs)
    arguments = {"--app": app.resolve(), "--studies": studies.resolve(), "--host": "127.0.0.1", "--port": port}
    arguments["--uvicorn_app"] = f"{__package__}.site:app"
    # By default it would listen on every address, and fetch the zoo's index and another model.
    settings = {"models": ",".join(names), "zoo_source": "local", "sam2": "false"}
    command = ["start_server"]
    command += [str(word) for pair in arguments.items() for word in pair]
    command += [word for pair in settings.items() for word in ("--conf", *pair)]
    logger.info(
        "Serving %s at http://127.0.0.1:%d. Models trained there are in %s.", ", ".join(names), port, app / "model"
    )
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])  # for torchrun
    # In this process, so that Ctrl+C and SIGTERM reach the server on every system, and no shell splits a path.
    from monailabel.main import Main

    monai_label = Main()
    monai_label.action_start_server(monai_label.args_parser().parse_args(command))


def prepare_app(app: Path, ckpt_dirs: Sequence[Path]) -> list[str]:
    """Put the models into the app's folder, and return the names of the bundles that it can serve."""
    ours, main = Path(__file__).with_name("main.py").read_bytes(), app / "main.py"
    if main.is_file() and main.read_bytes() != ours:  # it may have been edited
        write_bytes(main.with_name(f"main_{bytes_digest(main).hex()[:8]}.py.earlier"), main.read_bytes())
    write_bytes(main, ours)
    if not ckpt_dirs:
        folders = ((app / "model" / name / "models", BUNDLES / name / "models") for name in SHIPPED)
        ckpt_dirs = [found[0] for pair in folders if (found := [path for path in pair if (path / WEIGHTS).is_file()])]
    if not ckpt_dirs:
        starters = " ".join(str(BUNDLES / name / "starter") for name in SHIPPED)
        raise UserError(f'There are no weights to serve. Name trained models, or the starters: MODELS="{starters}"')
    names = [_install(app, folder) for folder in ckpt_dirs]
    if len(set(names)) < len(names):
        raise UserError("MONAI Label serves one model of each bundle. Name at most one folder for each.", Fault.SETTING)
    return names


def _install(app: Path, ckpt_dir: Path) -> str:
    """Refresh the bundle's code. Its model is replaced only by another than last time, as it may have been trained."""
    if not (ckpt_dir / WEIGHTS).is_file():
        raise UserError(
            f"There are no weights ({WEIGHTS}) in {ckpt_dir}. Name the folder of a trained model.", Fault.MODEL
        )
    card = read_model(ckpt_dir)[1]
    name = card.recipe.bundle
    models = app / "model" / name / "models"
    origin = models / ".started_from"
    # Naming an earlier model brings it back, even if it is the one that the server started from.
    is_earlier = ckpt_dir.resolve().parent == (models / "earlier").resolve()
    source = card.weights_sha256 + (f" earlier/{ckpt_dir.resolve().name}" if is_earlier else "")
    has_model = (models / WEIGHTS).is_file()
    keep = has_model and (models.samefile(ckpt_dir) or (origin.is_file() and origin.read_text() == source))
    with tempfile.TemporaryDirectory() as scratch:
        packed = pack(bundle_folder(name), models if keep else ckpt_dir, Path(scratch))
        if has_model and not keep:
            retire(models)
        with zipfile.ZipFile(packed) as archive:
            members = [member for member in archive.namelist() if not (keep and member.startswith(f"{name}/models/"))]
            archive.extractall(app / "model", members)
    if not keep:
        write_text(origin, source)
    return name
