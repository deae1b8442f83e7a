"""Sharing contours between robots that are in nearly the same situation."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np

from epcc.data.episodes import Floats
from epcc.models.settings import PlannerSettings
from epcc.planner.problem import Problem
from epcc.planner.stages import Stages

_CELL = 1.0  # steps of the demonstrations along each side of a neighbourhood
_GOAL_CELL = 1e-4  # of the goals' spread: no more than rounding
_FARTHEST = 12.0  # times a contour's typical reach


class ContourStore(Protocol):
    """Keeps bytes for a while, or not at all."""

    def get(self, keys: Sequence[int]) -> list[bytes | None]: ...

    def put(self, contours: Mapping[int, bytes]) -> None: ...


class SharedContours:
    """A contour is stored as offsets, so that each robot's starts at its own latent.

    Its key covers all that the generator is given: the model, the start's neighbourhood, the goal, and the direction
    of travel.
    """

    def __init__(self, stages: Stages, digest: str, settings: PlannerSettings) -> None:
        generator = stages.model.generator
        self._model = hashlib.sha256(f"{digest} {settings.contour_noise} {stages.cost.coasts}".encode()).digest()
        self._lead, self._step = stages.cost.lead.numpy(), generator.step.numpy()
        self._cell = np.where(generator.moves.numpy(), _CELL * self._step, _GOAL_CELL)
        self._robot, self._reach = generator.robot.numpy(), generator.reach.numpy()

    def __call__(
        self, state: Floats, problems: Sequence[Problem], store: ContourStore, generate: Callable[[list[int]], Floats]
    ) -> tuple[Floats, list[int]]:
        """Polylines (B, L + 1, D) and their keys. `generate` makes those of the given rows."""
        starts, size = state @ self._lead, len(self._step)
        travel = (state[:, :size] - state[:, size : 2 * size]) * self._robot / self._step
        heading = 2 * travel / np.sqrt(np.square(travel).sum(axis=1, keepdims=True) + 0.1)
        cells = np.concatenate([starts / self._cell, heading], axis=1).round().astype(np.int64)
        keys = [int.from_bytes(hashlib.blake2b(cell, digest_size=8, key=self._model).digest()) for cell in cells]

        # A robot that is back where it lately was has stalled, perhaps on that very contour.
        asking = [row for row, problem in enumerate(problems) if keys[row] not in problem.recent_contours]
        stored = dict(zip(asking, store.get([keys[row] for row in asking]), strict=True))
        polylines, missing = np.repeat(starts[:, None], 1 + len(self._reach), axis=1), []
        for row in range(len(problems)):
            if (offsets := self._read(stored.get(row))) is None:
                missing.append(row)
            else:
                polylines[row, 1:] += offsets
        if missing:
            polylines[missing] = fresh = generate(missing)
            each = (fresh[:, 1:] - fresh[:, :1]).astype("<f4")
            store.put({keys[row]: offsets.tobytes() for row, offsets in zip(missing, each, strict=True)})
        return polylines, keys

    def _read(self, stored: bytes | None) -> Floats | None:
        if stored is None or len(stored) != self._reach.nbytes:
            return None
        offsets = np.frombuffer(stored, "<f4").reshape(self._reach.shape)
        return offsets if (np.abs(offsets) <= _FARTHEST * self._reach).all() else None
