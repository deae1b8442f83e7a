"""Push-T: a disc pushes a T-shaped block to a fixed pose. Lengths are in pixels and times in seconds."""

import math
from typing import Any

import gymnasium
import numpy as np
import pymunk
from gymnasium import spaces

from epcc.data.episodes import Floats

SIZE = 512
RATE_HZ = 10
PUSHER_RADIUS = 15
BLOCK_PARTS = (((-60, 30), (60, 30), (60, 0), (-60, 0)), ((-15, 30), (-15, 120), (15, 120), (15, 30)))
BLOCK_CENTRE = (0, 45)
GOAL = (256.0, 256.0, math.pi / 4)
GOAL_DISTANCE = 20
GOAL_ANGLE = math.radians(20)

_SUBSTEPS = 10
_DT = 1 / (RATE_HZ * _SUBSTEPS)
_STIFFNESS, _DAMPING = 100, 20  # of the pusher's PD loop: 1/s² and 1/s

Observation = dict[str, Floats]


def at_goal(state: Floats) -> bool:
    turn = math.remainder(state[4] - GOAL[2], math.tau)
    return math.dist(state[2:4], GOAL[:2]) <= GOAL_DISTANCE and abs(turn) <= GOAL_ANGLE


def to_table(points: Any, pose: Any) -> Floats:
    """Place points (..., 2) of the block's frame on the table, given its pose (x, y, angle)."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    return np.asarray(np.asarray(points) @ [[cos, sin], [-sin, cos]] + np.asarray(pose[:2]), np.float32)


def on_table(observation: Observation) -> bool:
    centre = to_table(BLOCK_CENTRE, observation["state"][2:])
    return bool(centre.min() >= 0 and centre.max() <= SIZE)


class PushT(gymnasium.Env[Observation, Floats]):
    """The action is the pusher's target. `state` is pusher x, y, block origin x, y and block angle in [0, 2π).

    The block's velocity decays with the time constant `coasting_s`. An episode never ends by itself: `is_success`
    in the info says whether the block is at the goal now. `reset(options={"state": ...})` restores a state at rest.
    """

    def __init__(self, coasting_s: float = 0.0) -> None:
        if not 0 <= coasting_s < math.inf:
            raise ValueError(f"The coasting time must be a number of seconds, 0 or more; got {coasting_s}.")
        self.coasting_s = coasting_s
        self.action_space = spaces.Box(0, SIZE, (2,), np.float32)
        # The pusher is kinematic and can squeeze the block through a wall, so positions have no bounds.
        self.observation_space = spaces.Dict({"state": spaces.Box(-np.inf, np.inf, (5,), np.float32)})  # type: ignore[assignment]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._build()
        if options and "state" in options:
            state = [float(value) for value in options["state"]]
            self._pusher.position = state[0], state[1]
            self._block.angle = state[4]  # first, because a body turns about its centre of gravity
            self._block.position = state[2], state[3]
        else:
            draw = self.np_random
            self._pusher.position = int(draw.integers(50, 450)), int(draw.integers(50, 450))
            self._block.position = int(draw.integers(100, 400)), int(draw.integers(100, 400))
            self._block.angle = draw.uniform(-math.pi, math.pi)
            self._space.step(_DT)
        return self._observe()

    def step(self, action: Floats) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        target_x, target_y = float(action[0]), float(action[1])
        x, y = self._pusher.position
        vx, vy = self._pusher.velocity
        for _ in range(_SUBSTEPS):
            vx += _DT * (_STIFFNESS * (target_x - x) - _DAMPING * vx)
            vy += _DT * (_STIFFNESS * (target_y - y) - _DAMPING * vy)
            x, y = x + _DT * vx, y + _DT * vy  # as pymunk will move it; reading it back costs more than the step
            self._pusher.velocity = vx, vy
            self._space.step(_DT)
        observation, info = self._observe()
        return observation, float(info["is_success"]), False, False, info

    def _observe(self) -> tuple[Observation, dict[str, Any]]:
        state = np.array([*self._pusher.position, *self._block.position, self._block.angle % math.tau], np.float32)
        return {"state": state}, {"is_success": at_goal(state)}

    def _build(self) -> None:
        self._space = pymunk.Space()
        self._space.damping = math.exp(-1 / self.coasting_s) if self.coasting_s else 0.0
        corners = [(5, 506), (5, 5), (506, 5), (506, 506)]
        for index, corner in enumerate(corners):
            self._space.add(pymunk.Segment(self._space.static_body, corner, corners[(index + 1) % 4], 2))
        self._pusher = pymunk.Body(body_type=pymunk.Body.KINEMATIC)
        self._space.add(self._pusher, pymunk.Circle(self._pusher, PUSHER_RADIUS))
        self._block = pymunk.Body(mass=1, moment=3000)
        self._block.center_of_gravity = BLOCK_CENTRE
        self._space.add(self._block, *(pymunk.Poly(self._block, part) for part in BLOCK_PARTS))
