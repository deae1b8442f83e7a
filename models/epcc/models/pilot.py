"""The pilot: a policy that takes the objects straight to where every demonstration leaves them."""

import torch
from pydantic import Field
from torch import Tensor, nn

from epcc.models.encoder import StateEncoder
from epcc.models.features import MLP, Features
from epcc.models.task import Record


class PilotShape(Record):
    width: int = Field(default=128, ge=1, le=2048)
    depth: int = Field(default=4, ge=1, le=16)


class StateNetwork(nn.Module):
    """A world model's state (B, S) → (B, outputs)"""

    def __init__(self, encoder: StateEncoder, state_size: int, outputs: int, shape: PilotShape) -> None:
        super().__init__()
        self.features = Features(encoder, state_size)
        self.hidden = MLP(self.features.size, shape.width, shape.depth)
        self.head = nn.Linear(shape.width, outputs)
        self.head.weight.data *= 0.1

    def forward(self, state: Tensor) -> Tensor:
        outputs: Tensor = self.head(self.hidden(self.features(state)))
        return outputs


class Pilot(StateNetwork):
    """Gives an *urge* for each action, whose tanh is the next motion as a share of the largest."""

    def __init__(self, encoder: StateEncoder, state_size: int, action_size: int, shape: PilotShape) -> None:
        super().__init__(encoder, state_size, action_size, shape)
        self.destination = nn.Buffer(torch.zeros(encoder.size))  # (D,)
        self.metric = nn.Buffer(torch.zeros(encoder.size))  # (D,) 0 where the demonstrations end anyhow
        self.region = nn.Buffer(torch.zeros(2, encoder.size))  # (2, D) the least and greatest latents that it takes on

    def distance(self, latents: Tensor) -> Tensor:
        """(..., D) → (...): from the destination, in its radius."""
        distance: Tensor = ((latents - self.destination) * self.metric).norm(dim=-1)
        return distance
