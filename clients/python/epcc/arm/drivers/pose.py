"""Names and rotations that the arms share. Quaternions are (x, y, z, w)."""

import math
from collections.abc import Sequence

import numpy as np

from epcc.arm.robot import Vector

POSITION = ("tool_x", "tool_y", "tool_z")
ROTATION = ("tool_rx", "tool_ry", "tool_rz")
POSE = POSITION + ROTATION
GRIPPER = "gripper"
# Short, so that it only settles the sign of rotations within 0.5 rad of a half turn. It leans between the usual
# axes of a tool that points down (x, y and their diagonals), so that each of those gets the same sign in every run.
DEFAULT_ROTATION_NEAR = (0.46, 0.19, 0.0)


def joint_names(count: int) -> tuple[str, ...]:
    return tuple(f"joint_{number}" for number in range(1, count + 1))


def arm_units(joints: Sequence[str]) -> dict[str, str]:
    """In the order: joints, position, rotation."""
    return dict.fromkeys(joints, "rad") | dict.fromkeys(POSITION, "m") | dict.fromkeys(ROTATION, "rad")


class ContinuousRotation:
    """Of the rotation vectors (angle + 2πk)·axis, which all mean the same, picks the one nearest the last.

    A tool that points down is a half turn from the base, just where a controller's own vector flips its sign.
    """

    def __init__(self, near: Sequence[float]) -> None:
        self._last: Vector = np.array(near, float)
        if self._last.shape != (3,) or not np.isfinite(self._last).all():
            raise ValueError(f"rotation_near needs three numbers, a rotation vector in rad, not {near!r}")

    def follow(self, rotation: Vector) -> Vector:
        angle = math.hypot(*rotation)
        direction = rotation if angle > 1e-9 else self._last
        axis = direction / (math.hypot(*direction) or 1.0)
        turns = round((float(axis @ self._last) - angle) / math.tau)
        nearest: Vector = (angle + turns * math.tau) * axis
        self._last = nearest
        return nearest


def to_quaternion(rotation: Vector) -> Vector:
    angle = math.hypot(*rotation)
    return np.append(rotation * (math.sin(angle / 2) / angle if angle else 0.5), math.cos(angle / 2))


def to_rotation(quaternion: Vector) -> Vector:
    sine = math.hypot(*quaternion[:3])
    return quaternion[:3] * (2 * math.atan2(sine, quaternion[3]) / sine if sine else 0.0)
