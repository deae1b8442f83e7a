"""A user's own Gymnasium environment, made to look like a built-in task."""

import math
import pkgutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces

from epcc.bench.trials import Course
from epcc.data.episodes import Floats
from epcc.models.task import TaskSpec
from epcc.sim.observation import Observation
from epcc.sim.tasks import TASKS, Environment

_LIMIT_S = 60.0  # where the environment has no time limit of its own
_SUCCESS_KEYS = ("is_success", "success")


@dataclass(frozen=True)
class OwnCourse:
    name: str  # an environment's ID, or module:factory
    task: TaskSpec
    rate_hz: float
    limit_s: float = _LIMIT_S
    hold_s: float = 0
    settle_s: float = 0

    def make(self) -> Environment:
        return _Adapter(_open(self.name), self.task)


def find_course(name: str, task: TaskSpec, hold_s: float | None = None, limit_s: float | None = None) -> Course:
    """`name` is a built-in task, an environment's ID, or module:factory. It is made once, to check it."""
    course = TASKS.get(name) or OwnCourse(name, task, task.rate_hz)
    try:
        with course.make() as environment:
            steps = environment.spec and environment.spec.max_episode_steps
    except (ImportError, gymnasium.error.Error) as error:
        remedy = " In the project's folder, run: pip install '.[sim]'" if name in TASKS else ""
        raise ValueError(f"Cannot make the environment {name!r}: {str(error).rstrip('.')}.{remedy}") from None
    if not math.isclose(course.rate_hz, task.rate_hz):
        raise ValueError(f"{name} runs at {course.rate_hz:g} Hz, and the bundle at {task.rate_hz:g} Hz.")
    hold_s = course.hold_s if hold_s is None else hold_s
    limit_s = limit_s or (steps / task.rate_hz if steps else course.limit_s)
    if limit_s < hold_s + 1 / task.rate_hz:
        raise ValueError(f"The limit of {limit_s:g} s leaves no time before a hold of {hold_s:g} s.")
    return replace(course, hold_s=hold_s, limit_s=limit_s, settle_s=0)


def _open(name: str) -> gymnasium.Env[Any, Any]:
    module, _, factory = name.rpartition(":")
    if module and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # an installed command does not look there
    # Gymnasium reads module:ID itself. An ID has a version, so it is no identifier.
    if not (module and factory.isidentifier()):
        return gymnasium.make(name, disable_env_checker=True)
    try:
        make = pkgutil.resolve_name(name)
    except AttributeError:
        raise ValueError(f"The module {module} has no {factory!r}.") from None
    if not callable(make) or not isinstance(environment := make(), gymnasium.Env):
        raise ValueError(f"{name} must be a function or class that returns a gymnasium.Env.")
    return environment


class _Adapter(gymnasium.Wrapper[Observation, Floats, Any, Any]):
    """Gives observations under the task's keys, and `is_success` at every step."""

    def __init__(self, environment: gymnasium.Env[Any, Any], task: TaskSpec) -> None:
        super().__init__(environment)
        self._sizes = {key: len(values) for key, values in task.observations.items()}
        self._reports_success = False
        seen, size = environment.observation_space, sum(self._sizes.values())
        if isinstance(seen, spaces.Dict):
            if missing := [key for key in (*self._sizes, *task.cameras) if key not in seen.spaces]:
                raise ValueError(f"The environment's observations lack {missing}; they have {list(seen.spaces)}.")
        elif task.cameras or seen.shape != (size,):
            flat = "" if task.cameras else f", or a Box of shape ({size},)"
            raise ValueError(
                f"The environment observes {seen}; expected a Dict of {[*self._sizes, *task.cameras]}{flat}."
            )
        if not isinstance(self.action_space, spaces.Box) or self.action_space.shape != (len(task.action),):
            raise ValueError(
                f"The environment takes {self.action_space}; expected a Box of shape ({len(task.action)},)."
            )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        # Many environments pass their seed to a library that takes no more than 31 bits.
        observation, _ = self.env.reset(seed=seed and seed % 2**31, options=options)
        return self._keyed(observation), {"is_success": False}  # a success in no time has no throughput

    def step(self, action: Floats) -> tuple[Observation, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action.astype(self.action_space.dtype))
        said = [info[key] for key in _SUCCESS_KEYS if key in info]
        self._reports_success |= bool(said)
        success = said[0] if said else terminated and not self._reports_success
        return self._keyed(observation), reward, terminated, truncated, {"is_success": bool(success)}

    def _keyed(self, observation: Any) -> Observation:
        if isinstance(self.observation_space, spaces.Dict):
            return dict(observation)
        return dict(zip(self._sizes, np.split(observation, np.cumsum([*self._sizes.values()])[:-1]), strict=True))
