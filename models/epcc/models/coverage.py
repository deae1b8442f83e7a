"""Whether play is fast enough and goes where the demonstrations go. It uses vector keys alone, and no torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from epcc.data.episodes import Episodes, Floats
from epcc.models.fit import turn
from epcc.models.task import ObservedValue, TaskSpec

BEST_PACE = (2.6, 3.5)  # in the paper
ENOUGH = 0.9  # share of the demonstrations' steps to be covered

_PROBES, _PLAY_STEPS = 1000, 30_000  # the most steps that are compared
_CELLS = 100  # "near" divides the space that the demonstrations fill into about this many parts
_SLACK = 0.15  # of a unit's spread, by which a demonstration may lie outside the range of play


@dataclass(frozen=True)
class Coverage:
    """Shares are of the demonstrations' steps. What is about objects is None if no vector shows one moving."""

    pace: float  # the robot's mean speed in play, as a multiple of the demonstrations'
    covered: float  # both of the next two hold
    robot: float  # play took the robot near there
    objects: float | None  # play moved the objects near there
    moving_steps: int | None  # of play, in which an object moves
    in_range: dict[str, float]  # by value: it lies within the range of play


def compare(task: TaskSpec, demonstrations: Episodes, play: Episodes) -> Coverage:
    """Both are at the task's rate. Raises ValueError if the demonstrations never move the robot."""
    pace = _pace(task, demonstrations, play)
    probes = _spread_out(np.arange(len(demonstrations.actions)), _PROBES)
    robot = _Space(task, "robot", demonstrations, play)
    near_robot, in_range = robot.reached(probes, np.arange(len(play.actions)))
    objects = _Space(task, "object", demonstrations, play)
    moving = objects.moving()
    if moving is None:
        return Coverage(pace, float(near_robot.mean()), float(near_robot.mean()), None, None, in_range)
    near_objects, objects_in_range = objects.reached(probes, moving)
    both, of_robot, of_objects = (float(near.mean()) for near in (near_robot & near_objects, near_robot, near_objects))
    return Coverage(pace, both, of_robot, of_objects, len(moving), in_range | objects_in_range)


def speeds(task: TaskSpec, episodes: Episodes) -> dict[str, Floats]:
    """The robot's speed at each step, by unit (a second). Grippers count only where nothing else is observed."""
    values, columns = observed(task, episodes, "robot")
    grips = {action.commands for action in task.action if action.gripper}
    arm = [index for index, value in enumerate(values) if value.name not in grips and value.unit != "share"]
    changes = np.delete(np.diff(columns, axis=0), episodes.ends[:-1] - 1, axis=0)
    units: dict[str, list[int]] = {}
    for index in arm or range(len(values)):
        units.setdefault(values[index].unit, []).append(index)
        if whole := turn(values[index]):
            changes[:, index] = (changes[:, index] + whole / 2) % whole - whole / 2
    return {unit: np.linalg.norm(changes[:, group], axis=1) * task.rate_hz for unit, group in units.items()}


def observed(task: TaskSpec, episodes: Episodes, role: str) -> tuple[list[ObservedValue], Floats]:
    """The vector values of a role, and their columns."""
    values = [value for row in task.observations.values() for value in row]
    picks = [[value.role == role for value in row] for row in task.observations.values()]
    columns = [episodes.observations[key][:, pick] for key, pick in zip(task.observations, picks, strict=True)]
    return [value for value in values if value.role == role], np.concatenate(columns, axis=1)


def _pace(task: TaskSpec, demonstrations: Episodes, play: Episodes) -> float:
    """Each unit gives a ratio. It counts for less the more that it looks like a still sensor's noise."""
    shown, played = speeds(task, demonstrations), speeds(task, play)
    values, columns = observed(task, demonstrations, "robot")
    ratios, weights = [], []
    for unit, speed in shown.items():
        if speed.any():
            group = columns[:, [value.unit == unit for value in values]]
            steps_across = np.linalg.norm(group.std(axis=0)) * task.rate_hz / speed.mean()  # 0.7 for pure noise
            ratios.append(played[unit].mean() / speed.mean() if len(played[unit]) else 0.0)
            weights.append(group.shape[1] * np.clip(steps_across - 1, 1e-3, 1))
    if not ratios:
        raise ValueError(f"The robot never moves in {demonstrations.name}, so it has no pace.")
    return float(np.average(ratios, weights=weights))


