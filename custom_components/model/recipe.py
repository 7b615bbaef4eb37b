"""What a model was trained with: plain, validated data."""

import json
import math
import re
from dataclasses import MISSING, asdict, dataclass, field, fields
from typing import Any

from ..errors import Fault, UserError
from ..networks.catalogue import switches
from ..rules import BOOLEAN, PLAIN_VALUES, RANGE, Rule, number, one_of, optional, several, whole

ARCHITECTURE = ("network_name", "width", "network_args")  # the weights fit no other values of these
INFERENCE = ("strategy", "overlap", "cleanup", "min_confidence")  # these may change after training
LEAST_FINAL_RATE = 0.01  # of the first; later epochs would teach next to nothing

FRACTION = number(0, 1)
NAME = Rule("a name of letters, digits, _ and -", lambda x: isinstance(x, str) and bool(re.fullmatch(r"\w[\w-]*", x)))
CLASS = Rule("the name of a class", lambda x: isinstance(x, str) and all(map(str.isidentifier, x.split("."))))


def lasting_decay_epochs(decay_epochs: int, lr_decay: float, epochs: int) -> int:
    """At least ``decay_epochs``, and enough that the last epoch keeps ``LEAST_FINAL_RATE``.

    >>> lasting_decay_epochs(3, 0.5, 10), lasting_decay_epochs(3, 0.5, 70)
    (3, 10)
    """
    if not 0 < lr_decay < 1:
        return decay_epochs
    decays = math.floor(math.log(LEAST_FINAL_RATE) / math.log(lr_decay))
    return max(decay_epochs, math.ceil(epochs / (decays + 1)))


def _setting(rule: Rule, default: Any = MISSING) -> Any:
    return field(default=default, metadata={"rule": rule})


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The bundles' ``train.json`` hold the values; the defaults here only switch a part off. See docs/training.md.

    ``parts`` names the classes of each part of the config that an overlay or a flag changed.
    """

    bundle: str = _setting(NAME)
    labels: tuple[str, ...] = _setting(several(None, NAME))
    network_name: str = _setting(CLASS)
    width: int | None = _setting(optional(whole(2, 64)), None)
    network_args: dict[str, Any] = field(default_factory=dict, metadata={"rule": PLAIN_VALUES})

    spacing: tuple[float, ...] | None = _setting(optional(several(3, number(0.2, 10))))
    window: tuple[float, ...] = _setting(RANGE)
    crop: bool = _setting(BOOLEAN, False)
    patch_size: tuple[int, ...] = _setting(several(3, whole(8, 1024)))
    box_size: tuple[int, ...] | None = _setting(optional(several(2, whole(8, 1024))), None)

    strategy: str = _setting(one_of("fast", "screened", "exhaustive", "voting"), "exhaustive")
    overlap: float = _setting(number(0, 0.95))
    cleanup: str = _setting(one_of("none", "tree", "largest"), "none")
    min_confidence: float = _setting(FRACTION, 0)

    split_ratios: tuple[float, ...] = _setting(several(3, number(0)))
    patches_per_scan: int = _setting(whole(1))
    foreground_fraction: float = _setting(FRACTION, 0)
    distractor_fraction: float = _setting(FRACTION, 0)
    rotation_degrees: float = _setting(number(0, 180), 0)
    intensity_scale: float = _setting(number(0, 0.9), 0)
    mirror: bool = _setting(BOOLEAN, False)

    epochs: int = _setting(whole(1))
    batch_size: int = _setting(whole(1))
    optimizer_name: str = _setting(one_of("adam", "muon"), "adam")
    learning_rate: float | None = _setting(optional(number(0)), None)
    betas: tuple[float, ...] = _setting(several(2, number(0, 0.99999)), (0.9, 0.999))
    weight_decay: float = _setting(number(0), 0)
    lr_decay: float = _setting(FRACTION, 1)
    decay_epochs: int = _setting(whole(1), 1)
    fixed_norms: bool = _setting(BOOLEAN, False)

    class_weights: tuple[float, ...] = _setting(several(None, number(0)), ())
    batch_dice: bool = _setting(BOOLEAN, False)
    patch_dice_weight: float = _setting(number(0), 0)
    cross_entropy_weight: float = _setting(number(0), 0)
    coarse_weight: float = _setting(number(0), 0)
    coarse_decay: float = _setting(FRACTION, 1)
    chamfer_weight: float = _setting(FRACTION, 0)
    chamfer_after: float = _setting(FRACTION, 1)
    chamfer_saturation_mm: float | None = _setting(optional(number(0.1)), None)

    parts: dict[str, Any] = field(default_factory=dict, metadata={"rule": PLAIN_VALUES})

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            setting.metadata["rule"].check(setting.name, value)
            if isinstance(value, list):
                object.__setattr__(self, setting.name, tuple(value))
        object.__setattr__(self, "class_weights", self.class_weights or (1,) * len(self.labels))
        if len(self.class_weights) != len(self.labels) or not any(self.class_weights):
            problem = f"class_weights needs a weight for each of {', '.join(self.labels)}, not all 0."
        elif self.foreground_fraction + self.distractor_fraction > 1 + 1e-9:
            problem = "foreground_fraction and distractor_fraction must not add up to more than 1."
        elif not self.split_ratios[0]:
            problem = "split_ratios must leave a share for training: its first value is 0."
        else:
            return
        raise UserError(problem, Fault.SETTING)

    def differences(self, other: "Recipe") -> list[str]:
        """The settings that differ, once both last equally long."""
        ours, theirs, epochs = self.as_json(), other.as_json(), max(self.epochs, other.epochs)
        for settings in (ours, theirs):
            settings["decay_epochs"] = lasting_decay_epochs(settings["decay_epochs"], settings["lr_decay"], epochs)
            # A recipe need not state the switches that are at their defaults.
            settings["network_args"] = switches(settings["network_name"]) | settings["network_args"]
        return [name for name in ours if name != "epochs" and ours[name] != theirs[name]]

    def as_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(asdict(self)))

    @classmethod
    def from_json(cls, content: Any) -> "Recipe":
        try:
            return cls(**content)
        except TypeError as error:
            problem = str(error).partition("() ")[2]
            raise UserError(f"The recipe has missing or unknown settings ({problem}).", Fault.SETTING) from error


SETTINGS = {setting.name: setting for setting in fields(Recipe) if setting.name not in ("bundle", "labels", "parts")}
