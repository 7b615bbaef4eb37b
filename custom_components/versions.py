"""The versions that a run records."""

import platform
from importlib.metadata import version

from . import __version__


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("monai", "torch", "numpy")}
    return {"aneurysm-bundles": __version__, "python": platform.python_version(), **libraries}
