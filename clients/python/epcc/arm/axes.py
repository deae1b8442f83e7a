"""The commands under one limit, tick by tick. Plain floats, because NumPy is slow on three numbers.

Time is in ticks here: a step is a velocity, and a change of step is an acceleration.
"""

from collections.abc import Sequence
from math import dist, hypot, sqrt

from epcc.models.robot import Limit

LAG_S = 0.04  # behind a steady ramp
_BRAKING = 0.9  # the share of the acceleration that an approach counts on, so that it has some to steer with
_INSIDE = 1e-9  # of a range: targets keep this far from the bounds, so that rounding cannot block a move along one


def stoppable_step(distance: float, braking: float) -> float:
    """The largest s with s + (s − braking) + (s − 2 braking) + … ≤ distance."""
    ticks = int((sqrt(1 + 8 * distance / braking) - 1) / 2)
    return distance / (ticks + 1) + braking * ticks / 2


class Axes:
    """Invariant: slowing evenly to rest over `ticks_to_rest`, in a straight line, keeps to the limit."""

    def __init__(self, limit: Limit, commands: Sequence[str], rate_hz: float, start: Sequence[float]) -> None:
        self.columns = [commands.index(name) for name in limit.values]
        self.place = [start[column] for column in self.columns]
        self.step = [0.0] * len(self.columns)
        self.ticks_to_rest = 0.0
        self.speed, self.acceleration = limit.speed / rate_hz, limit.acceleration / rate_hz**2
        self._bounds = list(zip(limit.low, limit.high, strict=True))
        self._aims = [
            (column, low + _INSIDE * (high - low), high - _INSIDE * (high - low))
            for column, (low, high) in zip(self.columns, self._bounds, strict=True)
        ]
        pole = LAG_S / (LAG_S + 2 / rate_hz)  # double, so critically damped
        self._inertia, self._pull = pole**2, (1 - pole) ** 2

    def error(self, targets: Sequence[float]) -> list[float]:
        """To the nearest allowed target. From outside a bound, staying put is allowed too."""
        errors = []
        for (column, low, high), place in zip(self._aims, self.place, strict=False):
            target = targets[column]
            if target < low:
                target = max(target, min(low, place))
            elif target > high:
                target = min(target, max(high, place))
            errors.append(target - place)
        return errors

    def wish(self, error: Sequence[float]) -> list[float]:
        """The linear filter's step, cut to one from which it can stop without passing the target."""
        wish = [self._inertia * step + self._pull * gap for step, gap in zip(self.step, error, strict=False)]
        return _cut(wish, stoppable_step(hypot(*error), _BRAKING * self.acceleration))

    def nearest(self, wish: list[float]) -> list[float]:
        """The step nearest to `wish` within the speed and the acceleration."""
        wish = _cut(wish, self.speed)
        change = dist(wish, self.step)
        if change <= self.acceleration:
            return wish
        share = self.acceleration / change
        return [step + share * (wanted - step) for step, wanted in zip(self.step, wish, strict=False)]

    def ticks_to_stop(self, step: Sequence[float]) -> float:
        return max(1.0, hypot(*step) / self.acceleration)

    def can_stop(self, step: Sequence[float], ticks: float) -> bool:
        """Whether it rests inside the bounds, or no further out, after this step and `ticks` of slowing. NaN cannot."""
        whole = int(ticks)
        reach = (whole + 1) * (1 - whole / (2 * ticks))  # the sum of 1 − k / ticks
        for (low, high), place, move in zip(self._bounds, self.place, step, strict=False):
            rest = place + reach * move
            if not ((rest >= low or move >= 0) and (rest <= high or move <= 0)):
                return False
        return True

    def take(self, step: list[float], ticks_to_rest: float) -> None:
        self.step, self.ticks_to_rest = step, ticks_to_rest
        self.place = [place + move for place, move in zip(self.place, step, strict=False)]

    def brake(self) -> None:
        if self.ticks_to_rest <= 1:
            self.freeze()
        else:
            self.take([move * (1 - 1 / self.ticks_to_rest) for move in self.step], self.ticks_to_rest - 1)

    def freeze(self) -> None:
        self.step, self.ticks_to_rest = [0.0] * len(self.step), 0.0


def _cut(vector: list[float], length: float) -> list[float]:
    size = hypot(*vector)
    return vector if size <= length else [value * length / size for value in vector]
