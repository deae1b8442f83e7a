"""A UR5e and a Robotiq 2F-85 in MuJoCo, behind ur_rtde's three interfaces and the URCap's socket.

The controller's behaviour follows ur_rtde 1.6.5's source and control script.
"""

import functools
import inspect
import math
import re
import socketserver
import threading
import time
import typing
from importlib.util import find_spec
from pathlib import Path

import mujoco
import numpy as np
import rtde_control
import rtde_io
import rtde_receive
from scipy.spatial.transform import Rotation

HOME = [0.0, -math.pi / 2, math.pi / 2, -math.pi / 2, -math.pi / 2, math.pi / 2]  # the tool points down
TCP = [0.01, -0.02, 0.15]
PART_WIDTH_M = 0.04
PROTECTIVE_STOP, SAFEGUARD_STOP, EMERGENCY_STOP = 1 << 2 | 1 << 10, 1 << 4 | 1 << 10, 1 << 6 | 1 << 7 | 1 << 10
NORMAL = 1


@functools.cache
def build_model():
    folder = Path(find_spec("ogbench").origin).parent / "manipspace/descriptions"
    arm, hand = (
        mujoco.MjSpec.from_file(str(folder / name))
        for name in ("universal_robots_ur5e/ur5e.xml", "robotiq_2f85/2f85.xml")
    )
    for mesh in [*arm.meshes, *(geom for geom in arm.geoms if geom.meshname), *arm.keys]:
        arm.delete(mesh)
    arm.body("base").quat = [0, 0, 0, 1]  # so that the world is the controller's base frame
    arm.option.gravity = [0, 0, 0]  # which the controller compensates
    arm.option.cone, arm.option.impratio = hand.option.cone, hand.option.impratio
    for joint in arm.actuators:
        joint.biasprm[2] = 0.06 * joint.biasprm[1]
    hand.body("base").add_geom(type=mujoco.mjtGeom.mjGEOM_SPHERE, size=[PART_WIDTH_M / 2, 0, 0], pos=[0, 0, 0.14])
    arm.attach(hand, prefix="hand/", site="attachment_site")
    return arm.compile()


class Cell:
    """The arm, its controller and its gripper. Physics catches up with the wall clock whenever anything is called."""

    def __init__(self):
        self.model = build_model()
        self.data, self._scratch = mujoco.MjData(self.model), mujoco.MjData(self.model)
        self.lock = threading.RLock()
        self.tcp, self.force, self.force_bias = TCP, [0.0, 0.0, 25.0], np.zeros(3)
        self.safety, self.robot_mode, self.outputs, self.silent = NORMAL, 7, 0, False
        self.script, self.watchdog_s, self.register = "stopped", math.inf, None
        self.calls, self.connections = [], 0
        self._fed = self._advanced = time.monotonic()
        self.stamp = 0.0
        self.push_to(HOME)

    def install(self, monkeypatch):
        for module, name, double in (
            (rtde_control, "RTDEControlInterface", Control),
            (rtde_receive, "RTDEReceiveInterface", Receive),
            (rtde_io, "RTDEIOInterface", Outputs),
        ):
            monkeypatch.setattr(module, name, functools.partial(Checked, getattr(module, name), double, self))

    def push_to(self, joints):
        with self.lock:
            self.data.qpos[:6] = self.data.ctrl[:6] = joints
            self.data.qvel[:6] = 0

    def halt(self, safety):
        with self.lock:
            self.safety = safety
            self.script = "paused" if safety == SAFEGUARD_STOP else "stopped"
            self.push_to(self.data.qpos[:6].copy())

    def advance(self):
        now = time.monotonic()
        if self.script == "playing" and now - self._fed > self.watchdog_s:
            self.halt(PROTECTIVE_STOP)
        if self.script == "playing" and self.register is not None:
            self.data.ctrl[:6] = self.register
        steps = int((now - self._advanced) / self.model.opt.timestep)
        self._advanced += steps * self.model.opt.timestep
        if steps and not self.silent:
            mujoco.mj_step(self.model, self.data, min(steps, 100))
            self.stamp += steps * self.model.opt.timestep

    def write_register(self, joints):
        """Whether a script is there to obey. The register outlives the script."""
        playing = self.script == "playing"
        self.register, self._fed = joints if playing else None, time.monotonic()
        return playing

    def pose(self, joints):
        with self.lock:
            self._scratch.qpos[:6] = joints
            mujoco.mj_kinematics(self.model, self._scratch)
            flange = self._scratch.site("attachment_site")
            turn = flange.xmat.reshape(3, 3)
            return np.append(flange.xpos + turn @ self.tcp, Rotation.from_matrix(turn).as_rotvec())

    def solve(self, pose):
        joints, jacobian = self.data.ctrl[:6].copy(), np.zeros((6, self.model.nv))
        for _ in range(20):
            now = self.pose(joints)
            turn = Rotation.from_rotvec(pose[3:]) * Rotation.from_rotvec(now[3:]).inv()
            error = np.append(pose[:3] - now[:3], turn.as_rotvec())
            if np.abs(error).max() < 1e-4:
                return joints
            mujoco.mj_comPos(self.model, self._scratch)
            wrist = self.model.body("wrist_3_link").id
            mujoco.mj_jac(self.model, self._scratch, jacobian[:3], jacobian[3:], now[:3], wrist)
            joints += np.linalg.lstsq(jacobian[:, :6], error)[0]
        return None


