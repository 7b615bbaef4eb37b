"""Where the package and its bundles lie, in a checkout or once installed."""

from pathlib import Path

PACKAGE_FOLDER = Path(__file__).resolve().parent
BUNDLES = PACKAGE_FOLDER / "bundles" if (PACKAGE_FOLDER / "bundles").is_dir() else PACKAGE_FOLDER.parent / "bundles"
