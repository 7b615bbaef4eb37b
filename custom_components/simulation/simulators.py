"""What can be simulated for each task. Every function gives a scan in Hounsfield units, and its label."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import Fault, UserError
from ..io.volume import Volume
from ..tasks import AortaTask, HeadTask, Task
from .abdomen import simulate_abdomen
from .grown import grow_case
from .head.scene import simulate_head
from .head.vessel_maps import render_vessels
from .scanner import protocol_named

Draw = Callable[..., tuple[Volume, Volume]]


class Simulator(NamedTuple):
    draw: Draw
    render: Draw | None = None  # from a label map of real vessels
    grow: Draw | None = None  # lesions in a real scan's healthy vessel, which a mask outlines


SIMULATORS = {
    HeadTask: Simulator(simulate_head, render=render_vessels),
    AortaTask: Simulator(simulate_abdomen, grow=grow_case),
}


def simulate_case(
    task: Task,
    seed: int | Sequence[int],
    *,
    protocol: str = "routine",
    background: Volume | None = None,
    mask: Volume | None = None,
    vessels: Volume | None = None,
) -> tuple[Volume, Volume]:
    """Into a healthy ``background`` it draws vessels, renders real ``vessels``, or grows lesions in its ``mask``."""
    simulator = next((one for kind, one in SIMULATORS.items() if isinstance(task, kind)), None)
    if simulator is None:
        raise UserError(f"There is no simulator for {task.name}.", Fault.SETTING)
    if mask:
        if simulator.grow:
            return simulator.grow(background, mask, seed)
        raise UserError(f"--masks is not for {task.name}, whose lesions are drawn with their vessels.", Fault.SETTING)
    if vessels:
        if simulator.render:
            return simulator.render(np.random.default_rng(seed), protocol_named(protocol), vessels, background)
        raise UserError(f"--vessels is not for {task.name}: its maps are of a head's arteries.", Fault.SETTING)
    return simulator.draw(np.random.default_rng(seed), protocol_named(protocol), background)
