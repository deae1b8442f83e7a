"""Running a planner in the simulator."""

import itertools
from dataclasses import dataclass, field
from typing import Protocol, Self, Unpack

import numpy as np
from tqdm import trange

from epcc.bench.camera_faults import FaultyCamera
from epcc.bench.network import SimulatedNetwork
from epcc.bench.scores import Scores, score
from epcc.client import Options, Session
from epcc.client.link import Link
from epcc.data.episodes import Floats
from epcc.sim.observation import Observation
from epcc.sim.tasks import Environment, Purpose, SimTask, start_seed
from epcc.v1 import planner_pb2 as pb


class Course(Protocol):
    """An environment and how it is scored, as in `SimTask`. Every `info` has `is_success`."""

    @property
    def name(self) -> str: ...
    @property
    def rate_hz(self) -> float: ...
    @property
    def limit_s(self) -> float: ...
    @property
    def hold_s(self) -> float: ...
    @property
    def settle_s(self) -> float: ...
    def make(self) -> Environment: ...


@dataclass(frozen=True)
class Faults:
    delay_s: float = 0.0  # the whole round trip
    jitter_s: float = 0.0
    noise: float = 0.0  # on observations, in the task's noise unit
    camera: tuple[str, ...] = ()  # of `camera_faults.FAULTS`


@dataclass
class Trial:
    start: int
    served: pb.Task
    completion_s: float | None = None  # when the successful hold began
    placed: bool | None = None  # whether the success still stood after the task's settling time, if it has one
    observations: list[Observation] = field(default_factory=list)  # the true ones, at each step that was acted on
    actions: list[Floats] = field(default_factory=list)
    chunks: list[pb.Chunk | None] = field(default_factory=list)  # the newest at each step


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    completions_s: list[float | None]
    round_trip_ms: dict[str, float]  # "median" and "p99", on the real clock
    held_share: float  # of steps, for want of a plan
    placed_share: float | None  # of successes


class Rig:
    """A simulator and a client session. Only observations reach the planner."""

    def __init__(
        self,
        task: Course,
        link: Link,
        faults: Faults | None = None,
        model: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        """`model` is the name that the planner is served under, by default the task's."""
        self.task, self._faults = task, faults or Faults()
        self._environment = task.make()
        self._network = SimulatedNetwork(link, self._faults.delay_s, self._faults.jitter_s)
        usual = Options(
            realtime=self._network.delays,
            repeatable=True,
            # Sized so that the delay under test is endured, not taken for a dead server.
            deadline_s=1.0 + self._faults.delay_s + self._faults.jitter_s,
            max_hold_s=task.limit_s,
        )
        self._session = Session(self._network, model or task.name, **usual | options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()
        self._environment.close()

    def run(self, start: int, noise_seed: int | None = None) -> Trial:
        """The start also seeds the planner, unless `noise_seed` does."""
        task, trial = self.task, Trial(start, self._session.task)
        hold_steps, last_step = round(task.hold_s * task.rate_hz), round(task.limit_s * task.rate_hz)
        sensor = np.random.default_rng([start, 1])
        camera = FaultyCamera(self._faults.camera, np.random.default_rng([start, 2]))
        self._session.reset(start if noise_seed is None else noise_seed)
        observation, info = self._environment.reset(seed=start)
        terminated = truncated = False

        def act() -> None:
            nonlocal observation, terminated, truncated, info
            trial.observations.append(observation)
            trial.actions.append(self._session.act(self._sense(observation, sensor, camera)))
            trial.chunks.append(self._session.chunk)
            observation, _, terminated, truncated, info = self._environment.step(trial.actions[-1])
            self._network.tick(1 / task.rate_hz)

        since = 0
        for step in itertools.count():
            since = since if info["is_success"] else step + 1
            if step - since >= hold_steps or (terminated and info["is_success"]):  # the environment has the last word
                trial.completion_s = since / task.rate_hz
                break
            if terminated or truncated or since + hold_steps > last_step:  # too late for a whole hold
                return trial
            act()
        for _ in range(round(task.settle_s * task.rate_hz)):
            act()
            trial.placed = info["is_success"]
        return trial

    def evaluate(
        self, episodes: int, purpose: Purpose = Purpose.REPORT, seed: int = 0, label: str | None = None
    ) -> Evaluation:
        """With a label, shows progress."""
        self._network.round_trips_s.clear()
        completions, placed, held, steps = [], [], 0, 0
        for episode in trange(episodes, desc=label, unit="episode", leave=False, disable=None if label else True):
            trial = self.run(start_seed(purpose, seed, episode))
            completions.append(trial.completion_s)
            placed += [] if trial.placed is None else [trial.placed]
            held, steps = held + self._session.held_steps, steps + len(trial.actions)
        median, p99 = 1e3 * np.quantile(self._network.round_trips_s, [0.5, 0.99])
        scores = score(completions, self.task.hold_s, self.task.limit_s)
        round_trip_ms = {"median": float(median), "p99": float(p99)}
        return Evaluation(scores, completions, round_trip_ms, held / steps, float(np.mean(placed)) if placed else None)

    def _sense(self, observation: Observation, sensor: np.random.Generator, camera: FaultyCamera) -> Observation:
        if not isinstance(self.task, SimTask):  # only the built-in tasks know how to spoil theirs
            return observation
        sensed = dict(observation)
        for key, unit in self.task.noise_unit.items():
            if self._faults.noise and key in sensed:
                sensed[key] = sensor.normal(sensed[key], self._faults.noise * np.array(unit)).astype(np.float32)
        if self._faults.camera:
            sensed["pixels"] = camera(sensed["pixels"], self.task.sight(observation["state"]))
        return sensed
