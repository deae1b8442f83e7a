"""From observed values to latents, and back for drawing."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from epcc.models.task import TaskSpec


class StateEncoder(nn.Module):
    """z = (plain values, cosines of the angles, sines of the angles).

    Plain values are centred and scaled to unit spread. Those of one unit share a scale, so that lengths stay
    comparable along every axis.
    """

    def __init__(self, task: TaskSpec) -> None:
        super().__init__()
        observed = task.modelled
        self._plain = [index for index, value in enumerate(observed) if not value.angle]
        self._angles = [index for index, value in enumerate(observed) if value.angle]
        self._radians = [math.pi / 180 if observed[index].unit == "deg" else 1.0 for index in self._angles]
        self.sources = [observed[index] for index in self._plain + 2 * self._angles]  # of each latent dimension
        self.centre = nn.Buffer(torch.zeros(len(self._plain)))  # (plain values,)
        self.spread = nn.Buffer(torch.ones(len(self._plain)))  # (plain values,)

    @property
    def size(self) -> int:
        return len(self.sources)

    def mask(self, role: str) -> Tensor:
        """(D,) ones at the latent dimensions of a role."""
        return torch.tensor([float(source.role == role) for source in self.sources])

    def fit(self, observed: Tensor) -> None:
        if not self._plain:
            return
        plain = observed[:, self._plain]
        self.centre.copy_(plain.mean(dim=0))
        spread = pool(plain.var(dim=0), [source.unit for source in self.sources[: len(self._plain)]]).sqrt()
        self.spread.copy_(spread.where(spread > 0, 1.0))

    def forward(self, observed: Tensor) -> Tensor:
        """(..., O) → (..., D)"""
        plain = (observed[..., self._plain] - self.centre) / self.spread
        if not self._angles:
            return plain
        angles = observed[..., self._angles] * observed.new_tensor(self._radians)
        return torch.cat([plain, angles.cos(), angles.sin()], dim=-1)

    def decode(self, latents: Tensor) -> Tensor:
        """(..., D) → (..., O)"""
        plain, cos, sin = latents.split_with_sizes([len(self._plain), len(self._angles), len(self._angles)], dim=-1)
        observed = latents.new_empty(*latents.shape[:-1], len(self._plain) + len(self._angles))
        observed[..., self._plain] = plain * self.spread + self.centre
        observed[..., self._angles] = (torch.atan2(sin, cos) % math.tau) / latents.new_tensor(self._radians)
        return observed

    def distance(self, latents: Tensor, others: Tensor) -> Tensor:
        """(..., D) twice → how far apart each observed value is (..., O), in its own unit."""
        gaps = (self.decode(latents) - self.decode(others)).abs()
        turns = math.tau / gaps.new_tensor(self._radians)
        gaps[..., self._angles] = torch.minimum(gaps[..., self._angles], turns - gaps[..., self._angles])
        return gaps

    def balance(self, changes: Tensor) -> Tensor:
        """(steps, D) → their root mean square (D,), shared among dimensions of one role and unit."""
        kinds = [(source.role, source.unit, source.angle) for source in self.sources]
        return pool(changes.square().mean(dim=0), kinds).sqrt()


def pool(values: Tensor, groups: Sequence[object]) -> Tensor:
    """Replace each of `values` (n,) with the mean over its group."""
    same = torch.tensor([[float(one == other) for other in groups] for one in groups]).reshape(len(groups), len(groups))
    return same @ values / same.sum(dim=1)
