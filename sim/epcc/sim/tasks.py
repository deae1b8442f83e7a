"""The built-in tasks, and how each is scored."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import gymnasium
import numpy as np

from epcc.data.episodes import Floats
from epcc.sim import pusht
from epcc.sim.play import PushTPlay
from epcc.sim.pusht import Observation

Environment = gymnasium.Env[Observation, Floats]
Policy = Callable[[Observation], Floats]


@dataclass(frozen=True)
class SimTask:
    name: str
    environment_id: str
    task_file: Path
    rate_hz: float
    limit_s: float
    hold_s: float  # success must last this long
    imitation: str  # the task whose imitation policy is this one's baseline
    play: Callable[[np.random.Generator, float], Policy]  # takes the pace
    playable: Callable[[Observation], bool]  # false where a person would reset the scene
    noise_unit: Mapping[str, tuple[float, ...]]  # the spread of each observed value at noise level 1
    coasting_s: float | None = None  # overrides the environment's own

    def make(self) -> Environment:
        options = {} if self.coasting_s is None else {"coasting_s": self.coasting_s}
        return gymnasium.make(self.environment_id, disable_env_checker=True, **options)  # type: ignore[arg-type]


def _push_t(name: str, environment_id: str, limit_s: float) -> SimTask:
    return SimTask(
        name,
        environment_id,
        task_file=Path(__file__).with_name("pusht.toml"),
        rate_hz=pusht.RATE_HZ,
        limit_s=limit_s,
        hold_s=5,
        imitation="pusht",
        play=PushTPlay,
        playable=pusht.on_table,
        noise_unit={"state": (1, 1, 1, 1, math.radians(1))},
    )


TASKS = {
    task.name: task
    for task in (_push_t("pusht", "epcc/PushT-v0", 45), _push_t("slippery-pusht", "epcc/SlipperyPushT-v0", 60))
}


def find_task(name: str) -> SimTask:
    if name not in TASKS:
        raise ValueError(f"Unknown task {name!r}; the built-in tasks are: {', '.join(TASKS)}.")
    return TASKS[name]


class Purpose(IntEnum):
    """Each has starts of its own, whatever the seed."""

    REPORT = 0
    TUNE = 1
    PLAY = 2
    DEMONSTRATE = 3


def start_seed(purpose: Purpose, seed: int, episode: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(purpose, episode)).generate_state(1, np.uint64)[0])
