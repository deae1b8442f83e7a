"""A live Rerun view of what the planner has in mind. It draws on its own thread, and skips steps if it falls behind."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, Full, Queue
from typing import NamedTuple, Self

import rerun as rr

from epcc.arm.scene import Scene
from epcc.arm.wiring import Observation
from epcc.client import Session
from epcc.models.task import TaskSpec
from epcc.v1 import planner_pb2 as pb

_BACKLOG = 64  # steps
_POLL_S = 0.05
_CLOSING_S = 10.0


class _Step(NamedTuple):
    now: float
    observation: Observation
    served: pb.Task
    chunk: pb.Chunk | None
    round_trip_s: float


class View:
    """Opens a viewer on this computer, or with `path` saves an .rrd file. The session needs `view=True`."""

    def __init__(self, task: TaskSpec, path: Path | None = None) -> None:
        with _without_analytics():
            self._stream = rr.RecordingStream("epcc")
            if path:
                path.touch()  # for an ordinary error if it cannot be written
                self._stream.save(path)
            else:
                self._stream.spawn(hide_welcome_screen=True, memory_limit="2GB")
        self._task, self._steps, self._closing = task, Queue[_Step](_BACKLOG), False
        self._thread = threading.Thread(target=self._draw, name="epcc-view", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._thread.join(_CLOSING_S)

    def show(self, now: float, observation: Observation, session: Session) -> None:
        with suppress(Full):
            self._steps.put_nowait(_Step(now, observation, session.task, session.chunk, session.round_trip_s))

    def _draw(self) -> None:
        scene, last, began = None, None, None
        while not (self._closing and self._steps.empty()):
            try:
                step = self._steps.get(timeout=_POLL_S)
            except Empty:
                continue
            if not (scene and last and last.served.cameras == step.served.cameras):  # a new model sees other objects
                scene = Scene(self._stream, self._task, step.served)
            began = step.now if began is None else began
            self._stream.set_time("time", duration=step.now - began)
            scene.draw_observation(step.observation)
            if step.chunk and not (last and last.chunk is step.chunk):
                scene.draw_chunk(step.chunk, step.round_trip_s)
            last = step
        self._stream.disconnect()


@contextmanager
def _without_analytics() -> Iterator[None]:
    """Rerun collects none if it starts with CI set. Its other switch would change the user's settings."""
    was_set = "CI" in os.environ
    os.environ.setdefault("CI", "1")
    try:
        yield
    finally:
        if not was_set:
            del os.environ["CI"]