class _Space:
    """The values of one role, with angles as points on a circle. Those of one unit share a scale."""

    def __init__(self, task: TaskSpec, role: str, demonstrations: Episodes, play: Episodes) -> None:
        self._ends = demonstrations.ends, play.ends
        self._values, shown = _on_circles(*observed(task, demonstrations, role))
        played = _on_circles(*observed(task, play, role))[1]
        kinds = np.array([f"{value.unit} {value.angle}" for value in self._values])
        same = kinds[:, None] == kinds
        # A unit that only play moves must not have its noise blown up.
        variance = np.maximum(shown.var(axis=0, dtype=float), 0.01 * played.var(axis=0, dtype=float))
        spread = np.sqrt(same @ variance / same.sum(axis=1))
        centre, scale = shown.mean(axis=0, dtype=float), np.where(spread > 1e-9, spread, 1)
        self._shown, self._played = (((one - centre) / scale).astype(np.float32) for one in (shown, played))

    def moving(self) -> NDArray[np.int64] | None:
        """The rows of play after which the values change by more than their noise."""
        shown, played = (np.linalg.norm(np.diff(one, axis=0), axis=1) for one in (self._shown, self._played))
        shown, played[self._ends[1][:-1] - 1] = np.delete(shown, self._ends[0][:-1] - 1), 0
        if not shown.any():
            return None
        still, brisk = np.quantile(shown, 0.1), np.quantile(shown[shown > 0], 0.95)
        return np.flatnonzero(played > np.clip(4.5 * still, 0.1 * brisk, brisk))

    def reached(self, probes: NDArray[np.int64], rows: NDArray[np.int64]) -> tuple[NDArray[np.bool], dict[str, float]]:
        """Which of the demonstrations' rows `probes` are near one of play's `rows`, and each value's share in range."""
        names = np.array([value.name for value in self._values])
        shown, played = self._shown[probes], self._played[rows]
        inside = (shown >= played.min(axis=0, initial=np.inf) - _SLACK) & (
            shown <= played.max(axis=0, initial=-np.inf) + _SLACK
        )
        nearest, lengths = np.full(len(shown), np.inf), np.square(shown).sum(axis=1)
        played = _spread_out(played, _PLAY_STEPS)
        for start in range(0, len(played), 1000):
            block = played[start : start + 1000]
            nearest = np.minimum(nearest, (np.square(block).sum(axis=1) - 2 * shown @ block.T).min(axis=1) + lengths)
        # Joints move together, so the demonstrations fill fewer dimensions than they have.
        covariance = shown.T @ shown / len(shown)
        total = max(float(np.trace(covariance)), 1e-9)
        dimensions = max(2.0, total**2 / max(float(np.square(covariance).sum()), 1e-18))
        radius = math.sqrt(total) * min(0.5, 1.5 * _CELLS ** (-1 / dimensions))
        shares = {str(name): float(inside[:, names == name].all(axis=1).mean()) for name in dict.fromkeys(names)}
        return inside.all(axis=1) & (nearest <= radius**2), shares


def _on_circles(values: Sequence[ObservedValue], columns: Floats) -> tuple[list[ObservedValue], Floats]:
    """Each angle becomes two columns. Returns the value that each column is of."""
    sources, features = [], [columns[:, :0]]
    for value, column in zip(values, columns.T[:, :, None], strict=True):
        radians = column * (math.tau / (turn(value) or 1))
        new = [np.cos(radians), np.sin(radians)] if value.angle else [column]
        sources += [value] * len(new)
        features += new
    return sources, np.concatenate(features, axis=1)


def _spread_out(rows: NDArray[Any], most: int) -> NDArray[Any]:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows)), dtype=int)]
