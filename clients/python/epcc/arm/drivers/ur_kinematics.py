"""Where a Universal Robots arm's tool is, from its joints. Asking the controller would cost a round trip a point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from epcc.arm.robot import Vector

# Universal Robots' nominal Denavit-Hartenberg lengths (m): d1, a2, a3, d4, d5, d6.
LENGTHS = {
    "UR3": (0.1519, -0.24365, -0.21325, 0.11235, 0.08535, 0.0819),
    "UR5": (0.089159, -0.425, -0.39225, 0.10915, 0.09465, 0.0823),
    "UR10": (0.1273, -0.612, -0.5723, 0.163941, 0.1157, 0.0922),
    "UR3e": (0.15185, -0.24355, -0.2132, 0.13105, 0.08535, 0.0921),
    "UR5e": (0.1625, -0.425, -0.3922, 0.1333, 0.0997, 0.0996),
    "UR10e": (0.1807, -0.6127, -0.57155, 0.17415, 0.11985, 0.11655),
    "UR16e": (0.1807, -0.4784, -0.36, 0.17415, 0.11985, 0.11655),
    "UR20": (0.2363, -0.862, -0.7287, 0.201, 0.1593, 0.1543),
    "UR30": (0.2363, -0.637, -0.5037, 0.201, 0.1593, 0.1543),
}
TOLERANCE_M = 0.01  # a controller uses its own arm's calibration


@dataclass(frozen=True)
class Kinematics:
    lengths: Sequence[float]
    tool: Sequence[float]  # the TCP's place in the flange's frame (m)

    def position(self, joints: Vector) -> Vector:
        """Joints (..., 6) → the TCP in the base's frame (3, ...), working inwards from the flange."""
        d1, a2, a3, d4, d5, d6 = self.lengths
        angles = np.moveaxis(joints, -1, 0).copy()
        angles[1:4] = angles[1:4].cumsum(axis=0)  # these three axes are parallel
        c1, c2, c23, c234, c5, c6 = np.cos(angles)
        s1, s2, s23, s234, s5, s6 = np.sin(angles)
        x, y, z = self.tool
        x, y, z = c6 * x - s6 * y, s6 * x + c6 * y, z + d6
        x, y, z = c5 * x - s5 * z, s5 * x + c5 * z, d5 - y
        reach = a2 * c2 + a3 * c23 + c234 * x + s234 * z
        height = d1 + a2 * s2 + a3 * s23 + s234 * x - c234 * z
        aside = d4 + y
        return np.array([c1 * reach + s1 * aside, s1 * reach - c1 * aside, height])


def identify(joints: Vector, position: Vector, tool: Sequence[float], lengths: Sequence[float] | None) -> Kinematics:
    """The model that puts the tool where the controller says it is. Given `lengths`, only those are tried."""
    if lengths is not None and len(lengths) != 6:
        raise ValueError("dh_lengths needs six numbers (m): d1, a2, a3, d4, d5, d6")
    candidates = [Kinematics(each, tool) for each in (LENGTHS.values() if lengths is None else [lengths])]
    errors = [np.linalg.norm(each.position(joints) - position) for each in candidates]
    if not min(errors) <= TOLERANCE_M:
        tried = "dh_lengths" if lengths else f"the best of {', '.join(LENGTHS)}"
        raise ValueError(
            f"With {tried}, the tool is {min(errors) * 1000:.0f} mm from where the controller puts it, "
            "so limits on the tool could not be kept. Give this arm's dh_lengths"
        )
    return candidates[int(np.argmin(errors))]
