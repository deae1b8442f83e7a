"""A gripper beside an arm. All its I/O is on a poller's thread. Positions are shares: 0 is open, 1 shut."""

import math
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from epcc.arm.drivers.background import Mailbox, Poller
from epcc.arm.drivers.pose import GRIPPER
from epcc.arm.robot import Reading, Robot, Vector

_SLOWEST_S = (
    0.15  # between a sound gripper's reports. Until then the age is the arm's, which speeds are worked out from
)
_ECHO_S = 0.2  # for a gripper's state to show a command


class Grip(NamedTuple):
    position: float
    target: float  # the one in force: fingers on an object stay short of it, and that is what squeezes


class Gripper(ABC):
    """It is told nothing until its target changes. Unless a subclass says otherwise, it only opens or shuts."""

    def __init__(self, pause_s: float) -> None:
        self._pending = Mailbox[float]()
        self._commanded, self._commanded_at = 0.0, -math.inf
        self.poller = Poller(self._exchange, pause_s)
        self._target = self.poller.newest.target

    def take_over(self) -> float:
        """The target in force. The operator may have changed it."""
        self._pending.take()
        self._target = self.poller.wait().target
        return self._target

    def send(self, share: float) -> None:
        target = self._nearest(min(max(share, 0.0), 1.0))
        if target != self._target:
            self._target = target
            self._pending.put(target)
            self.poller.wake()

    def close(self) -> None:
        self.poller.close()

    def _exchange(self) -> Grip:
        try:
            position, target = self._measure()
            if time.monotonic() - self._commanded_at < _ECHO_S or self._is_busy():
                target = self._commanded
            wanted = None if self._is_busy() else self._pending.take()
            if wanted is not None and wanted != target:
                self._command(wanted)
                target = self._commanded = wanted
                self._commanded_at = time.monotonic()
        except Exception:
            self._pending.take()  # by the time it answers again, the arm is elsewhere
            raise
        return Grip(position, target)

    def _nearest(self, share: float) -> float:
        """The nearest target that it can take. The middle changes nothing, so that it cannot chatter."""
        return self._target if 0.4 <= share <= 0.6 else float(share > 0.5)

    def _is_busy(self) -> bool:
        return False

    @abstractmethod
    def _measure(self) -> Grip: ...

    @abstractmethod
    def _command(self, target: float) -> None: ...


class WithGripper(Robot):
    """An arm whose last command may be a gripper's. Subclasses see only the arm's own."""

    _gripper: Gripper | None = None

    def _mount(self, gripper: Gripper) -> None:
        self._gripper = gripper
        self.units = {**self.units, GRIPPER: "share"}
        self.commands = (*self.commands, GRIPPER)
        self.grips = (GRIPPER,)

    def read(self) -> Reading:
        arm = self._read_arm()
        if self._gripper is None:
            return arm
        poller = self._gripper.poller
        return replace(
            arm,
            values={**arm.values, GRIPPER: poller.newest.position},
            age_s=max(arm.age_s, poller.age_s - _SLOWEST_S),
            stopped=arm.stopped or poller.fault,
        )

    def start(self, watchdog_s: float) -> Vector:
        grips = [self._gripper.take_over()] if self._gripper else []  # first, for it waits
        return np.append(self._start_arm(watchdog_s), grips)

    def send(self, targets: Vector) -> None:
        if self._gripper is None:
            self._send_arm(targets)
        elif self._send_arm(targets[:-1]):
            self._gripper.send(float(targets[-1]))

    def close(self) -> None:
        if self._gripper:
            self._gripper.close()

    @abstractmethod
    def _read_arm(self) -> Reading: ...

    @abstractmethod
    def _start_arm(self, watchdog_s: float) -> Vector: ...

    @abstractmethod
    def _send_arm(self, targets: Vector) -> bool:
        """Whether the arm took them. One that has stopped is not where the plan would let go."""
