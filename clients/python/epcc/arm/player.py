"""Episodes of play on an arm: blind, or with a planner that keeps leading the arm back to the objects."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from epcc.arm.agreement import check_places
from epcc.arm.arm import Arm
from epcc.arm.holds import Held, patiently
from epcc.arm.planning import plan_from_here
from epcc.arm.play import BlindPlay, Paths
from epcc.arm.robot import Vector
from epcc.arm.stillness import Stillness
from epcc.arm.touch import Places, Touch
from epcc.arm.wiring import Observation
from epcc.client import Session
from epcc.data.episodes import Episodes, Floats

GUIDE_PACE = 0.5  # of the task file's: a hasty planner knocks things to the edges, where they teach little
_EPISODE_S = 20.0
_FIRST_PACE = 0.5
_RAMP_S = 120.0  # of play, from the first pace to the full one
_SETBACK_S = 30.0  # of that ramp, for each stop that needed the operator
_PLANNED_S, _BLIND_S = (3.0, 6.0), (0.3, 0.8)  # how long each has its turn
_REST_S = 0.3  # episodes must start at rest
_SHORTEST = 10  # steps that are worth keeping


class Player:
    def __init__(
        self,
        arm: Arm,
        demonstrations: Episodes,
        pace: float,
        seed: Sequence[int],
        planner: Session | None = None,
        say: Callable[[str], None] = print,
    ) -> None:
        """`pace` is a multiple of the demonstrations' speed."""
        self.resets = self.holds = 0
        self._arm, self._planner, self._full_pace, self._say = arm, planner, pace, say
        self._random, self._ramped_s = np.random.default_rng(seed), 0.0
        task = arm.task
        self._places, self._touch = Places(task), Touch(task, demonstrations)
        places = self._places.of(demonstrations.observations, demonstrations.actions)
        grips = np.array([value.gripper for value in task.action])
        paths = Paths(places, demonstrations.ends, [value.unit for value in task.action], grips)
        check_places(task, arm.actions, places, arm.home_places)
        self._blind = BlindPlay(paths, task.rate_hz, self._random)
        self._stillness = Stillness(arm, demonstrations, guided=bool(planner))
        # The play must also be one that plans could ask for.
        self._low = np.maximum(arm.limits.low, [value.low for value in task.action])
        self._high = np.minimum(arm.limits.high, [value.high for value in task.action])

    @property
    def pace(self) -> float:
        first = min(_FIRST_PACE, self._full_pace)
        return first + (self._full_pace - first) * min(1.0, self._ramped_s / _RAMP_S)

    def episodes(self, until: float) -> Iterator[Episodes]:
        """Up to that time on the arm's clock. The arm is at rest, or coming to rest, whenever one is yielded."""
        arm = self._arm
        self._reset("play is about to begin")
        while arm.now() < until:
            observations: list[Observation] = []
            actions: list[Floats] = []
            held = None
            try:
                self._play(observations, actions, min(_EPISODE_S, until - arm.now()))
            except Held as cause:
                held = cause
            if len(actions) >= _SHORTEST:
                yield Episodes.single(observations[: len(actions)], actions)
            try:
                if held:
                    raise held
                if arm.now() < until and self._stillness.lasted(observations) and not self._touch.has_object:
                    self._reset("play no longer moves anything")
                arm.wait(_REST_S)
            except Held as cause:
                self._recover(cause)
                patiently(lambda: arm.move(arm.last_action), self._recover)  # what no action sets goes home

    def _play(self, observations: list[Observation], actions: list[Floats], seconds: float) -> None:
        arm, rate_hz = self._arm, self._arm.task.rate_hz
        absolute, max_motion = self._places.absolute, np.array(arm.limits.max_motion)
        last, turn_ends = arm.last_action.astype(float), 0
        place: Vector = last
        planner = None
        for step in range(math.ceil(seconds * rate_hz)):
            observations.append(observation := arm.observe())
            self._touch.feel(observation, last)
            # Blind play needs no guide while it has the object.
            finished = planner and (self._touch.has_object or _has_stopped(planner))
            if not step or finished or (self._planner and step >= turn_ends and not self._touch.has_object):
                planner = None if planner or self._touch.has_object else self._planner
                place = self._places.of(observation, last)
                self._blind.begin(place)
                if planner:
                    plan_from_here(arm, planner, int(self._random.integers(2**63)))
                turn_ends = step + max(1, round(rate_hz * self._random.uniform(*(_PLANNED_S if planner else _BLIND_S))))
            hold = last * absolute
            if planner:
                motion = planner.act(observation) - hold
                if planner.halted:  # the next turn would set off by itself
                    raise Held(planner.halted, needs_operator=True)
            else:
                motion = self._blind.step(self.pace, self._touch.has_object) - place
            low, high = np.minimum(self._low, hold), np.maximum(self._high, hold)  # from outside, it must not leap in
            last = (hold + motion.clip(-max_motion, max_motion)).clip(low, high)
            place = place + last - hold
            arm.step(last)
            actions.append(last.astype(np.float32))
            self._ramped_s += 1 / rate_hz

    def _recover(self, held: Held) -> None:
        self.holds += 1
        self._say(str(held))
        if held.needs_operator:
            self._ramped_s = max(0.0, min(self._ramped_s, _RAMP_S) - _SETBACK_S)
        self._arm.recover(held)

    def _reset(self, reason: str) -> None:
        self.resets += 1
        patiently(self._arm.home, self._recover)
        patiently(lambda: self._arm.reset_scene(reason), self._recover)
        self._stillness.forget()


def _has_stopped(planner: Session) -> bool:
    return bool(planner.chunk and (planner.chunk.at_end or planner.chunk.hold_reason))
