"""Grippers on a Universal Robots controller."""

import socket

import rtde_io
import rtde_receive

from epcc.arm.drivers.gripper import Grip, Gripper

_FULL = 255  # of a Robotiq's position, speed and force
_ACTIVE = 3
_FIRST_MAJOR_FAULT = 10  # lower codes clear by themselves
_POLL_S = 0.01
_TIMEOUT_S = 2.0


class Robotiq(Gripper):
    """Through the text socket of Robotiq's URCap. It never activates the gripper, for that sweeps the fingers."""

    def __init__(self, host: str, port: int, speed: float, force: float) -> None:
        if not (0 <= speed <= 1 and 0 <= force <= 1):
            raise ValueError("gripper_speed and gripper_force are shares of the gripper's range, from 0 to 1")
        self._host, self._port = host, port
        self._effort = f"SPE {round(speed * _FULL)} FOR {round(force * _FULL)}"
        self._socket: socket.socket | None = None
        super().__init__(_POLL_S)

    def close(self) -> None:
        super().close()
        self._hang_up()

    def _exchange(self) -> Grip:
        try:
            return super()._exchange()
        except OSError as error:
            self._hang_up()  # so that a late answer is not taken for the next one
            raise OSError(f"Robotiq gripper at {self._host}:{self._port}: {error}") from error

    def _nearest(self, share: float) -> float:
        return round(share * _FULL) / _FULL

    def _measure(self) -> Grip:
        if self._get("STA") != _ACTIVE:
            raise OSError("it is not activated. Empty it, and activate it on the pendant")
        if (code := self._get("FLT")) >= _FIRST_MAJOR_FAULT:
            raise OSError(f"it reports fault {code}. Empty it, and activate it again on the pendant")
        position = self._get("POS") / _FULL
        return Grip(position, self._get("PRE") / _FULL if self._get("GTO") else position)

    def _command(self, target: float) -> None:
        if (answer := self._ask(f"SET POS {round(target * _FULL)} {self._effort} GTO 1")) != "ack":
            raise OSError(f"it answered a command with {answer!r}")

    def _get(self, name: str) -> int:
        answer = self._ask(f"GET {name}")
        value = answer.removeprefix(f"{name} ")
        if not value.isdecimal():  # it is "?" in an emergency stop
            raise OSError(f"it answered GET {name} with {answer!r}. Is it powered?")
        return int(value)

    def _ask(self, line: str) -> str:
        self._socket = self._socket or socket.create_connection((self._host, self._port), _TIMEOUT_S)
        self._socket.sendall(f"{line}\n".encode())
        answer = self._socket.recv(1024)  # a few bytes, in one packet; "ack" has no line end to wait for
        if not answer:
            raise OSError("it closed the connection")
        return answer.decode(errors="replace").strip()

    def _hang_up(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None


class DigitalGripper(Gripper):
    """A valve or a relay on one output. Its position is that output's state."""

    def __init__(self, host: str, receive: rtde_receive.RTDEReceiveInterface, output: int, shut_level: bool) -> None:
        if output not in range(18):
            raise ValueError("gripper_output is 0 to 7 (standard), 8 to 15 (configurable), or 16 or 17 (the tool's)")
        self._io = rtde_io.RTDEIOInterface(host)
        self._receive, self._output, self._shut_level = receive, output, shut_level
        super().__init__(_POLL_S)

    def close(self) -> None:
        super().close()
        self._io.disconnect()

    def _measure(self) -> Grip:
        shut = float(self._receive.getDigitalOutState(self._output) == self._shut_level)
        return Grip(shut, shut)

    def _command(self, target: float) -> None:
        bank, number = divmod(self._output, 8)
        write = (self._io.setStandardDigitalOut, self._io.setConfigurableDigitalOut, self._io.setToolDigitalOut)[bank]
        write(number, bool(target) == self._shut_level)
