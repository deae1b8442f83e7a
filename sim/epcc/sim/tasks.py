"""The built-in tasks, and how each is scored."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from epcc.data.episodes import Floats
from epcc.sim import cube_layout, pusht_layout
from epcc.sim.cube_policies import CubeExpert, CubePlay
from epcc.sim.observation import Observation, Sighting
from epcc.sim.pusht_play import PushTPlay

Environment = gymnasium.Env[Observation, Floats]
Policy = Callable[[Observation], Floats]
Expert = Callable[[Observation], Floats | None]  # None once it has finished

_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class SimTask:
    name: str
    environment_id: str
    task_file: Path
    rate_hz: float
    limit_s: float
    imitation: str  # the task whose imitation policy is this one's baseline
    play: Callable[[np.random.Generator, float], Policy]  # takes the pace
    play_steps: int  # that `epcc collect` records by default
    noise_unit: Mapping[str, tuple[float, ...]]  # the spread of each observed value at noise level 1
    sight: Callable[[Floats], Sighting]  # takes states
    hold_s: float = 0  # success must last this long
    settle_s: float = 0  # success is looked at again this much later, and reported apart
    playable: Callable[[Observation], bool] | None = None  # false where a person would reset the scene
    expert: Callable[[np.random.Generator], Expert] | None = None  # without one, imitation demonstrates
    pixels: bool = False
    coasting_s: float | None = None  # overrides the environment's own

    def make(self) -> Environment:
        options: dict[str, Any] = {} if self.coasting_s is None else {"coasting_s": self.coasting_s}
        return gymnasium.make(self.environment_id, disable_env_checker=True, pixels=self.pixels, **options)


def _from_pixels(task: SimTask, play_steps: int) -> SimTask:
    return replace(
        task,
        name=f"{task.name}-pixels",
        task_file=task.task_file.with_stem(f"{task.task_file.stem}-pixels"),
        imitation=f"{task.imitation}-pixels",
        play_steps=play_steps,
        pixels=True,
    )


_PUSH_T = SimTask(
    "pusht",
    "epcc/PushT-v0",
    _FOLDER / "pusht.toml",
    pusht_layout.RATE_HZ,
    limit_s=45,
    imitation="pusht",
    play=PushTPlay,
    play_steps=500_000,
    noise_unit={"state": (1, 1, 1, 1, math.radians(1)), "agent_pos": (1, 1)},
    sight=pusht_layout.sight,
    hold_s=5,
    playable=pusht_layout.on_table,
)
_SLIPPERY = replace(_PUSH_T, name="slippery-pusht", environment_id="epcc/SlipperyPushT-v0", limit_s=60)
_ARM_NOISE = (1e-3, 1e-3, 1e-3, math.radians(1), 0.01)
_CUBE = SimTask(
    "cube",
    "epcc/Cube-v0",
    _FOLDER / "cube.toml",
    cube_layout.RATE_HZ,
    limit_s=15.6,
    imitation="cube",
    play=CubePlay,
    play_steps=300_000,
    noise_unit={"state": _ARM_NOISE + (1e-3,) * 5, "robot": _ARM_NOISE},
    sight=cube_layout.sight,
    settle_s=1,
    expert=CubeExpert,
)
TASKS = {
    task.name: task
    for from_state in (_PUSH_T, _SLIPPERY, _CUBE)
    for task in (from_state, _from_pixels(from_state, from_state.play_steps))
}


def find_task(name: str, coasting_s: float | None = None) -> SimTask:
    if name not in TASKS:
        raise ValueError(f"Unknown task {name!r}; the built-in tasks are: {', '.join(TASKS)}.")
    if coasting_s is not None and TASKS[name].environment_id == _CUBE.environment_id:
        raise ValueError(f"Only the Push-T tables have a coasting time, and {name} is not one.")
    return replace(TASKS[name], coasting_s=coasting_s)


class Purpose(IntEnum):
    """Each has starts of its own, whatever the seed."""

    REPORT = 0
    TUNE = 1
    PLAY = 2
    DEMONSTRATE = 3


def start_seed(purpose: Purpose, seed: int, episode: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(purpose, episode)).generate_state(1, np.uint64)[0])
