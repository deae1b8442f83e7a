"""Running a cell's episodes, and what is measured of each."""

import time
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from epcc.bench.methods import fingerprint, method_link
from epcc.bench.study.cells import Cell
from epcc.bench.study.store import Key, Outcome, open_store
from epcc.bench.trials import Faults, Rig
from epcc.client.link import Link
from epcc.data.episodes import Floats
from epcc.sim.cube_layout import EFFECTOR
from epcc.sim.observation import Observation
from epcc.sim.tasks import Environment, Purpose, SimTask, find_task, start_seed

CLIP_STARTS = 3  # the first ones, whatever happens in them
_ROBOT_POSITION = {"pusht": slice(0, 2), "cube": EFFECTOR}
_CLIP_DECIMALS = {"pusht": (0, 0, 0, 0, 2), "cube": (3, 3, 3, 2, 2, 3, 3, 3, 3, 3)}


@dataclass
class Watched:
    """A task as `Rig` runs it, which also notes what the simulator knows of the latest episode."""

    task: SimTask
    states: list[Floats] = field(default_factory=list)  # the start, and after each step
    contacts: list[bool] = field(default_factory=list)  # of each step

    def __getattr__(self, name: str) -> Any:
        return getattr(self.task, name)

    def make(self) -> Environment:
        return _Noting(self)


class _Noting(gymnasium.Wrapper[Observation, Floats, Observation, Floats]):
    def __init__(self, notes: Watched) -> None:
        super().__init__(notes.task.make())
        self._notes = notes

    def reset(self, **arguments: Any) -> tuple[Observation, dict[str, Any]]:
        observation, info = super().reset(**arguments)
        self._notes.states, self._notes.contacts = [observation["state"]], []
        return observation, info

    def step(self, action: Floats) -> tuple[Observation, SupportsFloat, bool, bool, dict[str, Any]]:
        result = super().step(action)
        self._notes.states.append(result[0]["state"])
        self._notes.contacts.append(result[-1]["contact"])
        return result


def run_cell(folder: Path, cell: Cell, key: Key, bundle: Path | None, episodes: int, seed: int) -> None:
    """Runs those of the first `episodes` starts that the store lacks."""
    watched = Watched(cell.course)
    link = _link(cell.method, cell.task, cell.coasting_s, bundle, key[1])
    with open_store(folder) as store, Rig(watched, link, Faults(delay_s=cell.delay_ms / 1e3)) as rig:
        for episode in range(store.count(key), episodes):
            started = time.process_time()
            completion_s = rig.run(start_seed(Purpose.REPORT, seed, episode)).completion_s
            cpu_s = time.process_time() - started
            store.add(key, episode, measure(watched, cell.scene, completion_s, cpu_s, episode < CLIP_STARTS))


def measure(watched: Watched, scene: str, completion_s: float | None, cpu_s: float, clip: bool) -> Outcome:
    rate_hz, states = watched.task.rate_hz, np.array(watched.states, float)
    steps = len(watched.contacts) if completion_s is None else round(completion_s * rate_hz)
    touching = np.array(watched.contacts[:steps], bool)
    moves = np.linalg.norm(np.diff(states[: steps + 1, _ROBOT_POSITION[scene]], axis=0), axis=1)
    rounded = (values.round(decimals) for values, decimals in zip(states.T, _CLIP_DECIMALS[scene], strict=True))
    return Outcome(
        completion_s,
        contact_s=int(touching.sum()) / rate_hz,
        free_s=int((~touching).sum()) / rate_hz,
        contact_path=round(float(moves[touching].sum()), 4),
        free_path=round(float(moves[~touching].sum()), 4),
        cpu_s=round(cpu_s, 4),
        states=np.column_stack(list(rounded)).tolist() if clip else None,
    )


@lru_cache(maxsize=16)
def _link(method: str, name: str, coasting_s: float | None, bundle: Path | None, expected: str) -> Link:
    """Loading one costs as much as dozens of episodes."""
    link = method_link(method, task := find_task(name, coasting_s), bundle)
    if fingerprint(method, task, bundle) != expected:
        raise ValueError("its weights or settings changed while the study ran. Run the study again.")
    return link
