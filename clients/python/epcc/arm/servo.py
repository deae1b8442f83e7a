"""The servo loop's tick: read the arm, check, and send the next command. It knows no network or camera."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import isfinite
from typing import NamedTuple

import numpy as np

from epcc.arm.holds import Held
from epcc.arm.limiter import Limiter
from epcc.arm.robot import Reading, Robot
from epcc.arm.rules import Rules, check_start
from epcc.arm.watch import Watch
from epcc.models.robot import RobotSettings

_HUNG_S = 30.0  # in one call of the driver


class Ramp(NamedTuple):
    origin: list[float]
    goal: list[float]
    start: float = 0.0  # s
    seconds: float = 0.0

    def at(self, now: float) -> list[float]:
        if now >= self.start + self.seconds or not self.seconds:
            return self.goal
        share = max(0.0, now - self.start) / self.seconds
        return [old + share * (new - old) for old, new in zip(self.origin, self.goal, strict=False)]


class Servo:
    """Any thread may set `ramp` or call `hold` and `fail`, none of which waits."""

    def __init__(self, robot: Robot, rules: Rules, settings: RobotSettings, reading: Reading) -> None:
        self.reading = reading
        self.active = False  # whether it has control of the arm
        self.error: BaseException | None = None  # the first from any thread; there is no way on from it
        self._robot, self._rules, self._settings = robot, rules, settings
        self._lock = threading.Lock()  # around every call of the driver
        # Two fields, so that a short hold can never overwrite one that needs the operator.
        self._pause: Held | None = None
        self._halt: Held | None = None
        self._paused_at: float | None = None
        self._sent_at: float | None = None
        self._stand_at([reading.values[name] for name in robot.commands])

    @property
    def held(self) -> Held | None:
        return self._halt or self._pause

    def hold(self, held: Held) -> None:
        if held.needs_operator:
            self._halt = self._halt or held
        else:
            self._pause = self._pause or held

    def fail(self, error: BaseException) -> None:
        self.error = self.error or error
        self.hold(Held(repr(error), needs_operator=True))

    def seconds_between(self, start: list[float], end: list[float]) -> float:
        with self._between_ticks():
            return self.limiter.seconds_between(start, end)

    def has_let_go(self) -> bool:
        with self._between_ticks():
            return not self.active

    def silence(self, now: float) -> str:
        """Empty, unless the arm's watchdog should have stopped it."""
        sent_at = self._sent_at
        if self.active and sent_at is not None and now - sent_at > self._settings.watchdog_s:
            return f"this computer sent nothing for {now - sent_at:.2f} s, longer than watchdog_s"
        return ""

    def start(self) -> None:
        """Take control of the arm, from where it is."""
        with self._lock:
            reading = self._robot.read()
            check_start(self._rules, self._robot, reading, [reading.values[name] for name in self._robot.commands])
            try:
                targets = np.asarray(self._robot.start(self._settings.watchdog_s), float).tolist()
                check_start(self._rules, self._robot, reading, targets)
            except BaseException:
                self._robot.stop()
                raise
            self._stand_at(targets)
            self._watch = Watch(self._rules, self._robot, self._settings.max_force_n)
            self._pause = self._halt = self._paused_at = self._sent_at = None
            self.active = True

    def release(self) -> bool:
        """End a short hold, if the arm has come to rest and answers. Says whether it is now free to move."""
        with self._between_ticks():
            if self._pause and self.limiter.at_rest and not self._stale(self.reading):
                self.ramp = Ramp(self.limiter.place, self.limiter.place)
                self._pause = self._paused_at = None
            return not self.held

    def tick(self, clock: Callable[[], float]) -> None:
        with self._lock:
            now, followed = clock(), False  # only now, as `start` may have kept the lock for seconds
            try:
                self._look(now)
                if self.active and not self.held:
                    self.limiter.follow(self.ramp.at(now))
                    followed = True
            except Exception as error:
                self.fail(error)
            if self.active:
                try:
                    self._send(now, brake=not followed)
                except Exception as error:
                    self.fail(error)
                    self._let_go()

    @contextmanager
    def _between_ticks(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=_HUNG_S):
            raise TimeoutError(f"A call of the arm's driver has not returned in {_HUNG_S:g} s.")
        try:
            yield
        finally:
            self._lock.release()

    def _stand_at(self, targets: list[float]) -> None:
        self.limiter = Limiter(self._rules, self._robot, targets)
        self.ramp = Ramp(targets, targets)

    def _look(self, now: float) -> None:
        reading = self._robot.read()
        if stale := self._stale(reading):
            self.hold(Held(stale))
        self.reading = reading
        if self._pause:
            self._paused_at = now if self._paused_at is None else self._paused_at
            if now - self._paused_at > self._settings.max_hold_s:
                self.hold(Held(f"{self._pause.reason}, for over {self._settings.max_hold_s:g} s", needs_operator=True))
        if not self.active:
            return
        if reason := reading.stopped or self.silence(now):
            # The arm has stopped by itself, so it is no longer where braking would start from.
            self.hold(Held(reason, needs_operator=True))
            self._let_go()
        elif not stale and (problem := self._watch.problem(reading, self.limiter.place, now)):
            self.hold(Held(problem, needs_operator=True))

    def _stale(self, reading: Reading) -> str:
        if not reading.age_s <= self._settings.max_sensor_age_s:
            return "the arm's readings are stale"
        return "" if isfinite(sum(reading.values.values())) else "the arm's readings are not finite"

    def _send(self, now: float, brake: bool) -> None:
        if brake:
            self.limiter.brake()
            self.ramp = Ramp(self.limiter.place, self.limiter.place)
        self._robot.send(np.array(self.limiter.place))
        self._sent_at = now
        if self._halt and self.limiter.at_rest:
            self._let_go()  # so that the operator can move it

    def _let_go(self) -> None:
        try:
            self.ramp = Ramp(self.limiter.place, self.limiter.place)
            self._robot.stop()
        except Exception as error:
            self.fail(error)
        self.active = False
