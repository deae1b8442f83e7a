"""A robot and its sensors behind the servo loop, in a task's names and units."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from math import inf
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from epcc.arm.agreement import check_home
from epcc.arm.clocks import Lockstep, RealTime
from epcc.arm.holds import Held
from epcc.arm.loading import find, importing_from, load_robot, load_sensor
from epcc.arm.robot import Simulated, Vector
from epcc.arm.rules import Rules, check_start
from epcc.arm.senses import Senses
from epcc.arm.servo import Ramp, Servo
from epcc.arm.terminal import ask_operator
from epcc.arm.wiring import Actions, Observation, Observations
from epcc.models.task_file import BaseTaskFile
from epcc.v1.arrays import Floats

SLOW = 0.25  # of the speed limits, for `home` and `move`
_POLL_S = 0.02
_SETTLE_S = 0.2  # for the arm itself to catch up with its commands
_ARRIVED_S = 0.001  # what is left of a move, at the speed limits
_CREEP_S = 3.0  # the longest wait for that
_RESTARTS = 3
_SAME = 1e-6  # actions are rounded to float32


class Arm:
    """Making one connects and takes control, without moving. Use it in a `with` block, and from one thread.

    `operator` is given a request, and returns once that has been seen to.
    """

    def __init__(
        self,
        task: BaseTaskFile,
        folder: Path = Path(),
        simulated_time: bool = False,
        dry_run: bool = False,
        operator: Callable[[str], None] = ask_operator,
    ) -> None:
        if task.robot is None:
            raise ValueError("The task file has no [robot] table. See docs/arm.md.")
        self.task, self.settings, self.simulated_time, self.dry_run = task, task.robot, simulated_time, dry_run
        self._operator, settings = operator, task.robot
        self._clock = Lockstep() if simulated_time else RealTime()
        with ExitStack() as stack:
            stack.enter_context(importing_from(folder))
            self._done = find(settings.done, "robot.done") if settings.done else None
            self._reset = find(settings.reset, "robot.reset") if settings.reset else None
            if settings.operator:
                self._operator = partial(find(settings.operator, "robot.operator"), self)
            self._connect(stack)
            robot, reading = self.robot, self.robot.read()
            rules = Rules.of(settings, robot, reading)
            self._observations = Observations(task, settings.names, robot, self._senses)
            self.actions = Actions(task, settings.names, robot, rules)
            self.limits = self.actions.limits
            check_home(task, self.actions, self._homed([np.nan] * len(robot.commands)))
            self._servo = Servo(robot, rules, settings, reading)
            if not simulated_time:
                stack.enter_context(self._senses.running(self._servo.fail))
            stack.enter_context(self._clock.running(self._servo, robot.rate_hz))
            self._check()
            if dry_run:
                check_start(rules, robot, reading, self._servo.limiter.place)
            else:
                self._servo.start()
            self._due = self.now()  # of the next control step
            self._moved_at, self._resetting = inf, False  # whoever starts the program expects its first move
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._stack.close()
        if self._servo.error and not kind:
            raise self._servo.error

    @property
    def last_action(self) -> Floats:
        """The action that holds still now."""
        if self.dry_run:
            return self.actions.holding([self._servo.reading.values[name] for name in self.robot.commands])
        return self.actions.holding(self._servo.ramp.goal)

    @property
    def home_places(self) -> Vector:
        """Where `home` would leave the value that each action sets, in the action's unit."""
        return self._homed(self._servo.ramp.goal)

    def now(self) -> float:
        return self._clock.now()

    def wait(self, seconds: float) -> None:
        self._clock.wait_until(self.now() + seconds)
        self._due = self.now()

    def settle(self) -> None:
        """Wait until the commands have stopped changing."""
        for _ in range(round(_CREEP_S / _POLL_S)):
            before = self._servo.limiter.place
            self.wait(_POLL_S)
            if self._servo.seconds_between(before, self._servo.limiter.place) < _ARRIVED_S * _POLL_S:
                return
            self._moved_at = self.now()

    def observe(self) -> Observation:
        """By task key. Raises Held if a value is stale or missing."""
        reading = self._servo.reading  # first, so that the check covers it
        self._check(sensors=True)
        return self._observations.of({**self._sensed, **reading.values})

    def step(self, action: ArrayLike) -> None:
        """Ramp to `action` over one control period, and wait for that to end."""
        self._check(sensors=True)
        period_s, last = 1 / self.task.rate_hz, self._servo.ramp.goal
        # The ramp keeps to the schedule when this call is a little late, so jitter hardly changes the motion.
        if self.now() - self._due > period_s / 2:
            self._due = self.now()
        self._set_off(Ramp(last, self.actions.targets(action, last), self._due, period_s))
        self._due += period_s
        self._clock.wait_until(self._due)
        self._check()

    def home(self, keep_grips: bool = False) -> None:
        """Slowly, in a straight line. Grips that `home` names move last."""
        for grips in (False,) if keep_grips else (False, True):
            self._release()
            home = {name: value for name, value in self.settings.home.items() if (name in self.robot.grips) == grips}
            goal = [home.get(*pair) for pair in zip(self.robot.commands, self._servo.ramp.goal, strict=True)]
            if not self._glide(goal, SLOW):
                raise ValueError("The limits block the straight way to robot.home. Move the arm nearer to it.")

    def move(self, action: ArrayLike, speed: float = SLOW) -> bool:
        """In a straight line to `action`, at this share of the speed limits. False if a limit stopped it short.

        Relative values are added once. Commands that no action sets go home, apart from grips.
        """
        if not 0 < speed <= 1:
            raise ValueError(f"speed is a share of the speed limits, above 0 and at most 1, not {speed}.")
        self._release()
        goal = self.actions.targets(action, self._servo.ramp.goal)
        for column, name in enumerate(self.robot.commands):
            if column not in self.actions.columns and name not in self.robot.grips:
                goal[column] = self.settings.home.get(name, goal[column])
        return self._glide(goal, speed)

    def done(self) -> bool | None:
        """What the `done` hook says: True for a success, False for a failure, None to go on."""
        verdict = self._done(self) if self._done else None
        return None if verdict is None else bool(verdict)

    def reset_scene(self, reason: str) -> None:
        self._resetting = True  # the hook says when the arm may move
        try:
            if self._reset:
                self._reset(self)
            else:
                self._operator(f"Reset the scene ({reason}).")
        finally:
            self._resetting = False
        self._moved_at = self._due = self.now()

    def recover(self, held: Held) -> None:
        """Return once the arm may move again. Discard whatever was planned, and go on from `last_action`."""
        self._servo.hold(held)
        while not (self._servo.held or held).needs_operator:
            self.wait(1 / self.task.rate_hz)
            if self._senses_are_fresh() and self._servo.release():
                return
        while not self._servo.has_let_go():
            self.wait(_POLL_S)
        if self._servo.error:
            raise self._servo.error
        if self.dry_run:
            raise self._servo.held or held
        request = f"{self._servo.held} Clear the cause."
        for tries_left in reversed(range(_RESTARTS)):
            self._operator(request)
            try:
                self._servo.start()
                break
            except (ValueError, OSError) as error:
                if not tries_left:
                    raise
                request = f"The arm cannot start: {error}"
        self.wait(_POLL_S)
        self._moved_at = self.now()

    def _connect(self, stack: ExitStack) -> None:
        self.robot = load_robot(self.settings)
        stack.callback(self.robot.close)
        if self.simulated_time:
            if not isinstance(self.robot, Simulated):
                raise ValueError(f"{self.settings.driver} is not a simulated robot, so it must run in real time.")
            self.robot.use_clock(self.now)
        sensors = dict(self.robot.sensors())
        for sensor in sensors.values():
            stack.callback(sensor.close)
        for key, driver in self.settings.sensors.items():
            sensors[key] = load_sensor(driver, key)
            stack.callback(sensors[key].close)
        self._senses = Senses(sensors, self.now, self.settings.max_sensor_age_s)

    def _homed(self, targets: list[float]) -> Vector:
        return self.actions.places(
            [self.settings.home.get(*at) for at in zip(self.robot.commands, targets, strict=True)]
        )

    def _check(self, sensors: bool = False) -> None:
        if self._servo.error:
            raise self._servo.error
        if silence := self._servo.silence(self.now()):  # a driver that hangs leaves its last reading looking fresh
            self._servo.hold(Held(silence, needs_operator=True))
        if sensors and not self._servo.held:
            self._senses_are_fresh()
        if held := self._servo.held:
            raise Held(held.reason, held.needs_operator)

    def _senses_are_fresh(self) -> bool:
        """If not, the arm holds."""
        if self.simulated_time:
            self._senses.poll()
        try:
            self._sensed = self._observations.sensed()
        except Held as held:
            self._servo.hold(held)
            return False
        return True

    def _release(self) -> None:
        """A slow move needs no sensor, and may be what gets the arm out of a camera's way."""
        while (held := self._servo.held) and not held.needs_operator and not self._servo.release():
            self.wait(_POLL_S)
        self._check()

    def _set_off(self, ramp: Ramp) -> None:
        """People approach an arm that has stood still, whatever it stood still for."""
        if not np.allclose(ramp.goal, ramp.origin, rtol=_SAME, atol=_SAME):
            if (still_s := self.now() - self._moved_at) > self.settings.max_hold_s and not self._resetting:
                self._servo.hold(Held(f"it has not moved for {still_s:.1f} s, over max_hold_s", needs_operator=True))
                self._check()
            self._moved_at = self.now() + 1 / self.task.rate_hz
        self._servo.ramp = ramp

    def _glide(self, goal: list[float], speed: float) -> bool:
        servo = self._servo
        origin, seconds_between = servo.limiter.place, servo.seconds_between
        seconds = seconds_between(origin, goal)
        if self.dry_run or (seconds < _ARRIVED_S and seconds_between(servo.ramp.goal, goal) < _ARRIVED_S):
            return True
        self._set_off(ramp := Ramp(origin, goal, self.now(), seconds / speed))
        while self.now() < ramp.start + ramp.seconds + _CREEP_S:
            self.wait(_POLL_S)
            self._check()
            self._moved_at = self.now()
            if seconds_between(servo.limiter.place, goal) < _ARRIVED_S:
                self.wait(_SETTLE_S)
                return True
        servo.hold(Held("a limit is in the way"))
        self._release()
        return False