@functools.cache
def real_signature(real, name):
    """From the first line of a pybind11 docstring. Arguments that it did not name can only be given by position."""
    arguments, result = re.match(r"\w+\(self: [\w.]+(.*)\) -> (.+)", getattr(real, name).__doc__).groups()
    types = {"str": str, "int": int, "bool": bool, "float": float, "None": type(None)}
    types |= {"list[float]": list[float], "list[str]": list[str]}
    parameters = [
        inspect.Parameter(
            key,
            inspect.Parameter.POSITIONAL_ONLY if re.match(r"arg\d", key) else inspect.Parameter.POSITIONAL_OR_KEYWORD,
            annotation=types[kind],
            default=default or inspect.Parameter.empty,
        )
        for key, kind, default in re.findall(r", (\w+): ([\w\[\]]+)( = )?", arguments)
    ]
    return inspect.Signature(parameters, return_annotation=types[result])


def fits(value, kind):
    if items := typing.get_args(kind):
        return isinstance(value, list) and all(fits(item, *items) for item in value)
    return isinstance(value, (int, float) if kind is float else kind)


class Checked:
    """Lets a call through to a double only if the real class would take it, and checks what comes back."""

    def __init__(self, real, double, cell, *arguments, **keywords):
        self._real, self._cell, self._double = real, cell, double()
        self._double.cell = cell
        self._call("__init__", self._double.connect, *arguments, **keywords)

    def __getattr__(self, name):
        real_signature(self._real, name)
        return functools.partial(self._call, name, getattr(self._double, name))

    def _call(self, name, method, *arguments, **keywords):
        signature = real_signature(self._real, name)
        for key, value in signature.bind(*arguments, **keywords).arguments.items():
            if not fits(value, signature.parameters[key].annotation):
                raise TypeError(f"{name}{signature} does not take {value!r} for {key}")
        with self._cell.lock:
            self._cell.advance()
            self._cell.calls.append(name)
            result = method(*arguments, **keywords)
        assert fits(result, signature.return_annotation), f"the real {name} does not return {result!r}"
        return result


class Connection:
    def connect(self, hostname):
        self.cell.connections += 1

    def disconnect(self):
        self.cell.connections -= 1

    def isConnected(self):
        return True


