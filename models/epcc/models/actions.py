"""Actions in the models' units, and what holding still and moving mean for them."""

import torch
from torch import Tensor, nn

from epcc.models.encoder import pool
from epcc.models.task import TaskSpec


class ActionSpace(nn.Module):
    """Scales actions so that a typical step of play has size 1.

    A *motion* is an action minus the action that would hold still: the change of an absolute action, or a relative
    action itself.
    """

    def __init__(self, task: TaskSpec) -> None:
        super().__init__()
        self.size = len(task.action)
        self._kinds = [(value.unit, value.relative) for value in task.action]
        absolute = torch.tensor([float(not value.relative) for value in task.action])
        self.absolute = nn.Buffer(absolute, persistent=False)  # (A,) 1 or 0
        self.centre = nn.Buffer(torch.zeros(self.size))  # (A,) 0 for relative actions, so that 0 still holds
        self.scale = nn.Buffer(torch.ones(self.size))  # (A,)
        self.play_motion = nn.Buffer(torch.zeros(self.size))  # (A,) the largest motion that play covers, scaled

    def fit(self, previous: Tensor, actions: Tensor) -> None:
        """Both are (steps, A), in the task's units."""
        motions = self.motion(previous, actions)
        scale = pool(motions.square().mean(dim=0), self._kinds).sqrt()
        self.centre.copy_(actions.mean(dim=0) * self.absolute)
        self.scale.copy_(scale.where(scale > 0, 1.0))
        self.play_motion.copy_(largest_motion(motions) / self.scale)

    def encode(self, actions: Tensor) -> Tensor:
        return (actions - self.centre) / self.scale

    def decode(self, actions: Tensor) -> Tensor:
        return actions * self.scale + self.centre

    def hold(self, previous: Tensor) -> Tensor:
        return previous * self.absolute

    def motion(self, previous: Tensor, actions: Tensor) -> Tensor:
        return actions - self.hold(previous)


def largest_motion(motions: Tensor) -> Tensor:
    """(steps, A) → (A,): the 99th percentile of the steps that move. Of all steps, it would hold a gripper shut."""
    sizes = motions.abs()
    return sizes.where(sizes > 0, torch.nan).nanquantile(0.99, dim=0).nan_to_num(0.0)
