"""Scripted behaviour on Cube: a slow demonstrator, and fast play that never looks at the target."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from epcc.data.episodes import Floats
from epcc.sim.cube_layout import (
    ACTION_RANGE,
    CUBE,
    EFFECTOR,
    FOLLOWING,
    GRIP,
    RATE_HZ,
    REST_HEIGHT,
    TARGET,
    WORKSPACE,
)
from epcc.sim.observation import Observation

DEMONSTRATION_STEP = 0.108 / RATE_HZ  # m that the demonstrator moves in a step, on average
_CLEARANCE = 0.1  # m above the cube's resting place while travelling
_SQUEEZE_STEPS = 9
_UP = np.array([0.0, 0.0, 1.0])
_CRUISING = 1.1  # times the mean step; set so that imitation needs the paper's 6.8 s

Vector = NDArray[Any]


def holds_cube(state: Floats) -> bool:
    return bool(math.dist(state[EFFECTOR], state[CUBE]) < 0.03 and 0.25 < state[GRIP] < 0.7)


class CubeExpert:
    """One episode's demonstration: reach, grasp, carry in an arc, set down, let go and withdraw."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        self._step = _CRUISING * DEMONSTRATION_STEP * random.uniform(0.85, 1.15)
        self._waver = np.zeros(3)
        self._squeezed = _SQUEEZE_STEPS  # so far; it keeps a cube that it starts with
        self._withdrawn = False

    def __call__(self, observation: Observation) -> Floats | None:
        """None once it has finished."""
        if self._withdrawn:
            return None
        state = observation["state"]
        hand, cube, target = state[EFFECTOR], state[CUBE], np.append(state[TARGET], REST_HEIGHT)
        near = math.dist(hand, cube)
        if math.dist(cube, target) < 0.008 + 0.02 * (not self._squeezed):
            self._squeezed = 0
            aim, grip = cube + _UP * _CLEARANCE * (state[GRIP] < 0.15), -0.25
            self._withdrawn = hand[2] > REST_HEIGHT + 0.95 * _CLEARANCE
        elif self._squeezed >= _SQUEEZE_STEPS and holds_cube(state):
            aim, grip = _arc(cube, target) + hand - cube, 1.0
        elif near < (0.025 if self._squeezed else 0.008) and state[GRIP] < 0.75:
            self._squeezed += 1
            aim, grip = cube, min(1.0, 0.08 * self._squeezed)
        else:
            self._squeezed = 0
            aim, grip = _arc(hand, cube + _UP * 0.05 * (state[GRIP] > 0.15)), -0.25
        self._waver = 0.9 * self._waver + self._random.normal(0, 0.08 * self._step, 3)
        move = (aim - hand) * min(0.5, self._step / (math.dist(aim, hand) + 1e-9)) + self._waver
        return np.array([*move / FOLLOWING, 0, grip], np.float32)


def _arc(start: Vector, end: Vector) -> Vector:
    """The next point on a way from `start` that comes down on `end` from above."""
    across = end[:2] - start[:2]
    distance = math.hypot(*across)
    height = end[2] + min(_CLEARANCE, 2.5 * max(0.0, distance - 0.004))
    if start[2] > height:
        return np.append(end[:2], height)
    return np.append(start[:2] + across * min(1.0, 0.06 / (distance + 1e-9)), height)


class CubePlay:
    """One episode's play: it grabs at the cube, often badly, carries it about, drops it, and knocks it."""

    def __init__(self, random: np.random.Generator, pace: float) -> None:
        self._random = random
        self._stride = pace * DEMONSTRATION_STEP / FOLLOWING * random.uniform(0.4, 1.5)  # commanded m a step
        self._state = np.zeros(0, np.float32)
        self._grip = 0.0
        self._actions = self._play()

    def __call__(self, observation: Observation) -> Floats:
        self._state = observation["state"]
        return next(self._actions)

    def _play(self) -> Iterator[Floats]:
        random = self._random
        while True:
            kind, cube = random.random(), self._state[CUBE]
            if holds_cube(self._state) and self._grip > 0:
                if kind < 0.7:
                    yield from self._dash(self._anywhere(), self._squeeze(), random.integers(2, 10))
                    continue
                if kind < 0.85:  # set it down first
                    yield from self._dash(np.append(cube[:2], REST_HEIGHT), self._squeeze(), 10)
                yield from self._dash(self._anywhere(), -self._squeeze(), random.integers(2, 6))
            elif kind < 0.72:
                yield from self._grab()
            elif kind < 0.87:  # knock it
                yield from self._dash(random.normal(cube, 0.04), random.uniform(-1, 1), 14)
                beyond = random.normal(2 * self._state[CUBE] - self._state[EFFECTOR], 0.02)
                yield from self._dash(beyond, random.uniform(-1, 1), 6)
            else:
                yield from self._dash(self._anywhere(), random.uniform(-1, 1), random.integers(2, 8))

    def _grab(self) -> Iterator[Floats]:
        random = self._random
        miss = random.normal(0, random.choice([0.004, 0.012, 0.025], p=[0.45, 0.35, 0.2]), 3)
        if math.dist(self._state[EFFECTOR][:2], self._state[CUBE][:2]) > 0.02 or self._state[GRIP] > 0.3:
            above = self._state[CUBE] + miss + _UP * random.uniform(0.02, 0.08)
            yield from self._dash(above, -self._squeeze(), 30, random.uniform(0.01, 0.04))
        snatch = random.random() < 0.4  # shuts early, and leaves before it has a firm grip
        grip, close_enough = (
            random.uniform(-1, 0.3 * snatch - 0.2 * (not snatch)),
            random.uniform(0.008, 0.03 + 0.03 * snatch),
        )
        yield from self._dash(self._state[CUBE] + miss, grip, 8, close_enough)
        yield from self._dash(self._state[CUBE] + miss, self._squeeze(), random.integers(0, 3) + 2 * (not snatch), 0.0)
        yield from self._dash(self._anywhere(), self._squeeze(), random.integers(2, 6))

    def _dash(self, aim: Vector, grip: float, steps: Any, close_enough: float = 0.01) -> Iterator[Floats]:
        random, self._grip = self._random, grip
        stride, shake = self._stride * random.lognormal(0, 0.3), random.uniform(0, 0.3)
        turn = random.normal(0, 0.1) * (random.random() < 0.4)
        for _ in range(steps):
            gap = aim - self._state[EFFECTOR]
            move = gap * min(1 / FOLLOWING, 1.5 * stride / (math.hypot(*gap) + 1e-9))
            action = np.array([*move, turn, grip]).clip(-ACTION_RANGE, ACTION_RANGE)
            yield random.normal(action, shake * ACTION_RANGE).clip(-ACTION_RANGE, ACTION_RANGE).astype(np.float32)
            if math.dist(aim, self._state[EFFECTOR]) < close_enough:
                return

    def _anywhere(self) -> Vector:
        """Low more often than high, where there is more to learn."""
        return np.asarray(WORKSPACE[0] + (WORKSPACE[1] - WORKSPACE[0]) * self._random.random(3) ** [1, 1, 2])

    def _squeeze(self) -> float:
        return min(1.0, self._random.uniform(0.2, 1.8))
