"""Franka arms, through franky: a spring at the tool, whose far end follows the targets."""

import math
import threading
import time
from collections.abc import Sequence

import franky
import numpy as np

from epcc.arm.drivers.background import Poller, Watchdog
from epcc.arm.drivers.gripper import Grip, Gripper, WithGripper
from epcc.arm.drivers.pose import (
    DEFAULT_ROTATION_NEAR,
    POSE,
    ContinuousRotation,
    arm_units,
    joint_names,
    to_quaternion,
    to_rotation,
)
from epcc.arm.robot import Reading, Vector

JOINTS = joint_names(7)
_STOPPED_MODES = {
    franky.RobotMode.UserStopped: "the user stop is pressed",
    franky.RobotMode.Guiding: "it is being guided by hand",
    franky.RobotMode.Other: "it is not ready. Are its joints unlocked?",
}
# They share no base class.
_FAILURES = (
    RuntimeError,
    franky.CommandException,
    franky.ControlException,
    franky.IncompatibleVersionException,
    franky.InvalidOperationException,
    franky.NetworkException,
    franky.ProtocolException,
    franky.RealtimeException,
)
_POSTURE_STIFFNESS = 10.0  # Nm/rad, against the elbow's drift
_POLL_S = 0.004


class Franka(WithGripper):
    rate_hz = 100.0  # franky closes the 1 kHz loop itself, outside Python

    def __init__(
        self,
        host: str,
        *,
        stiffness: float = 1000.0,
        rotational_stiffness: float = 50.0,
        collision_force_n: float = 30.0,
        collision_torque_nm: float = 20.0,
        realtime: bool = True,
        rotation_near: Sequence[float] = DEFAULT_ROTATION_NEAR,
        gripper: bool = False,
        gripper_speed: float = 0.1,
        gripper_force_n: float = 30.0,
    ) -> None:
        if not host:
            raise ValueError("host needs the controller's address")
        if not (0 < stiffness <= 3000 and 0 < rotational_stiffness <= 300):
            raise ValueError("stiffness is above 0 and up to 3000 N/m; rotational_stiffness up to 300 Nm/rad")
        self.units = arm_units(JOINTS)
        self.commands = POSE
        self._stiffness = {"translational_stiffness": stiffness, "rotational_stiffness": rotational_stiffness}
        self._rotation = ContinuousRotation(rotation_near)
        self._tracker: franky.CartesianImpedanceTracker | None = None
        self._watchdog = Watchdog(math.inf)
        self._ended = ""  # why control was lost, until `stop`
        self._changing_control = threading.Lock()
        self._stamp, self._stamped_at = math.nan, time.monotonic()
        try:
            self._robot = franky.Robot(
                host,
                default_force_threshold=collision_force_n,
                default_torque_threshold=collision_torque_nm,
                realtime_config=franky.RealtimeConfig.Enforce if realtime else franky.RealtimeConfig.Ignore,
            )
            if gripper:
                self._mount(Hand(host, gripper_speed, gripper_force_n))
            self._poller = Poller(self._watch, _POLL_S)  # out of control, reading the state waits for the network
        except _FAILURES as error:
            raise OSError(f"Cannot connect to the Franka at {host}: {error}") from error

    def stop(self) -> None:
        with self._changing_control:
            self._end_control()
            self._ended = ""

    def close(self) -> None:
        self.stop()
        self._poller.close()
        super().close()
        self._gripper = None
        del self._robot  # which is the only way to disconnect, and the controller takes one client

    def _read_arm(self) -> Reading:
        state = self._poller.newest
        return Reading(
            dict(zip(JOINTS + POSE, [*state.q.tolist(), *self._pose(state.O_T_EE).tolist()], strict=True)),
            age_s=max(0.0, time.monotonic() - self._stamped_at),
            force_n=math.hypot(*state.O_F_ext_hat_K[:3]),
            stopped=_STOPPED_MODES.get(state.robot_mode) or self._ended or self._poller.fault,
        )

    def _start_arm(self, watchdog_s: float) -> Vector:
        self.stop()
        with self._changing_control:
            try:
                state = self._robot.state
                if reason := _STOPPED_MODES.get(state.robot_mode):
                    raise OSError(f"The Franka cannot start: {reason}")
                if state.robot_mode == franky.RobotMode.Reflex:
                    self._robot.recover_from_errors()
                posture = franky.PostureTask(state.q, _POSTURE_STIFFNESS)
                tracker = franky.CartesianImpedanceTracker(self._robot, posture_task=posture, **self._stiffness)
            except _FAILURES as error:
                raise OSError(f"The Franka cannot start: {error}") from error
            self._watchdog, self._tracker = Watchdog(watchdog_s), tracker
        self._poller.wait()  # which was kept waiting
        return self._pose(state.O_T_EE)

    def _send_arm(self, targets: Vector) -> bool:
        tracker = self._tracker
        if tracker is None or not tracker.is_running or not self._watchdog.feed():
            return False
        # No velocity is fed forward: if all of Python stalls, the arm must settle at its last target.
        tracker.set_target(franky.Affine(targets[:3], to_quaternion(targets[3:])))
        return True

    def _pose(self, pose: franky.Affine) -> Vector:
        return np.append(pose.translation, self._rotation.follow(to_rotation(pose.quaternion)))

    def _watch(self) -> franky.RobotState:
        with self._changing_control:
            if self._tracker and (self._watchdog.fault or not self._tracker.is_running):
                self._ended = self._watchdog.fault if self._tracker.is_running else ""
                failure = self._end_control()
                self._ended = self._ended or failure or "control has ended"
        state = self._robot.state
        if (stamp := state.time.to_sec()) != self._stamp:
            self._stamp, self._stamped_at = stamp, time.monotonic()
        return state

    def _end_control(self) -> str:
        """Hands the arm back to its own controller, at rest. Returns the first line of what had gone wrong."""
        tracker, self._tracker = self._tracker, None
        try:
            if tracker:
                tracker.stop()
        except _FAILURES as error:
            return str(error).partition("\n")[0]
        return ""


class Hand(Gripper):
    """It cannot be interrupted, refuses a second grasp, and lets go if told to stop. Homing would open it."""

    def __init__(self, host: str, speed: float, force_n: float) -> None:
        if not (speed > 0 and force_n > 0):
            raise ValueError("gripper_speed and gripper_force_n must be above 0")
        self._hand = franky.Gripper(host)
        self._speed, self._force_n = speed, force_n
        self._motion: franky.BoolFuture | None = None
        self._width = self._hand.max_width
        if self._width <= 0:
            raise OSError("The Franka Hand is not homed. Empty it, and home it in Desk")
        super().__init__(_POLL_S)

    def _measure(self) -> Grip:
        if self._motion and self._motion.wait(0):
            motion, self._motion = self._motion, None
            if not motion.get():
                raise OSError("the hand could not finish its move")
        state = self._hand.state
        position = min(max(1 - state.width / self._width, 0.0), 1.0)
        return Grip(position, float(state.is_grasped or position > 0.05))  # unless wide open, it may hold something

    def _is_busy(self) -> bool:
        return self._motion is not None

    def _command(self, target: float) -> None:
        if target:  # an object of any width counts as grasped, or the hand would stop squeezing
            self._motion = self._hand.grasp_async(0.0, self._speed, self._force_n, self._width, self._width)
        else:
            self._motion = self._hand.move_async(self._width, self._speed)
