"""What a model was trained with: plain, validated data. Nothing in it is ever evaluated."""

import json
from dataclasses import MISSING, asdict, dataclass, field, fields
from typing import Any

from .errors import UserError
from .rules import BOOLEAN, RANGE, Rule, number, one_of, optional, several, whole
from .tasks import HEAD, LABELS

NETWORKS = ("MTMU", "CACUNet", "UNet", "SegResNet", "AttentionUnet", "DynUNet", "UNETR", "SwinUNETR")
ARCHITECTURE = ("network_name", "width", "network_args")  # the weights fit no other values of these
INFERENCE = ("strategy", "overlap", "cleanup", "min_confidence")  # these may change after training

FRACTION = number(0, 1)
SIZE = several(3, whole(8, 1024))
SWITCHES = Rule("a dictionary of plain values", lambda x: isinstance(x, dict) and all(map(_is_plain, x.values())))


def _is_plain(value: Any) -> bool:
    return type(value) in (bool, int, float, str)


def _setting(rule: Rule, default: Any = MISSING) -> Any:
    return field(default=default, metadata={"rule": rule})


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The bundles' ``train.json`` hold the values; the defaults here only switch a part off. See docs/training.md."""

    bundle: str = _setting(one_of(*LABELS))
    network_name: str = _setting(one_of(*NETWORKS))
    width: int = _setting(whole(2, 64))
    network_args: dict[str, Any] = field(metadata={"rule": SWITCHES})

    spacing: tuple[float, ...] | None = _setting(optional(several(3, number(0.2, 10))))
    window: tuple[float, ...] = _setting(RANGE)
    crop: bool = _setting(BOOLEAN)
    patch_size: tuple[int, ...] = _setting(SIZE)
    box_size: tuple[int, ...] | None = _setting(optional(several(2, whole(8, 1024))), None)

    strategy: str = _setting(one_of("fast", "exhaustive", "voting"))
    overlap: float = _setting(number(0, 0.95))
    cleanup: str = _setting(one_of("none", "tree", "largest"), "none")
    min_confidence: float = _setting(FRACTION, 0)

    split_ratios: tuple[float, ...] = _setting(several(3, number(0)))
    patches_per_scan: int = _setting(whole(1))
    foreground_fraction: float = _setting(FRACTION)
    distractor_fraction: float = _setting(FRACTION)
    rotation_degrees: float = _setting(number(0, 180), 0)
    intensity_scale: float = _setting(number(0, 0.9), 0)
    mirror: bool = _setting(BOOLEAN, False)

    epochs: int = _setting(whole(1))
    batch_size: int = _setting(whole(1))
    optimizer: str = _setting(one_of("adam", "muon"), "adam")
    learning_rate: float = _setting(number(0))
    betas: tuple[float, ...] = _setting(several(2, number(0, 0.99999)), (0.9, 0.999))
    weight_decay: float = _setting(number(0), 0)
    lr_decay: float = _setting(FRACTION, 1)
    decay_epochs: int = _setting(whole(1), 1)

    class_weights: tuple[float, ...] = _setting(several(None, number(0)), (1,))
    batch_dice: bool = _setting(BOOLEAN)
    patch_dice_weight: float = _setting(number(0), 0)
    cross_entropy_weight: float = _setting(number(0))
    coarse_weight: float = _setting(number(0), 0)
    coarse_decay: float = _setting(FRACTION, 1)
    chamfer_weight: float = _setting(FRACTION, 0)
    chamfer_after: float = _setting(FRACTION, 1)
    chamfer_saturation_mm: float | None = _setting(optional(number(0.1)), None)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            setting.metadata["rule"].check(setting.name, value)
            if isinstance(value, list):
                object.__setattr__(self, setting.name, tuple(value))
        if len(self.class_weights) != len(self.labels) or not any(self.class_weights):
            raise UserError(f"class_weights needs a weight for each of {', '.join(self.labels.values())}, not all 0.")
        if self.foreground_fraction + self.distractor_fraction > 1 + 1e-9:
            raise UserError("foreground_fraction and distractor_fraction must not add up to more than 1.")
        if self.chamfer_weight and self.bundle != HEAD:
            raise UserError(f"chamfer_weight must be 0, as the geometry constraint is for {HEAD} alone.")
        if not self.split_ratios[0]:
            raise UserError("split_ratios must leave a share for training: its first value is 0.")

    @property
    def labels(self) -> dict[int, str]:
        return LABELS[self.bundle]

    def as_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(asdict(self)))

    @classmethod
    def from_json(cls, content: Any) -> "Recipe":
        try:
            return cls(**content)
        except TypeError as error:
            raise UserError(f"it has missing or unknown settings ({str(error).partition('() ')[2]}).") from error
