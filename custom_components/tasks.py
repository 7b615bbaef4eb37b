"""The two bundles, and what each one segments."""

from pathlib import Path

from .errors import UserError

HEAD, AORTA = "uia_mtmu", "aaa_cacunet"
LABELS = {HEAD: {1: "aneurysm"}, AORTA: {1: "lumen", 2: "thrombus"}}


def bundle_name(value: object) -> str:
    """The bundle that a user means by its name or its folder."""
    name = Path(str(value)).name
    if name not in LABELS:
        raise UserError(f"The bundle is {' or '.join(LABELS)}, but got {value!r}.")
    return name
