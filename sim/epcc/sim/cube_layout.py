"""Where things are in the Cube task's `state`, and on its table. Lengths are in metres."""

import math

import numpy as np

from epcc.data.episodes import Floats
from epcc.sim.observation import FRAME_SIZE, Sighting

RATE_HZ = 20
EFFECTOR, GRIP, ROBOT, CUBE, TARGET = slice(0, 3), 4, slice(0, 5), slice(5, 8), slice(8, 10)
ACTION_RANGE = np.array([0.05, 0.05, 0.05, 0.3, 1.0], np.float32)  # OGBench's
WORKSPACE = np.array([[0.25, -0.35, 0.02], [0.6, 0.35, 0.35]])  # of the effector: lowest and highest corner
GOAL_DISTANCE = 0.07  # of the cube from its target, for success
REST_HEIGHT = 0.02  # of the cube's centre
FOLLOWING = 0.41  # share of a commanded move that the arm makes within the step

# OGBench's camera for pixels: where it is, its right, down and forward axes, and its focal length in px.
_EYE = np.array([1.053, -0.014, 0.639])
_AXES = np.array([[0, 1, 0], [0.628, 0, -0.778], [-0.778, 0, -0.628]])
_FOCAL = FRAME_SIZE / 2 / math.tan(math.radians(45 / 2))


def project(points: Floats) -> Floats:
    """(..., 3) → (..., 2) in the camera's image."""
    seen = (points - _EYE) @ _AXES.T
    return np.asarray(FRAME_SIZE / 2 + _FOCAL * seen[..., :2] / seen[..., 2:], np.float32)


def sight(states: Floats) -> Sighting:
    return Sighting(project(states[..., EFFECTOR]), project(states[..., CUBE]), 4.5)
