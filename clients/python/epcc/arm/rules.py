"""Sorting the user's limits by how each can be kept, and refusing limits that leave something open."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from epcc.arm.robot import Reading, Robot
from epcc.models.robot import Limit, RobotSettings

_WORKSPACE = ("tool_x", "tool_y", "tool_z")
_START_SLACK = 0.02  # of a range: an arm that stopped at a bound may be measured just beyond it


@dataclass(frozen=True)
class Rules:
    """Each kind of limit goes by the name that the user gave it."""

    moves: Mapping[str, Limit]  # on commands
    grips: Mapping[str, Limit]  # on commands that squeeze
    implied: Mapping[str, Limit]  # on what follows from the commands
    watched: Mapping[str, Limit]  # on what can only be measured

    @classmethod
    def of(cls, settings: RobotSettings, robot: Robot, reading: Reading) -> Self:
        _check_driver(settings, robot, reading)
        implied = robot.implied(np.array([[reading.values[name] for name in robot.commands]]))
        kinds = dict.fromkeys(robot.units, "watched") | dict.fromkeys(implied, "implied")
        kinds |= {name: "grips" if name in robot.grips else "moves" for name in robot.commands}
        limits: dict[str, dict[str, Limit]] = {"moves": {}, "grips": {}, "implied": {}, "watched": {}}
        for key, limit in settings.limits.items():
            limits[_kind(key, limit, kinds)][key] = limit
        _check_cover(settings, robot, reading, kinds)
        return cls(**limits)

    @property
    def commanded(self) -> dict[str, Limit]:
        return {**self.moves, **self.grips}


def outside(limits: Iterable[Limit], values: Mapping[str, float], slack: float = 0.0) -> str:
    """Describes the first value that is beyond its bounds by more than `slack` of their range, if there is one."""
    for limit in limits:
        for name, low, high in zip(limit.values, limit.low, limit.high, strict=True):
            if name in values and not low - slack * (high - low) <= values[name] <= high + slack * (high - low):
                return f"{name} is {values[name]:.4g}, outside its limits {low:g}..{high:g}"
    return ""


def check_start(rules: Rules, robot: Robot, reading: Reading, targets: list[float]) -> None:
    values = dict(zip(robot.commands, targets, strict=True))
    values = {name: float(value[0]) for name, value in robot.implied(np.array([targets])).items()} | values
    kept = [*rules.commanded.values(), *rules.implied.values()]
    if problem := outside(kept, values, _START_SLACK) or outside(rules.watched.values(), reading.values):
        raise ValueError(f"{problem}. Move the arm inside them by hand or with its own controls first.")


def _check_driver(settings: RobotSettings, robot: Robot, reading: Reading) -> None:
    if unset := [name for name in ("rate_hz", "units", "commands") if not getattr(robot, name, None)]:
        raise ValueError(f"The driver {settings.driver} must set {unset[0]}. See docs/drivers.md.")
    for name in (*robot.commands, *robot.units):
        if name not in robot.units or name not in reading.values:
            raise ValueError(f"The driver {settings.driver} must give {name!r} in both its units and its readings.")
    if settings.watchdog_s < 2 / robot.rate_hz:
        raise ValueError(f"robot.watchdog_s must be at least two of the driver's periods: {2 / robot.rate_hz:.3g} s.")


def _kind(key: str, limit: Limit, kinds: Mapping[str, str]) -> str:
    where = f"robot.limits.{key}"
    if unknown := [name for name in limit.values if name not in kinds]:
        raise ValueError(f"{where}: the robot has no {unknown[0]!r}. It has: {', '.join(kinds)}.")
    first, kind = limit.values[0], kinds[limit.values[0]]
    if others := [name for name in limit.values if kinds[name] != kind]:
        raise ValueError(
            f"{where}: {first} and {others[0]} need separate limits. Grips, other commands, values that follow "
            "from the commands, and values that are only measured cannot share one."
        )
    if kind == "moves" and limit.tracking_error is None:
        raise ValueError(f"{where} needs a tracking_error: how far the arm may fall behind its commands.")
    if kind in ("grips", "watched") and limit.tracking_error is not None:
        raise ValueError(f"{where} takes no tracking_error: {first} is a grip, or is not commanded.")
    return kind


def _check_cover(settings: RobotSettings, robot: Robot, reading: Reading, kinds: Mapping[str, str]) -> None:
    covered = Counter(name for limit in settings.limits.values() for name in limit.values)
    if twice := [name for name, count in covered.items() if count > 1]:
        raise ValueError(f"robot.limits names {twice[0]} more than once.")
    needed = [
        name
        for name, kind in kinds.items()
        if name in robot.commands
        or (name in _WORKSPACE and kind == "implied")
        or (name.startswith("joint_") and name.removeprefix("joint_").isdigit())
    ]
    if missing := [name for name in needed if name not in covered]:
        listed = (f"{name} (now {reading.values[name]:.4g})" if name in reading.values else name for name in missing)
        raise ValueError(f"The arm will not move until you write [robot.limits] for: {', '.join(listed)}.")
    if reading.force_n is not None and settings.max_force_n is None:
        raise ValueError("The arm will not move until you write max_force_n under [robot].")
    if reading.force_n is None and settings.max_force_n is not None:
        raise ValueError("This arm does not measure force, so robot.max_force_n cannot be kept. Leave it out.")
    if unknown := [name for name in settings.home if name not in robot.commands]:
        raise ValueError(f"robot.home: {unknown[0]!r} is not one of the commands: {', '.join(robot.commands)}.")
    if problem := outside(settings.limits.values(), settings.home):
        raise ValueError(f"robot.home: {problem}.")
