"""The UR5e's model and its kinematics. Lengths are in metres, in the base's frame."""

import math
from importlib.resources import files

import mujoco
import numpy as np

from epcc.arm.robot import Vector

JOINTS = tuple(f"joint_{number}" for number in range(1, 7))
TOOL = ("tool_x", "tool_y", "tool_z")
_SHOULDER, _UPPER_ARM, _FOREARM, _SIDEWAYS, _WRIST, _FLANGE = 0.163, 0.425, 0.392, 0.134, 0.1, 0.1
_STIFFENING = 10  # of the published servos, which lag by 0.2 s where a real one's are nearly rigid
_SERVO_LAG_S = 0.03


def description(name: str) -> mujoco.MjSpec:
    """One of the MuJoCo Menagerie's models, as OGBench ships them, without its visual meshes."""
    spec = mujoco.MjSpec.from_file(str(files("ogbench") / "manipspace/descriptions" / name))
    for element in [*(geom for geom in spec.geoms if geom.group == 2), *spec.lights, *spec.keys]:
        spec.delete(element)
    used = {geom.meshname for geom in spec.geoms}
    for mesh in [mesh for mesh in spec.meshes if (mesh.name or mesh.file.rpartition(".")[0]) not in used]:
        spec.delete(mesh)
    for geom in spec.geoms:
        geom.contype = geom.conaffinity = 0
    for body in spec.bodies[1:]:
        body.gravcomp = 1
    return spec


def arm_on_table() -> mujoco.MjSpec:
    spec = description("universal_robots_ur5e/ur5e.xml")
    spec.body("base").quat = (1, 0, 0, 0)
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    for servo in spec.actuators:
        servo.gainprm[0] *= _STIFFENING
        servo.forcelimited = mujoco.mjtLimited.mjLIMITED_FALSE  # each step of a stiff servo's target would saturate it
        servo.biasprm[1:3] = -servo.gainprm[0], -servo.gainprm[0] * _SERVO_LAG_S
    return spec


def pointing_down(x: float, y: float, z: float, tool_length: float) -> list[float]:
    """The joints that put the tool's tip there, upright and square to the base."""
    reach = math.sqrt(x * x + y * y - _SIDEWAYS**2)
    pan = math.atan2(y, x) - math.atan2(_SIDEWAYS, reach)
    out, up = reach - _WRIST, z + tool_length + _FLANGE - _SHOULDER
    elbow = math.acos((out * out + up * up - _UPPER_ARM**2 - _FOREARM**2) / (2 * _UPPER_ARM * _FOREARM))
    lift = -math.atan2(up, out) - math.atan2(_FOREARM * math.sin(elbow), _UPPER_ARM + _FOREARM * math.cos(elbow))
    return [pan, lift, elbow, -math.pi / 2 - lift - elbow, -math.pi / 2, pan]


def tool_place(joints: Vector, tool_length: float) -> dict[str, Vector]:
    """Joints (n, 6) → where the tool's tip is, each (n,)."""
    angles = joints[:, :5].T.copy()
    angles[1:4] = angles[1:4].cumsum(axis=0)
    cos, sin, tip = np.cos(angles), np.sin(angles), _FLANGE + tool_length
    bent = tip * sin[4]
    out = _UPPER_ARM * cos[1] + _FOREARM * cos[2] - _WRIST * sin[3] + bent * cos[3]
    up = _SHOULDER - _UPPER_ARM * sin[1] - _FOREARM * sin[2] - _WRIST * cos[3] - bent * sin[3]
    side = _SIDEWAYS + tip * cos[4]
    return dict(zip(TOOL, (out * cos[0] - side * sin[0], out * sin[0] + side * cos[0], up), strict=True))
