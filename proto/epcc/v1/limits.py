"""What actions may be. The server's last check and the client's guard are this one rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import Floats
from epcc.v1.errors import invalid, mismatch


@dataclass(frozen=True)
class Envelope:
    """Each array has an entry for each action value."""

    values: Sequence[pb.ActionValue]
    absolute: NDArray[np.bool_]
    low: Floats
    high: Floats
    max_motion: Floats

    @classmethod
    def of(cls, task: pb.Task, *limits: pb.Limits) -> Self:
        """The tightest of the task's bounds and all the limits."""
        size = len(task.action)
        low, high = np.array([[value.low, value.high] for value in task.action]).T
        max_motion = high - low
        for limit in limits:
            low = np.maximum(low, _entries(limit, "low", size, -np.inf))
            high = np.minimum(high, _entries(limit, "high", size, np.inf))
            max_motion = np.minimum(max_motion, _entries(limit, "max_motion", size, np.inf))
        for index, value in enumerate(task.action):
            if low[index] > high[index] or (value.relative and not low[index] <= 0 <= high[index]):
                need = "hold 0" if value.relative else f"overlap the task's {value.low:g}..{value.high:g}"
                raise invalid(f"The limits on {value.name} leave no way to hold still; low..high must {need}.")
            if max_motion[index] < 0:
                raise invalid(f"limits.max_motion of {value.name} is {max_motion[index]:g}; expected 0 or more.")
        absolute = np.array([not value.relative for value in task.action])
        low32 = -_round_down(-low)
        return cls(task.action, absolute, low32, np.maximum(low32, _round_down(high)), _round_down(max_motion))

    def message(self) -> pb.Limits:
        return pb.Limits(low=self.low.tolist(), high=self.high.tolist(), max_motion=self.max_motion.tolist())

    def hold(self, previous: Floats) -> Floats:
        return previous * self.absolute

    def check_start(self, previous: Floats) -> None:
        """From more than a step outside the bounds, no action could keep both to them and to the largest motion."""
        hold = self.hold(previous)
        for index in np.flatnonzero((hold < self.low - self.max_motion) | (hold > self.high + self.max_motion)):
            value = self.values[int(index)]
            raise mismatch(
                f"{value.name} starts at {hold[index]:g} {value.unit}, more than a step outside its limits "
                f"{self.low[index]:g}..{self.high[index]:g}. Move the robot inside them first."
            )

    def follow(self, previous: Floats, wanted: Floats | None) -> Floats:
        """The allowed action after `previous` that is nearest to `wanted`; with None, to holding still."""
        hold = self.hold(previous)
        near = (
            hold if wanted is None else np.minimum(np.maximum(wanted, hold - self.max_motion), hold + self.max_motion)
        )
        return np.minimum(np.maximum(near, self.low), self.high)


def _entries(limits: pb.Limits, field: str, size: int, default: float) -> NDArray[np.float64]:
    values = np.array(getattr(limits, field) or [default] * size)
    if len(values) != size or np.isnan(values).any():
        raise invalid(f"limits.{field} needs {size} numbers, one for each action value, and no NaN.")
    return values


def _round_down(values: NDArray[np.float64]) -> Floats:
    """Rounding to the nearest float32 could loosen a limit."""
    nearest = values.astype(np.float32)
    return np.where(nearest > values, np.nextafter(nearest, np.float32(-np.inf)), nearest)
