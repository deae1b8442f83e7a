"""Refusing a task or demonstrations whose numbers mean something else than the arm's do."""

import numpy as np

from epcc.arm.robot import Vector
from epcc.arm.wiring import Actions
from epcc.models.task import TaskSpec

_HALF_TURN = {"rad": np.pi, "deg": 180.0}
_FEWEST_INSIDE = 0.1  # of the demonstrations' steps: a careful user may start with narrow limits
_SLACK = 0.1  # of a limit's range
_CAUSES = "Check the unit, whole turns, and the sign of a rotation vector (the driver's rotation_near)."


def check_home(task: TaskSpec, actions: Actions, home: Vector) -> None:
    """`home` has a place for each action, or NaN. No plan could start from more than a step outside the bounds."""
    for value, place, step in zip(task.action, home, actions.limits.max_motion, strict=True):
        if not value.relative and (place < value.low - step or place > value.high + step):
            raise ValueError(
                f"robot.home puts {value.name} at {place:.4g} {value.unit}, outside the task's "
                f"{value.low:g}..{value.high:g}. {_CAUSES} Otherwise move home, or widen those bounds."
            )


def check_places(task: TaskSpec, actions: Actions, shown: Vector, start: Vector) -> None:
    """`shown` (steps, A) are the demonstrations' places, which play will head for from `start`."""
    for value, places, here, low, high in zip(task.action, shown.T, start, *actions.bounds, strict=True):
        problem = f"The demonstrations take {value.name} over {places.min():.4g}..{places.max():.4g} {value.unit}"
        if np.mean(np.abs(places - places.clip(low, high)) <= _SLACK * (high - low)) < _FEWEST_INSIDE:
            raise ValueError(f"{problem}, mostly outside the arm's limits {low:.4g}..{high:.4g}. {_CAUSES}")
        if np.diff(np.sort([*places, here])).max() > _HALF_TURN.get(value.unit, np.inf):
            raise ValueError(
                f"{problem}, and the arm starts at {here:.4g}. Play would swing it across a gap of over half a turn "
                f"in those values. {_CAUSES} Angles that wrap around must be unwrapped in the recording."
            )
