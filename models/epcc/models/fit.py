"""Whether a recording fits a task."""

import math

import numpy as np

from epcc.data.episodes import DataError, Episodes
from epcc.data.resample import Signal
from epcc.models.task import ActionValue, ObservedValue, TaskSpec


def turn(value: ObservedValue) -> float:
    """A whole turn in the value's unit, or 0 if it does not wrap around."""
    return (360.0 if value.unit == "deg" else math.tau) if value.angle else 0.0


def signals(task: TaskSpec) -> dict[str, list[Signal]]:
    """How to resample the values under each vector key, and under "action"."""
    turns = {value.name: turn(value) for value in task.observed}

    def of_action(value: ActionValue) -> Signal:
        if value.relative:
            return Signal("velocity" if value.unit.endswith("/s") else "change")
        return Signal("switch") if value.gripper else Signal("target", turns.get(value.commands or "", 0.0))

    observed = {key: [Signal(turn=turn(value)) for value in values] for key, values in task.observations.items()}
    return observed | {"action": [of_action(value) for value in task.action]}


def check_sizes(episodes: Episodes, task: TaskSpec) -> None:
    columns = {key: episodes.observations[key] for key in task.observations}
    sizes = {key: len(values) for key, values in task.observations.items()} | {"action": len(task.action)}
    for key, column in (columns | {"action": episodes.actions}).items():
        if column.shape[1] != sizes[key]:
            raise DataError(
                f"{episodes.name} has {column.shape[1]} values under {key!r}; {task.name} has {sizes[key]}."
            )


def check_fit(episodes: Episodes, task: TaskSpec) -> None:
    check_sizes(episodes, task)
    for key, frames in episodes.frames.items():
        (height, width), camera = frames.stack.shape[1:3], task.cameras.get(key)
        if camera and abs(width / height * camera.height - camera.width) > 0.03 * camera.width:
            raise DataError(
                f"{episodes.name} has {width}×{height} frames under {key!r}, which {camera.width}×{camera.height} would"
                " distort. Give the camera a width and height in the same ratio."
            )
    if episodes.rate_hz not in (None, task.rate_hz):
        raise DataError(
            f"{episodes.name} was recorded at {episodes.rate_hz} Hz; {task.name} runs at {task.rate_hz:g} Hz."
        )
    for index, value in enumerate(task.action):
        # Stray commands past a bound are common. Many, or far ones, mean that the units or the columns differ.
        low, high = np.quantile(episodes.actions[:, index], [0.01, 0.99])
        slack = 0.1 * (value.high - value.low)
        if low < value.low - slack or high > value.high + slack:
            raise DataError(
                f"{episodes.name} has {value.name} from {low:g} to {high:g}; "
                f"{task.name} bounds it to {value.low:g}..{value.high:g} {value.unit}."
            )