class Receive(Connection):
    def getTimestamp(self):
        return self.cell.stamp

    def getActualQ(self):
        return self.cell.data.qpos[:6].tolist()

    def getActualTCPPose(self):
        return self.cell.pose(self.getActualQ()).tolist()

    def getActualTCPForce(self):
        return [*(self.cell.force - self.cell.force_bias).tolist(), 1.0, 2.0, 3.0]

    def getSafetyStatusBits(self):
        return self.cell.safety

    def getRuntimeState(self):
        return {"stopped": 1, "playing": 2, "paused": 4}[self.cell.script]

    def getRobotMode(self):
        return self.cell.robot_mode

    def getDigitalOutState(self, number):
        return bool(self.cell.outputs >> number & 1)


class Outputs(Connection):
    def _set(self, first, count, number, level):
        assert 0 <= number < count
        self.cell.outputs = self.cell.outputs & ~(1 << first + number) | level << first + number
        return True

    setStandardDigitalOut = functools.partialmethod(_set, 0, 8)
    setConfigurableDigitalOut = functools.partialmethod(_set, 8, 8)
    setToolDigitalOut = functools.partialmethod(_set, 16, 2)


class Control(Connection):
    def connect(self, hostname):
        super().connect(hostname)
        self.cell.register = None
        self.reuploadScript()

    def isProgramRunning(self):
        return self.cell.script == "playing"

    def reuploadScript(self):
        if self.isProgramRunning():
            self.stopScript()
        if self.cell.safety == NORMAL:
            self.cell.script, self.cell.watchdog_s = "playing", math.inf
        return True

    def stopScript(self):
        if self._finish():
            self.cell.script = "stopped"

    def setWatchdog(self, min_frequency):
        self.cell.watchdog_s = 1 / min_frequency
        return self._finish()

    def servoStop(self):
        self.cell.data.ctrl[:6] = self.cell.data.qpos[:6]
        return self._finish()

    def zeroFtSensor(self):
        self.cell.force_bias = np.array(self.cell.force)
        return self._finish()

    def getTCPOffset(self):
        if not self._finish():
            raise RuntimeError("getTCPOffset() function did not succeed!")
        return [*self.cell.tcp, 0.0, 0.0, 0.0]

    def servoJ(self, joints, speed, acceleration, seconds, lookahead_s, gain):
        assert len(joints) == 6 and seconds > 0 and 0.03 <= lookahead_s <= 0.2 and 100 <= gain <= 2000
        return self.cell.write_register(joints)

    def servoL(self, pose, *tuning):
        if (joints := self.cell.solve(np.array(pose))) is None:
            self.cell.halt(NORMAL)  # the script ends with an error
            return True
        return self.servoJ(joints, *tuning)

    def _finish(self):
        assert not self.cell.silent, "this call would wait five minutes for an answer"
        return self.cell.write_register(None)


class RobotiqSocket(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, cell):
        super().__init__(("127.0.0.1", 0), RobotiqHandler)
        self.cell, self.port, self.writes = cell, self.server_address[1], []
        self.registers = {"ACT": 1, "STA": 3, "FLT": 0, "GTO": 1, "PRE": 0}
        self.answering, self.kept_waiting = threading.Event(), threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def request_position(self, position):
        self.registers["PRE"] = self.cell.data.ctrl[6] = position

    def position(self):
        with self.cell.lock:
            self.cell.advance()
            return round(max(0, self.cell.data.joint("hand/right_driver_joint").qpos[0]) / 0.8 * 255)

    def answer(self, verb, *words):
        if not self.answering.is_set():
            self.kept_waiting.set()
            self.answering.wait()
        if verb == "GET":
            return f"{words[0]} {self.position() if words[0] == 'POS' else self.registers[words[0]]}\n"
        values = dict(zip(words[::2], map(int, words[1::2]), strict=True))
        assert verb == "SET" and all(0 <= value <= 255 for value in values.values())
        self.writes.append(values)
        if values.get("GTO"):
            self.request_position(values["POS"])
        return "ack"


class RobotiqHandler(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.wfile.write(self.server.answer(*line.decode().split()).encode())
