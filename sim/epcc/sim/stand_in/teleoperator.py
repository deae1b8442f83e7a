"""A script in the place of a person who teleoperates the pick-and-place stand-in: slow, and a little unsteady."""

import math
from collections.abc import Iterator

import numpy as np

from epcc.arm.robot import Vector
from epcc.sim.stand_in.placing import HAND, HOME, SPOT
from epcc.sim.stand_in.ur5e import pointing_down

_SPEED = 0.2  # m/s, on average over a move
_GRIP_S = 0.6
_SQUEEZE = 0.8
_UP = np.array([0.0, 0.0, 1.0])


def pick_and_place(cube: Vector, rate_hz: float, random: np.random.Generator) -> Iterator[Vector]:
    """Joint and gripper targets, from home until the hand has left the cube on its spot."""
    pace = random.uniform(0.8, 1.2)
    grasp, release = (place + random.normal(0, (0.003, 0.003, 0.001)) + 0.003 * _UP for place in (cube, SPOT))
    hand, grip, waver = np.array(HOME), 0.0, np.zeros(3)

    def clearance() -> Vector:
        return np.asarray(random.uniform(0.12, 0.18) * _UP)

    # Each move is a Bézier curve, given by the points after its start, and the grip at its end.
    moves = [
        ([grasp + clearance(), grasp + clearance(), grasp], 0.0),
        ([grasp], _SQUEEZE),
        ([grasp + clearance(), release + clearance(), release], _SQUEEZE),
        ([release], 0.0),
        ([release + 0.1 * _UP], 0.0),
    ]
    for points, next_grip in moves:
        curve = np.array([hand, *points])
        order = len(points)
        steps = round(max(_GRIP_S, math.dist(hand, points[-1]) / _SPEED + 0.5 * (order > 1)) / pace * rate_hz)
        for step in range(1, steps + 1):
            share = (1 - math.cos(math.pi * step / steps)) / 2
            weights = [math.comb(order, k) * share**k * (1 - share) ** (order - k) for k in range(order + 1)]
            waver = 0.9 * waver + random.normal(0, 0.0004, 3)
            x, y, z = weights @ curve + waver
            yield np.array([*pointing_down(x, y, z, HAND), grip + share * (next_grip - grip)])
        hand, grip = points[-1], next_grip
