"""Blind play: a fast, shaken random walk along the paths of the demonstrations. It knows nothing of any object."""

import numpy as np
from numpy.typing import NDArray

from epcc.arm.robot import Vector
from epcc.data.grips import is_shut

_LEG_S = (0.3, 1.0)  # between changes of speed
_DRIFT_S = 0.5  # how long a stray from the path lasts
# Pushed things end up at the edges, where demonstrations seldom go. So their paths are spread out, within their range.
_STRETCH = 1.8
_EMPTY_HANDED = 0.2  # chance of carrying on after a grasp that felt nothing; some grippers never feel anything
_ELSEWHERE = 3.0  # steps from its path, beyond which the arm takes up a nearer one
_SIDEWAYS = 0.25  # of the shaking, in directions that the demonstrations never take


class Paths:
    """The demonstrations' absolute actions (steps, A), in units of their own typical step."""

    def __init__(self, actions: Vector, ends: NDArray[np.int64], units: list[str], grips: NDArray[np.bool_]) -> None:
        lengths = np.diff(ends, prepend=0)
        self.first, self.last = np.repeat(ends - lengths, lengths), np.repeat(ends - 1, lengths)
        motions = actions[np.minimum(np.arange(len(actions)) + 1, self.last)] - actions
        used = motions.any(axis=0)
        if not (used & ~grips).any():
            raise ValueError("The demonstrations never move the arm, so there is nothing to derive play from.")
        same = np.equal.outer(units, units)
        scale = np.sqrt(same @ np.mean(motions**2, axis=0))
        self.scale = np.where(scale > 0, scale, 1.0)
        points = actions / self.scale
        _, spreads, directions = np.linalg.svd(motions / self.scale * ~grips, full_matrices=False)
        shaping = directions.T * np.maximum(spreads / spreads[0], _SIDEWAYS) @ directions
        self.shaping = shaping * used  # turns white noise into noise like the demonstrations' motions
        self.shut = is_shut(points[:, grips], ends - lengths)
        changes = np.union1d(np.flatnonzero(np.diff(self.shut)) + 1, [0, *ends])
        self.halfway = (changes[:-1] + changes[1:]) // 2
        self.halfway = self.halfway[self.shut[self.halfway] | (changes[1:] <= self.last[self.halfway])]
        self.passed = np.searchsorted(self.halfway, np.arange(len(points)))  # halfway rows before each row
        self.stretch = 1.0 if self.shut.any() else _STRETCH
        low, high, middle = points.min(axis=0), points.max(axis=0), points.mean(axis=0)
        self.points = (middle + self.stretch * (points - middle)).clip(low, high)


class BlindPlay:
    """Follows a demonstration forwards or backwards, strays from it, and now and then crosses to another.

    Backwards, a pick-and-place puts the thing down where that demonstration will pick it up again. So once the
    gripper has felt something, play crosses only while it is shut, and keeps hold of an object that it cannot see.
    """

    def __init__(self, paths: Paths, rate_hz: float, random: np.random.Generator) -> None:
        self._paths, self._rate_hz, self._random = paths, rate_hz, random
        self._grasps = bool(paths.shut.any())
        self._row, self._direction = float(random.choice(paths.first)), 1
        self._gap = self._drift = np.zeros(len(paths.scale))  # from the path: left by a crossing, and at random
        self._speed = self._stray = self._shake = 0.0
        self._steps_left, self._may_cross = 0, False

    def begin(self, action: Vector) -> None:
        """Go on from where the arm is."""
        self._gap, self._drift = action / self._paths.scale - self._on_path(), 0 * self._drift
        self._steps_left, self._may_cross = 0, self._grasps
        if self._gap @ self._gap > _ELSEWHERE**2:
            self._cross(self._random.integers(len(self._paths.points), size=2000))
            self._direction = self._random.choice((-1, 1))

    def step(self, pace: float, has_object: bool) -> Vector:
        """The next action. `has_object`: the gripper closed on something when it was last shut."""
        paths, random = self._paths, self._random
        if not self._steps_left:
            self._choose_leg(pace)
        self._steps_left -= 1
        row = int(self._row)
        distance = float(np.linalg.norm(self._gap))
        self._gap = self._gap * max(0.0, 1 - self._speed / (distance + 1e-9))
        self._row += self._direction * max(0.0, self._speed - distance) / paths.stretch
        if not paths.first[row] <= self._row <= paths.last[row]:
            self._row, self._direction = np.clip(self._row, paths.first[row], paths.last[row]), -self._direction
        self._may_cross |= bool(paths.shut[row] != paths.shut[int(self._row)])
        if self._may_cross and paths.passed[row] != paths.passed[int(self._row)]:
            self._cross_between_grasps(has_object)
        drift, shake = random.standard_normal((2, len(paths.scale))) @ paths.shaping
        kept = np.exp(-1 / (_DRIFT_S * self._rate_hz))
        self._drift = kept * self._drift + (1 - kept**2) ** 0.5 * self._stray * drift
        return np.asarray((self._on_path() + self._gap + self._drift + self._shake * shake) * paths.scale)

    def _on_path(self) -> Vector:
        points, row = self._paths.points, int(self._row)
        return np.asarray(points[row] + (self._row - row) * (points[min(row + 1, self._paths.last[row])] - points[row]))

    def _choose_leg(self, pace: float) -> None:
        random = self._random
        self._steps_left = max(1, round(random.uniform(*_LEG_S) * self._rate_hz))
        self._speed = pace * random.uniform(0.25, 1.75)
        self._shake = 0.15 * self._speed * random.random()
        self._stray = self._rate_hz * random.uniform(0, 0.06 if self._grasps else 0.2) * min(1.0, pace / 2)
        if not self._grasps:
            self._cross(random.integers(len(self._paths.points), size=round(10 ** random.random())))
            self._direction = random.choice((-1, 1))

    def _cross_between_grasps(self, has_object: bool) -> None:
        """Half way from one change of grip to the next, where the hand is clear of things."""
        paths, random, shut = self._paths, self._random, self._paths.shut[int(self._row)]
        self._may_cross, self._direction = False, 1
        if shut or not has_object:  # else it goes back for what it has just put down
            carries = shut and (has_object or random.random() < _EMPTY_HANDED)
            self._cross(random.choice(paths.halfway[paths.shut[paths.halfway] == carries], random.integers(1, 4)))
            self._direction = random.choice((-1, -1, 1)) if carries and has_object else 1

    def _cross(self, rows: NDArray[np.int64]) -> None:
        """To the nearest of these rows."""
        here = self._on_path() + self._gap
        self._row = float(rows[np.linalg.norm(self._paths.points[rows] - here, axis=1).argmin()])
        self._gap = here - self._on_path()
