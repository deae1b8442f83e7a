"""Aimless play on Push-T: straight dashes through random points on and around the block."""

import math

import numpy as np

from epcc.data.episodes import Floats
from epcc.sim.observation import Observation
from epcc.sim.pusht_layout import BLOCK_CENTRE, BLOCK_PARTS, SIZE, to_table

DEMONSTRATION_STEP = 9.5  # px that the pusher moves in a step of the human recording, on average
_OUTLINE = np.array([corner for part in BLOCK_PARTS for corner in part], float)


class PushTPlay:
    """One episode's play. Over many, the pusher moves about `pace` times as fast as in the demonstrations."""

    def __init__(self, random: np.random.Generator, pace: float) -> None:
        self._random = random
        # Episodes differ in vigour: on a slippery table only gentle ones show the block near rest.
        self._speed = pace * DEMONSTRATION_STEP * random.uniform(0.3, 1.7)  # px a step
        self._behind = 0.0  # px that the pusher has travelled less than that
        self._position = self._target = np.zeros(0, np.float32)
        self._steps_left = 0

    def __call__(self, observation: Observation) -> Floats:
        state = observation["state"]
        if not self._target.size:
            self._position = self._target = state[:2]
        self._behind += self._speed - math.dist(state[:2], self._position)
        self._position = state[:2]
        if not self._steps_left:
            self._choose_dash(state[2:])
        self._steps_left -= 1
        step = self._random.normal(self._velocity, self._shake)
        self._target = np.asarray((self._target + step).clip(0, SIZE), np.float32)
        return self._target

    def _choose_dash(self, block_pose: Floats) -> None:
        random = self._random
        kind = random.random()
        if kind < 0.55:
            on_block = _OUTLINE[random.integers(len(_OUTLINE), size=2)].T @ random.dirichlet((1, 1))
            aim = random.normal(on_block, 15)
        else:
            aim = random.normal(BLOCK_CENTRE, 80 if kind < 0.92 else 200)
        heading = to_table(aim, block_pose) - self._target
        distance = math.hypot(*heading) + 1e-6
        # Turns, pauses and the pusher's lag all cost distance, which later dashes make up.
        stride = np.clip(1.3 * self._speed + self._behind / 4, 0.3 * self._speed, 4 * self._speed)
        stride *= random.lognormal(0, 0.4)
        self._steps_left = int(np.clip(math.ceil(distance / stride), 2, random.integers(2, 9)))
        if random.random() < 0.05:
            stride = 0.0
        self._velocity, self._shake = heading * stride / distance, random.uniform(0, 0.4) * stride
