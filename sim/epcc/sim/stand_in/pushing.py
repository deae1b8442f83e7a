"""Push-T for an arm: a rod pushes a T over a low-friction table with a foam rim. A pixel of Push-T is a millimetre."""

import math
from collections.abc import Mapping

import mujoco
import numpy as np

from epcc.arm.robot import Sensor, Vector
from epcc.sim import pusht_layout as layout
from epcc.sim.stand_in.cell import Cell
from epcc.sim.stand_in.sensors import CAMERA_SIZE, Camera, Tracker
from epcc.sim.stand_in.ur5e import JOINTS, TOOL, arm_on_table, pointing_down, tool_place

METRES = 0.001  # a pixel
CORNER = np.array([0.26, -0.256])  # where Push-T's origin lies
HOME = (0.3, 0.0, 0.012)
# A block that leaves at three times the demonstrations' speed then slides as far as on slippery-pusht.
FRICTION = 0.02
ROD = 0.35  # m long
_BLOCK_HEIGHT, _BLOCK_MASS = 0.02, 0.1
_RIM = 7  # px in from the table's edge, as Push-T's walls are
_BLOCK = [6, 7, 9]  # x, y and angle among the positions
_BOX, _PLANE = mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_PLANE


class Pushing(Cell):
    """Takes tool positions. With `camera` it has an oblique camera, `front`, beside its tracker."""

    commands = TOOL
    units = dict.fromkeys(JOINTS, "rad") | dict.fromkeys(TOOL, "m")
    hold_s = 5.0

    def __init__(self, starts: str = "play", seed: int = 0, reset_s: float = 10.0, camera: bool = False) -> None:
        super().__init__(_scene(), pointing_down(*HOME, ROD), starts, seed, reset_s)
        self._has_camera = camera

    def start(self, watchdog_s: float) -> Vector:
        return np.concatenate(list(tool_place(self.data.ctrl[None], ROD).values()))

    def send(self, targets: Vector) -> None:
        x, y, z = targets.tolist()
        with self.lock:
            self.data.ctrl[:] = pointing_down(x, y, z, ROD)

    def sensors(self) -> Mapping[str, Sensor]:
        tracker = Tracker(self, {"block_x": "m", "block_y": "m", "block_angle": "rad"}, _block_pose)
        return {"tracker": tracker} | ({"front": Camera(self)} if self._has_camera else {})

    def arrange(self, random: np.random.Generator) -> None:
        """As gym-pusht draws its starts, but clear of the rod and inside the rim, as a person would put it down."""
        outline = np.concatenate(layout.BLOCK_PARTS)
        rod = (self.data.site("tip").xpos[:2] - CORNER) / METRES
        while True:
            centre, angle = random.uniform(100, 400, 2) + layout.BLOCK_CENTRE, random.uniform(-math.pi, math.pi)
            pose = [*layout.to_table(-np.array(layout.BLOCK_CENTRE), [*centre, angle]), angle]
            corners = layout.to_table(outline, pose)
            if corners.min() > _RIM and corners.max() < layout.SIZE - _RIM and math.dist(centre, rod) > 95:
                self.data.qpos[_BLOCK] = to_metres(np.array(pose))
                return

    def at_goal(self, positions: Vector) -> bool:
        pose = positions[_BLOCK]
        return layout.at_goal(np.array([0, 0, *(pose[:2] - CORNER) / METRES, pose[2]]))

    def posed(self, rod: Vector, block: Vector) -> Vector:
        """The positions that show the rod at (x, y) and the block at (x, y, angle)."""
        positions = np.array([*pointing_down(rod[0], rod[1], HOME[2], ROD), 0, 0, 0, 0])
        positions[_BLOCK] = block
        return positions


def to_metres(poses: Vector) -> Vector:
    """Push-T's (..., 2) places or (..., 3) poses → the table's."""
    return np.concatenate([CORNER + METRES * poses[..., :2], poses[..., 2:]], axis=-1)


def _block_pose(positions: Vector) -> Vector:
    return np.array([positions[6], positions[7], positions[9] % math.tau])


def _scene() -> mujoco.MjSpec:
    spec = arm_on_table()
    spec.option.timestep = 0.004
    world, half = spec.worldbody, METRES * layout.SIZE / 2
    centre = CORNER + half
    for geom in spec.geoms:
        geom.rgba, geom.material = (0.6, 0.6, 0.62, 1), ""

    # Only the block collides. Of two geoms, the one of higher priority sets the friction and the softness.
    radius = METRES * layout.PUSHER_RADIUS
    flange = spec.site("attachment_site")
    tool = flange.parent.add_body(name="tool", pos=flange.pos, quat=flange.quat, gravcomp=1)
    rod = {"type": mujoco.mjtGeom.mjGEOM_CAPSULE, "size": (radius, 0, 0), "rgba": (0.25, 0.25, 0.25, 1), "mass": 0.2}
    touching = {"contype": 0, "conaffinity": 1, "priority": 1}
    tool.add_geom(fromto=(0, 0, 0, 0, 0, ROD), friction=(0.2, 0, 0), solref=(0.01, 1), **rod, **touching)
    tool.add_site(name="tip", pos=(0, 0, ROD))
    world.add_geom(type=_PLANE, size=(3, 3, 1), rgba=(0.85, 0.85, 0.85, 1), friction=(FRICTION, 0, 0), **touching)
    for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1)):
        edge = centre - (half - METRES * _RIM) * np.array([x, y])
        foam = {"condim": 1, "solref": (0.02, 3), "solimp": (0.7, 0.7, 0.001, 0.5, 2), "rgba": (0, 0, 0, 0)}
        world.add_geom(type=_PLANE, size=(1, 1, 1), pos=(*edge, 0), zaxis=(x, y, 0), **foam, **touching)
        size = (0.005 + half * abs(y), 0.005 + half * abs(x), 0.003)
        place = (*edge - 0.005 * np.array([x, y]), 0.003)
        world.add_geom(type=_BOX, size=size, pos=place, rgba=(0.35, 0.35, 0.35, 1), contype=0, conaffinity=0)

    block = world.add_body(name="block", pos=(0, 0, _BLOCK_HEIGHT / 2))
    for axis in np.eye(3):
        block.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis, limited=False, armature=0)
    block.add_joint(axis=(0, 0, 1), limited=False, armature=0)
    parts = METRES * np.array(layout.BLOCK_PARTS, float)
    areas = np.ptp(parts, axis=1).prod(axis=1)
    for part, area in zip(parts, areas, strict=True):
        halves, mass = (*np.ptp(part, axis=0) / 2, _BLOCK_HEIGHT / 2), _BLOCK_MASS * area / areas.sum()
        block.add_geom(
            type=_BOX, size=halves, pos=(*part.mean(axis=0), 0), mass=mass, rgba=(0.9, 0.25, 0.1, 1), conaffinity=0
        )

    # 45° above the table, facing the arm.
    world.add_camera(pos=(centre[0] + 0.8, 0, 0.75), xyaxes=(0, 1, 0, -1, 0, 1), fovy=36)
    spec.visual.headlight.ambient, spec.visual.headlight.specular = (0.6,) * 3, (0,) * 3
    quality = spec.visual.quality
    quality.numslices, quality.numstacks, quality.numquads, quality.shadowsize, quality.offsamples = 10, 2, 1, 0, 4
    spec.visual.global_.offwidth = spec.visual.global_.offheight = CAMERA_SIZE
    return spec
