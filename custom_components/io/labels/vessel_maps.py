"""Label maps of a head's vessels, with or without their aneurysms."""

import numpy as np

from ...errors import UserError
from ..atomic import read_json
from ..source import Source, reading
from ..volume import Volume
from .names import meaning_of
from .volumes import Values

VESSEL, SAC = 1, 2
NAMES = "dataset.json"


def read_vessel_map(source: Source) -> Volume:
    """As ``VESSEL`` and ``SAC``. A map with other values needs their names, in a data set's own file beside it."""
    with reading(source):
        stored = Values.of_file(source.path)
    if names := _names(source):
        sacs = [value for value, name in names.items() if meaning_of(name, {SAC: "aneurysm"}) == SAC]
    elif set(stored.values) <= {0, VESSEL, SAC}:
        sacs = [SAC]
    else:
        raise UserError(
            f"{source.path} holds values up to {max(stored.values)}, and nothing says which is an aneurysm. Use "
            f'{VESSEL} for vessels and {SAC} for sacs, or name the values under "labels" in a {NAMES} beside it.'
        )
    kinds = np.array([value and (SAC if value in sacs else VESSEL) for value in stored.values], np.uint8)
    return Volume(kinds[stored.layers[0]], stored.affine)


def _names(source: Source) -> dict[int, str]:
    """nnU-Net lists each name with its value, and the Decathlon each value with its name."""
    for path in (folder / NAMES for folder in source.path.absolute().parents[:2]):
        if path.is_file():
            try:
                pairs = [sorted(map(str, pair), key=str.isdigit) for pair in read_json(path)["labels"].items()]
                return {int(value): name for name, value in pairs}
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise UserError(f'{path} must give one value for each name under "labels".') from error
    return {}
