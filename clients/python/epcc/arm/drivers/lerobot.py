"""Any LeRobot `Robot` object. lerobot itself is never imported."""

import math
import pkgutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from epcc.arm.drivers.background import Mailbox, Poller, Watchdog
from epcc.arm.robot import Reading, Robot, Sensor, Vector
from epcc.data.frames import Pixels

_RATES = (".vel", ".torque")  # holding one of these at its last value would not be holding still
_GLITCH_S = 0.2  # a serial bus loses a packet now and then
_TORQUE_OFF = "disable_torque_on_disconnect"


class LeRobot(Robot):
    def __init__(
        self,
        robot: object,
        *,
        rate_hz: float = 60.0,
        units: Mapping[str, str] | None = None,
        grips: Collection[str] | None = None,
        torque_off_on_close: bool = False,
    ) -> None:
        if not rate_hz > 0:
            raise ValueError("rate_hz must be above 0")
        self._robot = _resolve(robot)
        # At once, for a LeRobot robot also disconnects when it is collected. Two-armed ones hold a robot for each arm.
        for part in (self._robot, *vars(self._robot).values()):
            if hasattr(getattr(part, "config", None), _TORQUE_OFF):
                setattr(part.config, _TORQUE_OFF, torque_off_on_close)
        observed, actions = self._robot.observation_features, self._robot.action_features
        numbers = [name for name, kind in observed.items() if not isinstance(kind, tuple)]
        self._cameras = [name for name, kind in observed.items() if isinstance(kind, tuple) and kind[2:] == (3,)]
        self._at_rest = {name: 0.0 for name in actions if name.endswith(_RATES)}
        self.rate_hz = rate_hz
        self.commands = [name for name in actions if name not in self._at_rest]
        self.grips = [name for name in self.commands if "gripper" in name] if grips is None else grips
        self.units = dict.fromkeys(numbers, "") | dict(units or {})
        if not self.commands:
            raise ValueError("This LeRobot robot has no position among its actions")
        _check_among("Each action must be a number that the robot also observes", self.commands, numbers)
        _check_among("units names the robot's values", self.units, numbers)
        _check_among("grips names the robot's actions", self.grips, self.commands)
        self._pending = Mailbox[dict[str, float]]()
        self._in_force: dict[str, float] = {}
        self._watchdog = Watchdog(math.inf)
        self._in_control = False
        if not self._robot.is_connected:
            self._robot.connect(calibrate=False)  # calibrating cuts the torque, and waits for the keyboard
        try:
            if not self._robot.is_calibrated:
                raise OSError("This LeRobot robot is not calibrated. Run lerobot-calibrate")
            self._poller = Poller(self._exchange, 2 / rate_hz)  # `send` sets the pace, while there is one
        except BaseException:
            self._robot.disconnect()
            raise

    def read(self) -> Reading:
        seen, age_s = self._poller.newest, self._poller.age_s
        fault = self._poller.fault if age_s > _GLITCH_S else ""
        return Reading(
            {name: float(seen[name]) for name in self.units},
            age_s=age_s,
            stopped=fault or (self._watchdog.fault if self._in_control else ""),
        )

    def start(self, watchdog_s: float) -> Vector:
        # A grip that was told to stay where it is measured would stop squeezing.
        targets = self._poller.wait() | {name: self._in_force[name] for name in self.grips if name in self._in_force}
        self._watchdog, self._in_control = Watchdog(watchdog_s), True
        return np.array([targets[name] for name in self.commands], float)

    def send(self, targets: Vector) -> None:
        if self._in_control:
            self._pending.put(dict(zip(self.commands, targets.tolist(), strict=True)))
            self._poller.wake()

    def stop(self) -> None:
        self._in_control = False  # the motors hold their last targets
        self._pending.take()

    def close(self) -> None:
        self.stop()
        if self._poller.close() and self._robot.is_connected:
            self._robot.disconnect()

    def sensors(self) -> Mapping[str, Sensor]:
        return {name: _Camera(self._poller, name) for name in self._cameras}

    def _exchange(self) -> dict[str, Any]:
        """One thread does both, for they share a bus."""
        # The watchdog is fed here, so that after a stalled observation the arm does not leap to the newest target.
        if (targets := self._pending.take()) and self._watchdog.feed():
            self._robot.send_action(targets | self._at_rest)
            self._in_force = targets
        return dict(self._robot.get_observation())


class _Camera(Sensor):
    def __init__(self, poller: Poller[dict[str, Any]], name: str) -> None:
        self._poller, self._name = poller, name
        self._last: object = None

    def read(self) -> Mapping[str, Pixels]:
        with suppress(OSError):  # which the robot reports, if it lasts
            self._poller.wait()
        # LeRobot hands out the same array until its camera has another, so a frozen one would look fresh.
        last, self._last = self._last, self._poller.newest[self._name]
        return {} if self._last is last else {self._name: np.asarray(self._last)}


def _resolve(robot: Any) -> Any:
    if isinstance(path := robot, str):
        try:
            robot = pkgutil.resolve_name(path)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(f"Cannot import the LeRobot robot {path!r}: {error}") from error
    if isinstance(robot, type) or (callable(robot) and not hasattr(robot, "send_action")):
        robot = robot()
    if not hasattr(robot, "send_action"):
        raise ValueError(f"robot must be a LeRobot Robot, or a function that makes one, not {type(robot).__name__}")
    return robot


def _check_among(rule: str, names: Collection[str], known: Collection[str]) -> None:
    if strays := [name for name in names if name not in known]:
        raise ValueError(f"{rule}: {', '.join(strays)} is not one of {', '.join(known)}")
