"""The proposal network: good first guesses for the search, learned against the world model."""

import torch
from pydantic import Field
from torch import Tensor, nn

from epcc.models.encoder import StateEncoder
from epcc.models.features import MLP, Features
from epcc.models.task import Record


class ProposalShape(Record):
    width: int = Field(default=192, ge=1, le=2048)
    depth: int = Field(default=4, ge=1, le=16)
    horizon: int = Field(default=8, ge=1, le=64)  # steps that it corrects; any later ones just follow the contour


class Proposal(nn.Module):
    """Corrects motions that merely follow a contour into ones that race along it. Each head takes one speed."""

    heads = 4

    def __init__(
        self, encoder: StateEncoder, state_size: int, points: int, action_size: int, shape: ProposalShape
    ) -> None:
        super().__init__()
        self.size = shape.horizon * action_size
        self.features = Features(encoder, state_size + points // 2 * encoder.size)
        self.hidden = MLP(self.features.size, shape.width, shape.depth)
        self.head = nn.Linear(shape.width, self.heads * self.size)
        self.head.weight.data *= 0.1

    def inputs(self, state: Tensor, polyline: Tensor) -> Tensor:
        """A world model's state (B, S), and the offsets of every second point of a polyline (B, L + 1, D)."""
        return torch.cat([state, (polyline[:, 2::2] - polyline[:, :1]).flatten(1)], dim=1)

    def forward(self, state: Tensor, polyline: Tensor) -> Tensor:
        """(B, heads, horizon·A)"""
        corrections: Tensor = self.head(self.hidden(self.features(self.inputs(state, polyline))))
        return corrections.reshape(-1, self.heads, self.size)
