"""What a reading must show for the arm to go on."""

from collections import deque
from collections.abc import Sequence
from math import dist, hypot

import numpy as np

from epcc.arm.robot import Reading, Robot
from epcc.arm.rules import Rules, outside
from epcc.models.robot import Limit

_WINDOW_S = 0.05  # measured speeds are means over this long, or noise would stop the arm


class Watch:
    def __init__(self, rules: Rules, robot: Robot, max_force_n: float | None) -> None:
        self._robot, self._max_force_n, self._watched = robot, max_force_n, rules.watched
        commands = list(robot.commands)
        self._tracked = [(limit, [commands.index(name) for name in limit.values]) for limit in rules.moves.values()]
        self._tracked_implied = [limit for limit in rules.implied.values() if limit.tracking_error]
        self._half = max(1, round(_WINDOW_S * robot.rate_hz))
        self._past: dict[str, deque[tuple[float, list[float]]]] = {
            key: deque(maxlen=2 * self._half + 1) for key in rules.watched
        }

    def problem(self, reading: Reading, sent: Sequence[float], now: float) -> str:
        """Empty if there is none. Call it once a tick."""
        force = reading.force_n
        if self._max_force_n is not None and (force is None or not force <= self._max_force_n):
            return f"the force on the tool is {'unknown' if force is None else f'{force:.3g} N'}; see max_force_n"
        for limit, columns in self._tracked:
            if problem := _lagging(limit, reading, [sent[column] for column in columns]):
                return problem
        for limit in self._tracked_implied:
            implied = self._robot.implied(np.array([sent]))
            if problem := _lagging(limit, reading, [implied[name][0] for name in limit.values]):
                return problem
        for key, limit in self._watched.items():
            self._past[key].append((now - reading.age_s, [reading.values[name] for name in limit.values]))
            if problem := outside([limit], reading.values) or self._hasty(limit, self._past[key]):
                return problem
        return ""

    def _hasty(self, limit: Limit, past: deque[tuple[float, list[float]]]) -> str:
        if len(past) != past.maxlen:
            return ""
        (start, first), (middle, second), (end, third) = past[0], past[self._half], past[-1]
        if min(middle - start, end - middle) < _WINDOW_S / 2:  # readings are late, which has its own hold
            return ""
        before = [(new - old) / (middle - start) for old, new in zip(first, second, strict=False)]
        after = [(new - old) / (end - middle) for old, new in zip(second, third, strict=False)]
        if (speed := hypot(*after)) > limit.speed:
            return f"the speed of {', '.join(limit.values)} is {speed:.3g}, over its limit of {limit.speed:g}"
        if (change := 2 * dist(before, after) / (end - start)) > limit.acceleration:
            names = ", ".join(limit.values)
            return f"the acceleration of {names} is {change:.3g}, over its limit of {limit.acceleration:g}"
        return ""


def _lagging(limit: Limit, reading: Reading, sent: Sequence[float]) -> str:
    error = dist([reading.values[name] for name in limit.values], sent)
    if limit.tracking_error and error > limit.tracking_error:
        return f"the tracking error of {', '.join(limit.values)} is {error:.3g}, over {limit.tracking_error:g}"
    return ""
