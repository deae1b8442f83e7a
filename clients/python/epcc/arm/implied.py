"""Limits on values that follow from the commands, such as the tool's place from the joints. Time is in ticks.

A linear model proposes a step. It is taken only if the exact values, tick by tick until rest, keep to the limits.
"""

from collections.abc import Sequence
from math import ceil, sqrt

import numpy as np

from epcc.arm.axes import LAG_S, stoppable_step
from epcc.arm.robot import Robot, Vector
from epcc.models.robot import Limit

_NUDGE = 1e-6
_MARGIN = 0.002  # of a range: room to slide along a bound that curves
_AIM = 0.98  # of a speed or an acceleration, as the linear model is not exact
_BRAKING = 0.6  # of an acceleration; the rest is left for the curve of the path
_APPROACH = 0.5  # likewise, on the way to a target or a bound


class Implied:
    def __init__(self, limits: Sequence[Limit], robot: Robot, columns: Sequence[int]) -> None:
        """`columns` are the commands that it may steer."""
        self._robot, self._names = robot, [name for limit in limits for name in limit.values]
        self._low = np.concatenate([limit.low for limit in limits])
        self._high = np.concatenate([limit.high for limit in limits])
        self._members = np.array([[name in limit.values for limit in limits] for name in self._names], float)
        self._speed = np.array([limit.speed for limit in limits]) / robot.rate_hz
        self._acceleration = np.array([limit.acceleration for limit in limits]) / robot.rate_hz**2
        margin = _MARGIN * (self._high - self._low)
        braking = _APPROACH * self._members @ self._acceleration
        self._walls = np.column_stack([self._low + margin, self._high - margin, braking]).tolist()
        self._closing = 1 / (LAG_S * robot.rate_hz + 1)  # the share of a gap that a tick may close
        count = len(robot.commands)
        self._nudges = np.vstack([np.zeros((3, count)), _NUDGE * np.diag(np.isin(np.arange(count), columns))])
        self._ticks = np.array([-1, 0, *[1] * (count + 1)], float)[:, None]

    def values(self, targets: Vector) -> Vector:
        """(n, commands) → (n, limited values)."""
        implied = self._robot.implied(targets)
        return np.array([implied[name] for name in self._names]).T

    def ticks_along(self, path: Vector) -> float:
        """For evenly spaced targets (n, commands), passed at an even pace within the speed limits."""
        return float((self._lengths(np.diff(self.values(path), axis=0)) / self._speed).max()) * (len(path) - 1)

    def linearise(self, place: Vector, step: Vector) -> None:
        """About where coasting would lead. The methods below then speak of this tick."""
        self._place, self._step = place, step
        values = self.values(place + self._ticks * step + self._nudges)
        self._past = values[:2]
        self._jacobian = (values[3:] - values[2]) / _NUDGE  # (commands, values)
        self._curving = self._lengths(values[0] - 2 * values[1] + values[2])

    def steer(self, wish: Vector, distance: float) -> Vector:
        """Slide along bounds, keep to the speeds, and be able to stop within `distance` of the commands."""
        for slope, value, (low, high, braking) in zip(self._jacobian.T, self._past[1], self._walls, strict=True):
            move = wish @ slope
            allowed = min(max(move, -self._approach(value - low, braking)), self._approach(high - value, braking))
            if allowed != move and (steepness := slope @ slope) > _NUDGE**2:
                wish = wish + slope * (allowed - move) / steepness
        share, size = 1.0, sqrt(wish @ wish)
        moves = self._lengths(wish @ self._jacobian).tolist()
        for move, speed, acceleration in zip(moves, self._speed, self._acceleration, strict=True):
            if move > 0 and size > 0:
                stoppable = stoppable_step(distance * move / size, _APPROACH * acceleration)
                share = min(share, min(_AIM * speed, stoppable) / move)
        return share * wish

    def soften(self, step: Vector) -> Vector:
        """As much of the change of step as the accelerations allow."""
        change = step - self._step
        room = (_AIM * self._acceleration - self._curving) / (self._lengths(change @ self._jacobian) + 1e-30)
        return self._step + min(1.0, max(0.0, float(room.min()))) * change

    def ticks_to_stop(self, step: Vector) -> float:
        return float((self._lengths(step @ self._jacobian) / self._acceleration).max()) / _BRAKING

    def can_stop(self, step: Vector, ticks: float) -> bool:
        reach = np.maximum(0, 1 - np.arange(ceil(ticks) + 1) / ticks).cumsum()
        path = np.concatenate([self._past, self.values(self._place + reach[:, None] * step)])
        moves = path[2:] - path[1:-1]
        return bool(
            (((path[2:] >= self._low) | (moves >= 0)) & ((path[2:] <= self._high) | (moves <= 0))).all()
            and (self._lengths(moves) <= self._speed).all()
            and (self._lengths(moves - (path[1:-1] - path[:-2])) <= self._acceleration).all()
        )

    def _approach(self, gap: float, braking: float) -> float:
        """The largest move towards a wall; inside its margin, a move away."""
        return min(self._closing * gap, stoppable_step(max(gap, 0.0), braking))

    def _lengths(self, vectors: Vector) -> Vector:
        """(..., values) → (..., limits)."""
        lengths: Vector = np.sqrt(vectors**2 @ self._members)
        return lengths
