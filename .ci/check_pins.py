"""``python .ci/check_pins.py [CONSTRAINTS]``: resolve both environments for each system that users have.

An install that works on one machine proves little: a CPU build of torch accepts any Triton, and the index's own does
not. uv reads only the metadata of the wheels, so this downloads none of them.
"""

import configparser
import os
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
OLD_MAC = "macOS 13 on Apple silicon"
SYSTEMS = {
    "Linux on x86-64": ("x86_64-manylinux_2_28", {}),
    "Windows on x86-64": ("x86_64-pc-windows-msvc", {}),
    "macOS 14 on Apple silicon": ("aarch64-apple-darwin", {"MACOSX_DEPLOYMENT_TARGET": "14.0"}),
    OLD_MAC: ("aarch64-apple-darwin", {"MACOSX_DEPLOYMENT_TARGET": "13.0"}),
}
# These have no wheel, and are pure Python. Any other package must have one, as users may have no compiler.
FROM_SOURCE = ("timeloop",)


def failure(system: str, requirements: str, constraints: str) -> str:
    """What uv says if it finds no solution, and otherwise nothing."""
    platform, variables = SYSTEMS[system]
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--python-version=3.11"]
    command += [f"--python-platform={platform}", "--only-binary=:all:", *(f"--no-binary={x}" for x in FROM_SOURCE)]
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (("requirements.in", requirements), ("constraints.txt", constraints)):
            # Only the old system may fall back to a release older than the tested one.
            Path(folder, name).write_text(text if system == OLD_MAC else text.replace("<=", "=="))
        command += ["requirements.in", "--constraint=constraints.txt"]
        result = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    return (result.stderr or "uv failed") if result.returncode else ""


def main(constraints: Path) -> bool:
    setup = configparser.ConfigParser()
    setup.read(REPOSITORY / "setup.cfg")
    required, extras = setup["options"]["install_requires"], setup["options.extras_require"].values()
    environments = {
        "make install": ("\n".join([required, *extras]), constraints.read_text()),
        "make label": (f"{required}\n{(REPOSITORY / 'requirements-label.txt').read_text()}", ""),
    }
    passed = True
    for system in SYSTEMS:
        for name, lists in environments.items():
            error = failure(system, *lists)
            print(f"{name}, {system}:", f"FAILS\n{error}" if error else "resolves", flush=True)
            passed &= not error
    return passed


if __name__ == "__main__":
    sys.exit(0 if main(Path(sys.argv[1]) if sys.argv[1:] else REPOSITORY / "constraints.txt") else 1)
