"""Keeping what the arm saw and did, as play."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from epcc.arm.wiring import Observation
from epcc.data.episodes import Episodes
from epcc.data.recorder import Recorder
from epcc.models.task_file import BaseTaskFile
from epcc.v1.arrays import Floats


class EpisodeLog:
    """Steps wait in memory until `write`. Enter it before the Arm, so that the last are written after that stops."""

    def __init__(self, path: Path, task: BaseTaskFile, credit: str = "") -> None:
        self.recorder = Recorder(path, task.rate_hz, task.names, credit)
        self._waiting: list[list[tuple[Observation, Floats]]] = [[]]
        self._whole: list[Episodes] = []
        self._writing = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.write()

    def add(self, observation: Observation, action: Floats) -> None:
        """Call it once the action, which was taken on seeing the observation, has been executed in full."""
        self._waiting[-1].append((observation, action))

    def split(self) -> None:
        """The next step does not follow from the last, as after a hold."""
        self._waiting.append([])

    def write(self, *whole: Episodes) -> None:
        """Ends the episode, and adds any `whole` ones. It takes a while, so call it only while the arm is at rest."""
        self._whole += whole
        with ThreadPoolExecutor(1) as writer:  # so that Ctrl-C, just as an episode has ended, waits for it
            writer.submit(self._write).result()

    def _write(self) -> None:
        with self._writing:
            waiting, self._waiting = self._waiting, [[]]
            for steps in waiting:
                if len(steps) > 1:  # a single step shows no effect
                    self.recorder.add(Episodes.single([seen for seen, _ in steps], [action for _, action in steps]))
            while self._whole:
                self.recorder.add(self._whole.pop(0))
