"""What a driver provides. A task file names a subclass, and its `options` are the constructor's keywords.

Values go by name. The built-in drivers use `joint_1`, `joint_2`, ... (rad), `tool_x`, `tool_y`, `tool_z` (m, in the
base's frame), `tool_rx`, `tool_ry`, `tool_rz` (a rotation vector, rad) and `gripper` (share: 0 is open, 1 shut).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from epcc.data.frames import Pixels

Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Reading:
    values: Mapping[str, float]  # every one of the robot's `units`, as measured
    age_s: float = 0.0  # since the arm last sent anything new
    force_n: float | None = None  # on the tool, where the arm can tell
    stopped: str = ""  # why the arm has stopped itself, as in a protective stop


class Sensor(ABC):
    """A camera or a pose tracker. It is read on a thread of its own, so it may block."""

    # Of the numbers that it gives. One that is left out is taken to be in the task's unit.
    units: Mapping[str, str] = MappingProxyType({})

    @abstractmethod
    def read(self) -> Mapping[str, float | Pixels] | Pixels:
        """Wait for the next measurement: numbers and RGB frames by name, or one frame for the sensor's own name.

        Leave out what is not in view.
        """

    def close(self) -> None:  # noqa: B027
        pass


class Robot(ABC):
    """An arm. Constructing it connects, and moves nothing. From then on only the servo loop calls it."""

    rate_hz: float  # of `send`
    units: Mapping[str, str]  # of each value that `read` gives
    commands: Sequence[str]  # the values that `send` sets, in order
    grips: Collection[str] = ()  # the commands that squeeze: they may stay short of their targets, and never let go

    @abstractmethod
    def read(self) -> Reading:
        """The newest state, without waiting."""

    @abstractmethod
    def start(self, watchdog_s: float) -> Vector:
        """Take control, and have the arm stop itself if `send` pauses for `watchdog_s`.

        Returns the targets that keep it as it is; for a grip, the one in force. It may be called again after `stop`.
        """

    @abstractmethod
    def send(self, targets: Vector) -> None:
        """Where to be one period from now, for each of `commands`. It must not wait for the period to pass."""

    @abstractmethod
    def stop(self) -> None:
        """Come to rest and give up control. The arm keeps its torque, and the gripper its grip."""

    def close(self) -> None:  # noqa: B027
        pass

    def implied(self, targets: Vector) -> Mapping[str, Vector]:
        """Targets (n, commands) → other values (n,) that follow from them, such as the tool's place from the joints.

        A limit on one of these keeps commands inside it. Any other value's limit can only be watched.
        """
        return {}

    def sensors(self) -> Mapping[str, Sensor]:
        """Those that come with the robot, by name."""
        return {}


class Simulated(Robot):
    """A robot that can run faster than real time. Its sensors are then read directly, once a control step."""

    @abstractmethod
    def use_clock(self, now: Callable[[], float]) -> None:
        """Keep to this clock (s) in place of the real one, and never wait."""
