"""One episode as the robot has lived it, and the queries that tell the planner about it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from epcc.client.buffer import ActionBuffer
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import Floats, pack, unpack
from epcc.v1.limits import Envelope


class Observation(NamedTuple):
    vectors: Mapping[str, Floats]
    images: Mapping[str, pb.Image]


class Past(NamedTuple):
    """What an episode inherits from those before it."""

    misfit: Sequence[float] = ()  # the planner's running sums of its wrong predictions
    try_again: bool = False  # a hold for misfit has been lifted


def first_hold(task: pb.Task, envelope: Envelope, observation: Observation) -> Floats:
    """The action that keeps the robot where an episode finds it."""
    observed = {
        value.name: number
        for key in task.observations
        for value, number in zip(key.values, observation.vectors[key.key], strict=True)
    }
    hold = np.array(
        [observed[value.commands] if value.commands else value.initial for value in task.action], np.float32
    )
    envelope.check_start(hold)
    return hold


class Episode:
    def __init__(self, task: pb.Task, number: int, seed: int, buffer: ActionBuffer, past: Past) -> None:
        self.number, self.buffer, self._inherited = number, buffer, past
        self.task, self._seed = task, seed
        self._history: dict[int, tuple[Observation, Floats]] = {}  # by step, with the action that led there
        self._resume: pb.Resume | None = None

    @property
    def plan_is_due(self) -> bool:
        return self._resume is None or self.buffer.step >= self._resume.step + self.task.replan_steps

    @property
    def past(self) -> Past:
        """For the next episode."""
        return Past(tuple(self._resume.misfit)) if self._resume else self._inherited

    def observe(self, observation: Observation) -> None:
        self._history[self.buffer.step] = observation, self.buffer.last
        self._history.pop(self.buffer.step - self.task.history_steps, None)

    def query(self, committed_steps: int) -> pb.Query:
        step = self.buffer.step
        fresh = [entry for seen, entry in self._history.items() if not self._resume or seen > self._resume.step]
        committed = self.buffer.commit(min(committed_steps, self.task.max_committed_steps))
        past = Past() if self._resume else self._inherited
        return pb.Query(
            episode=self.number,
            step=step,
            observations={key: pack([seen.vectors[key] for seen, _ in fresh]) for key in fresh[0][0].vectors},
            frames={key: pb.Frames(images=[seen.images[key] for seen, _ in fresh]) for key in fresh[0][0].images},
            executed=pack([action for _, action in fresh]),
            committed=pack(committed) if committed else None,
            resume=self._resume,
            seed=self._seed,
            earlier_misfit=past.misfit,
            try_again=past.try_again,
        )

    def accept(self, chunk: pb.Chunk) -> None:
        actions = unpack(chunk.actions, "The server's chunk", (self.task.chunk_steps, len(self.task.action)))
        self.buffer.insert(chunk.first_step, actions)
        self._resume = chunk.resume if chunk.HasField("resume") else None
