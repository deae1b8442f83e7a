"""The one way from wanted targets to commands. Whatever goes in, what comes out keeps to the user's limits."""

from collections.abc import Iterable, Sequence
from itertools import chain
from math import dist, hypot, isfinite

import numpy as np

from epcc.arm.axes import Axes
from epcc.arm.implied import Implied
from epcc.arm.robot import Robot, Vector
from epcc.arm.rules import Rules

_PATH_POINTS = 33


class Limiter:
    """A step is taken only if a stop within the limits can follow it. Otherwise the last such stop goes on."""

    def __init__(self, rules: Rules, robot: Robot, start: Sequence[float]) -> None:
        self.place = list(start)  # the newest commands
        self._rate_hz, commands = robot.rate_hz, list(robot.commands)
        self._moves = [Axes(limit, commands, robot.rate_hz, start) for limit in rules.moves.values()]
        self._grips = [Axes(limit, commands, robot.rate_hz, start) for limit in rules.grips.values()]
        self._all = self._moves + self._grips
        self._columns = [column for axes in self._moves for column in axes.columns]
        self._implied = Implied(list(rules.implied.values()), robot, self._columns) if rules.implied else None

    @property
    def at_rest(self) -> bool:
        return not any(axes.ticks_to_rest for axes in self._all)

    def seconds_between(self, start: Sequence[float], end: Sequence[float]) -> float:
        """In a straight line, at the speed limits."""
        ticks = [
            dist([start[column] for column in axes.columns], [end[column] for column in axes.columns]) / axes.speed
            for axes in self._all
        ]
        if self._implied:
            ticks.append(self._implied.ticks_along(np.linspace(start, end, _PATH_POINTS)))
        return max(ticks) / self._rate_hz

    def follow(self, targets: Sequence[float]) -> None:
        """One tick towards `targets`."""
        if not isfinite(sum(targets)):
            raise ValueError(f"Targets must be finite, not {list(targets)}.")
        if self._implied:
            self._follow_together(self._implied, targets)
        for axes in self._grips if self._implied else self._all:
            step = axes.nearest(axes.wish(axes.error(targets)))
            ticks = axes.ticks_to_stop(step)
            if axes.can_stop(step, ticks):
                axes.take(step, ticks)
            else:
                axes.brake()
        self._publish()

    def brake(self) -> None:
        """One tick towards rest. Grips stop at once, since one that slowed down could go on opening."""
        for axes in self._moves:
            axes.brake()
        for axes in self._grips:
            axes.freeze()
        self._publish()

    def _follow_together(self, implied: Implied, targets: Sequence[float]) -> None:
        moves = self._moves
        errors = [axes.error(targets) for axes in moves]
        implied.linearise(np.array(self.place), self._join(axes.step for axes in moves))
        wish = implied.steer(self._join(map(Axes.wish, moves, errors)), hypot(*chain(*errors)))
        step = implied.soften(self._join(map(Axes.nearest, moves, self._split(wish))))
        steps = self._split(step)
        ticks = max(*map(Axes.ticks_to_stop, moves, steps), implied.ticks_to_stop(step))
        safe = all(axes.can_stop(part, ticks) for axes, part in zip(moves, steps, strict=True))
        safe = safe and implied.can_stop(step, ticks)
        for axes, part in zip(moves, steps, strict=True):
            if safe:
                axes.take(part, ticks)
            else:
                axes.brake()

    def _join(self, parts: Iterable[Sequence[float]]) -> Vector:
        whole = np.zeros(len(self.place))
        whole[self._columns] = list(chain(*parts))
        return whole

    def _split(self, whole: Vector) -> list[list[float]]:
        return [whole[axes.columns].tolist() for axes in self._moves]

    def _publish(self) -> None:
        place = self.place.copy()  # other threads read it
        for axes in self._all:
            for column, value in zip(axes.columns, axes.place, strict=False):
                place[column] = value
        self.place = place
