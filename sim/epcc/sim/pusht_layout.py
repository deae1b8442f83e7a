"""Where things are on the Push-T table. Lengths are in pixels."""

import math
from typing import Any

import numpy as np

from epcc.data.episodes import Floats
from epcc.sim.observation import FRAME_SIZE, Observation, Sighting

SIZE = 512
RATE_HZ = 10
PUSHER_RADIUS = 15
BLOCK_PARTS = (((-60, 30), (60, 30), (60, 0), (-60, 0)), ((-15, 30), (-15, 120), (15, 120), (15, 30)))
BLOCK_CENTRE = (0, 45)
GOAL = (256.0, 256.0, math.pi / 4)
GOAL_DISTANCE = 20
GOAL_ANGLE = math.radians(20)


def at_goal(state: Floats) -> bool:
    turn = math.remainder(state[4] - GOAL[2], math.tau)
    return math.dist(state[2:4], GOAL[:2]) <= GOAL_DISTANCE and abs(turn) <= GOAL_ANGLE


def to_table(points: Any, pose: Any) -> Floats:
    """Place points (..., 2) of the block's frame on the table, given its pose (x, y, angle)."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    return np.asarray(np.asarray(points) @ [[cos, sin], [-sin, cos]] + np.asarray(pose[:2]), np.float32)


def sight(states: Floats) -> Sighting:
    turned = np.stack([-np.sin(states[..., 4]), np.cos(states[..., 4])], axis=-1)
    scale = FRAME_SIZE / SIZE
    return Sighting(scale * states[..., :2], scale * (states[..., 2:4] + BLOCK_CENTRE[1] * turned), scale * 76)


def on_table(observation: Observation) -> bool:
    centre = to_table(BLOCK_CENTRE, observation["state"][2:])
    return bool(centre.min() >= 0 and centre.max() <= SIZE)
