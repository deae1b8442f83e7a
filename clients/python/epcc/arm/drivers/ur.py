"""Universal Robots arms, through ur_rtde."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

import numpy as np
import rtde_control
import rtde_receive

from epcc.arm.drivers.gripper import WithGripper
from epcc.arm.drivers.pose import DEFAULT_ROTATION_NEAR, POSE, POSITION, ContinuousRotation, arm_units, joint_names
from epcc.arm.drivers.ur_grippers import DigitalGripper, Robotiq
from epcc.arm.drivers.ur_kinematics import Kinematics, identify
from epcc.arm.robot import Reading, Vector

JOINTS = joint_names(6)
_SAFETY_BITS = {
    7: "emergency stop",
    2: "protective stop",
    4: "safeguard stop",
    8: "safety violation",
    9: "safety fault",
    3: "recovery mode",
    10: "safety stop",
}
_RUNNING = 7  # a robot mode
_PLAYING = 2  # a runtime state
_OTHER_PROGRAM = "The UR is running another program. Stop it on the pendant"
_SCRIPT_ENDED = "the control script has ended, by the watchdog, the pendant or a pose out of reach"
_SILENT_S = 0.5
_UPLOAD_S = 5.0


class UniversalRobot(WithGripper):
    def __init__(
        self,
        host: str,
        *,
        control: str = "joints",
        rate_hz: float = 125.0,
        lookahead_s: float = 0.1,
        gain: float = 300.0,
        rotation_near: Sequence[float] = DEFAULT_ROTATION_NEAR,
        dh_lengths: Sequence[float] | None = None,
        gripper: str | None = None,
        gripper_port: int = 63352,
        gripper_speed: float = 1.0,
        gripper_force: float = 0.25,
        gripper_output: int | None = None,
        gripper_shut_level: bool = True,
    ) -> None:
        if not host:
            raise ValueError("host needs the controller's address")
        if control not in ("joints", "tool"):
            raise ValueError(f"control is 'joints' or 'tool', not {control!r}")
        if gripper not in (None, "robotiq", "digital"):
            raise ValueError(f"gripper is 'robotiq' or 'digital', not {gripper!r}")
        if (gripper == "digital") != (gripper_output is not None):
            raise ValueError("gripper = 'digital' and gripper_output go together")
        if not (0 < rate_hz <= 500 and 0.03 <= lookahead_s <= 0.2 and 100 <= gain <= 2000):
            raise ValueError("The controller takes rate_hz up to 500, lookahead_s 0.03 to 0.2, and gain 100 to 2000")
        self.rate_hz = rate_hz
        self.units = arm_units(JOINTS)
        self.commands = JOINTS if control == "joints" else POSE
        self._by_joints = control == "joints"
        self._tuning = (0.0, 0.0, 1 / rate_hz, lookahead_s, gain)  # speed and acceleration come first, and are ignored
        self._rotation = ContinuousRotation(rotation_near)
        self._dh_lengths = dh_lengths
        self._kinematics: Kinematics | None = None
        self._in_control = self._script_ended = False
        self._stamp, self._stamped_at = math.nan, time.monotonic()
        with ExitStack() as connections:
            connections.callback(super().close)
            try:
                self._receive = rtde_receive.RTDEReceiveInterface(host)
                connections.callback(self._receive.disconnect)
                self._check_ready()
                if self._receive.getRuntimeState() == _PLAYING:  # the control interface would end it
                    raise OSError(_OTHER_PROGRAM)
                if gripper == "robotiq":
                    self._mount(Robotiq(host, gripper_port, gripper_speed, gripper_force))
                elif gripper_output is not None:
                    self._mount(DigitalGripper(host, self._receive, gripper_output, gripper_shut_level))
                self._control = rtde_control.RTDEControlInterface(host)
                self._uploaded = True
                connections.callback(self._control.disconnect)
                connections.callback(self._end_script)
                self._identify()
                self._control.zeroFtSensor()  # only here: after a hold for too much force, it would hide the contact
                self._end_script()
            except RuntimeError as error:
                raise OSError(f"Cannot connect to the UR controller at {host}: {error}") from error
            self._connections = connections.pop_all()

    def implied(self, targets: Vector) -> Mapping[str, Vector]:
        return dict(zip(POSITION, self._kinematics.position(targets[:, :6]), strict=True)) if self._kinematics else {}

    def stop(self) -> None:
        self._in_control = self._script_ended = False
        self._end_script()

    def close(self) -> None:
        self._connections.close()

    def _read_arm(self) -> Reading:
        if (stamp := self._receive.getTimestamp()) != self._stamp:
            self._stamp, self._stamped_at = stamp, time.monotonic()
        return Reading(
            dict(zip(JOINTS + POSE, self._receive.getActualQ() + self._pose(), strict=True)),
            age_s=time.monotonic() - self._stamped_at,
            force_n=math.hypot(*self._receive.getActualTCPForce()[:3]),
            stopped=self._why_stopped() or (_SCRIPT_ENDED if self._has_script_ended() else ""),
        )

    def _start_arm(self, watchdog_s: float) -> Vector:
        self._check_ready()
        if self._control.isProgramRunning() and not self._uploaded:
            raise OSError(_OTHER_PROGRAM)
        self._uploaded = True
        # This also clears the command register. A new script would obey the old target there, however far away.
        self._control.stopScript()
        if not (self._control.reuploadScript() and _soon(self._control.isProgramRunning, _UPLOAD_S)):
            raise OSError("The UR's control script did not start. Is the pendant in Remote Control?")
        self._identify()  # the TCP may have been changed
        if not self._control.setWatchdog(1 / watchdog_s):  # every servo command feeds it
            raise OSError("The UR did not take its watchdog")
        self._in_control, self._script_ended = True, False
        return np.array(self._receive.getActualQ() if self._by_joints else self._pose())

    def _send_arm(self, targets: Vector) -> bool:
        if not self._in_control or self._has_script_ended():
            return False
        servo = self._control.servoJ if self._by_joints else self._control.servoL
        self._script_ended = not servo(targets.tolist(), *self._tuning)
        return not self._script_ended

    def _pose(self) -> list[float]:
        pose: list[float] = self._receive.getActualTCPPose()
        return [*pose[:3], *self._rotation.follow(np.array(pose[3:])).tolist()]

    def _identify(self) -> None:
        if self._by_joints:
            tool = self._control.getTCPOffset()[:3]
            joints, pose = self._receive.getActualQ(), self._receive.getActualTCPPose()
            self._kinematics = identify(np.array(joints), np.array(pose[:3]), tool, self._dh_lengths)

    def _why_stopped(self) -> str:
        if not self._receive.isConnected():
            return "the connection was lost"
        bits = self._receive.getSafetyStatusBits()
        for bit, reason in _SAFETY_BITS.items():
            if bits >> bit & 1:
                return reason
        return "" if self._receive.getRobotMode() == _RUNNING else "it is off, or its brakes are on"

    def _has_script_ended(self) -> bool:
        """Remembered, for a paused script can resume, and ur_rtde may start one without a watchdog on reconnecting."""
        self._script_ended |= self._in_control and not self._control.isProgramRunning()
        return self._script_ended

    def _is_talking(self) -> bool:
        stamp = self._receive.getTimestamp()
        return _soon(lambda: self._receive.getTimestamp() != stamp, _SILENT_S)

    def _check_ready(self) -> None:
        if reason := self._why_stopped() or ("" if self._is_talking() else "its controller is silent"):
            raise OSError(f"The UR is not ready: {reason}")

    def _end_script(self) -> None:
        # These calls would wait minutes for someone else's program, or over a dead link, which the watchdog sees to.
        ours, self._uploaded = self._uploaded, False
        if ours and self._control.isProgramRunning() and self._is_talking():
            self._control.servoStop()
            self._control.stopScript()  # and with it the watchdog


def _soon(test: Callable[[], bool], limit_s: float) -> bool:
    deadline = time.monotonic() + limit_s
    while not test():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True
