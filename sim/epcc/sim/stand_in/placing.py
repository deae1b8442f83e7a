"""Pick-and-place in joint space: a UR5e with a Robotiq 2F-85 puts a 4 cm cube down on a fixed spot."""

import math
from collections.abc import Mapping

import mujoco
import numpy as np

from epcc.arm.robot import Sensor, Vector
from epcc.sim.stand_in.cell import Cell
from epcc.sim.stand_in.sensors import Tracker
from epcc.sim.stand_in.ur5e import JOINTS, TOOL, arm_on_table, description, pointing_down, tool_place

HAND = 0.156  # m from the flange to between the pads
HOME = (0.45, 0.0, 0.2)
SPOT = np.array([0.45, 0.2, 0.02])
CUBE = slice(14, 17)  # among the positions
_STARTS = ((0.35, -0.3, -0.2), (0.55, -0.05, 0.2))  # x, y and yaw of the cube, from and to
_PLACED = 0.03  # m from the spot
_STROKE = 0.8  # rad that the gripper's driver turns from open to shut


class Placing(Cell):
    commands = (*JOINTS, "gripper")
    grips = ("gripper",)
    units = dict.fromkeys(JOINTS, "rad") | dict.fromkeys(TOOL, "m") | {"gripper": "share"}
    hold_s = 0.5

    def __init__(self, starts: str = "play", seed: int = 0, reset_s: float = 10.0) -> None:
        super().__init__(_scene(), pointing_down(*HOME, HAND), starts, seed, reset_s)
        self._to_controls = np.array([1] * 6 + [255])

    def start(self, watchdog_s: float) -> Vector:
        return np.asarray(self.data.ctrl / self._to_controls)

    def send(self, targets: Vector) -> None:
        with self.lock:
            self.data.ctrl[:] = targets * self._to_controls

    def implied(self, targets: Vector) -> Mapping[str, Vector]:
        return tool_place(targets, HAND)

    def sensors(self) -> Mapping[str, Sensor]:
        return {"tracker": Tracker(self, dict.fromkeys(("cube_x", "cube_y", "cube_z"), "m"), lambda at: at[CUBE])}

    def own_values(self) -> dict[str, float]:
        return {"gripper": float(self.data.qpos[6]) / _STROKE}

    def arrange(self, random: np.random.Generator) -> None:
        x, y, yaw = random.uniform(*_STARTS)
        self.data.qpos[CUBE.start :] = x, y, SPOT[2], math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)

    def at_goal(self, positions: Vector) -> bool:
        """On the spot, on the table, and let go of."""
        gap = positions[CUBE] - SPOT
        return bool(math.hypot(*gap[:2]) < _PLACED and gap[2] < 0.003 and positions[6] / _STROKE < 0.4)


def _scene() -> mujoco.MjSpec:
    spec, hand = arm_on_table(), description("robotiq_2f85/2f85.xml")
    spec.option.timestep, spec.option.impratio = 0.004, 10
    for geom in hand.geoms:
        geom.contype = int(geom.parent.name.endswith(("pad", "follower")) or geom.parent.name == "base")
    spec.site("attachment_site").attach_body(hand.body("base_mount"), "hand/", "")
    spec.body("hand/base_mount").name = "tool"
    spec.body("tool").add_site(name="tip", pos=(0, 0, HAND - spec.body("tool").pos[2]))
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(3, 3, 1), contype=0, conaffinity=1)
    cube = spec.worldbody.add_body(name="cube", pos=SPOT)
    cube.add_freejoint()
    cube.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=(0.02,) * 3, mass=0.08, rgba=(0.9, 0.25, 0.1, 1))
    return spec
