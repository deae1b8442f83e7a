"""Push-T: a disc pushes a T-shaped block to a fixed pose. Lengths are in pixels and times in seconds."""

import math
from typing import Any

import gymnasium
import numpy as np
import pymunk
from gymnasium import spaces

from epcc.data.episodes import Floats
from epcc.sim.observation import Observation, frame_space, vector_space
from epcc.sim.pusht_camera import PushTCamera
from epcc.sim.pusht_layout import BLOCK_CENTRE, BLOCK_PARTS, PUSHER_RADIUS, RATE_HZ, SIZE, at_goal

_SUBSTEPS = 10
_DT = 1 / (RATE_HZ * _SUBSTEPS)
_STIFFNESS, _DAMPING = 100, 20  # of the pusher's PD loop: 1/s² and 1/s
_PUSHER = 1  # its collision type


class PushT(gymnasium.Env[Observation, Floats]):
    """The action is the pusher's target. `state` is pusher x, y, block origin x, y and block angle in [0, 2π).

    The block's velocity decays with the time constant `coasting_s`. An episode never ends by itself: `is_success`
    in the info says whether the block is at the goal now, and `contact` whether the pusher touched it at any
    moment of the step. `reset(options={"state": ...})` restores a state at rest.
    With `pixels`, there is also the view from above, and the pusher's position as `agent_pos`.
    """

    def __init__(self, coasting_s: float = 0.0, pixels: bool = False) -> None:
        if not 0 <= coasting_s < math.inf:
            raise ValueError(f"The coasting time must be a number of seconds, 0 or more; got {coasting_s}.")
        self.coasting_s = coasting_s
        self._camera = PushTCamera() if pixels else None
        self.action_space = spaces.Box(0, SIZE, (2,), np.float32)
        # The pusher is kinematic and can squeeze the block through a wall, so positions have no bounds.
        seen = {"pixels": frame_space(), "agent_pos": vector_space(2)} if pixels else {}
        self.observation_space = spaces.Dict({"state": vector_space(5), **seen})  # type: ignore[assignment]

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
        self._touches.clear()
        for _ in range(_SUBSTEPS):
            vx += _DT * (_STIFFNESS * (target_x - x) - _DAMPING * vx)
            vy += _DT * (_STIFFNESS * (target_y - y) - _DAMPING * vy)
            x, y = x + _DT * vx, y + _DT * vy  # as pymunk will move it; reading it back costs more than the step
            self._pusher.velocity = vx, vy
            self._space.step(_DT)
        observation, info = self._observe()
        return observation, float(info["is_success"]), False, False, info | {"contact": bool(self._touches)}

    def _observe(self) -> tuple[Observation, dict[str, Any]]:
        state = np.array([*self._pusher.position, *self._block.position, self._block.angle % math.tau], np.float32)
        observation: Observation = {"state": state}
        if self._camera:
            observation |= {"pixels": self._camera.capture(state), "agent_pos": state[:2]}
        return observation, {"is_success": at_goal(state)}

    def _build(self) -> None:
        self._space = pymunk.Space()
        self._space.damping = math.exp(-1 / self.coasting_s) if self.coasting_s else 0.0
        corners = [(5, 506), (5, 5), (506, 5), (506, 506)]
        for index, corner in enumerate(corners):
            self._space.add(pymunk.Segment(self._space.static_body, corner, corners[(index + 1) % 4], 2))
        self._pusher = pymunk.Body(body_type=pymunk.Body.KINEMATIC)
        disc = pymunk.Circle(self._pusher, PUSHER_RADIUS)
        disc.collision_type = _PUSHER
        self._space.add(self._pusher, disc)
        self._block = pymunk.Body(mass=1, moment=3000)
        self._block.center_of_gravity = BLOCK_CENTRE
        self._space.add(self._block, *(pymunk.Poly(self._block, part) for part in BLOCK_PARTS))
        # Only the block gets as far as the solver: a kinematic body passes through the walls.
        self._touches: list[bool] = []
        self._space.on_collision(_PUSHER, post_solve=_note_touch, data=self._touches)


def _note_touch(_: pymunk.Arbiter, __: pymunk.Space, touches: list[bool]) -> None:
    touches.append(True)
