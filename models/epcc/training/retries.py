"""Grasps that came to nothing. Demonstrations seldom show one, so they are made up from those that worked."""

import torch
from torch import Tensor

from epcc.data.grips import is_shut
from epcc.models.model import Model
from epcc.training.steps import Steps

_RUN_UP_S = (0.8, 1.6)  # a retry takes up the demonstration this long before its grasp
_LEFT_BEHIND = 3.0  # steps of the demonstrations that the objects must have moved by


class Retries:
    """The robot goes on as demonstrated with its gripper shut, but the objects stay where they were."""

    def __init__(self, model: Model, demonstrations: Steps) -> None:
        task, encoder, observed = model.task, model.encoder, demonstrations.observed
        names = [value.name for value in task.modelled]
        self._rate_hz, self._robot = task.rate_hz, encoder.mask("robot")
        self._latents, empty = encoder(observed), observed.clone()
        for grip in task.grips:
            if fingers := task.action[grip].commands:  # nothing stops them
                empty[:, names.index(fingers)] = demonstrations.previous[:, grip]
        self._empty = encoder(empty)

        episodes = demonstrations.episodes
        shut = torch.from_numpy(is_shut(demonstrations.previous[:, task.grips].numpy(), episodes.starts))
        self._firsts = torch.from_numpy(episodes.starts.repeat(episodes.lengths))
        self._grasps = torch.arange(len(shut)).where(~shut, 0).cummax(dim=0).values  # the last open row
        moved = (self._latents - self._latents[self._grasps]) * encoder.mask("object") / model.generator.step
        self._rows = torch.nonzero(shut & (self._grasps >= self._firsts) & (moved.norm(dim=1) > _LEFT_BEHIND))[:, 0]

    def __len__(self) -> int:
        return len(self._rows)

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Rows to go on from (count,), and how far the robot's latent is from theirs (count, D)."""
        failed = self._rows[torch.randint(len(self._rows), (count,))]
        run_up = (torch.empty(count).uniform_(*_RUN_UP_S) * self._rate_hz).long()
        rows = (self._grasps[failed] - run_up).maximum(self._firsts[failed])
        # Squared: also part of the way back.
        share = 1 - torch.rand(count, 1).square()
        return rows, share * (self._empty[failed] - self._latents[rows]) * self._robot
