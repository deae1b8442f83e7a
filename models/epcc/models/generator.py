"""The contour generator: where the demonstrations go from here."""

import torch
from pydantic import Field
from torch import Tensor, nn

from epcc.models.encoder import StateEncoder
from epcc.models.flow import Flow, FlowShape

_STRAY_AT_REST = 3.0  # steps of the demonstrations


class GeneratorShape(FlowShape):
    points: int = Field(default=16, ge=2, le=64)


class ContourGenerator(nn.Module):
    """Samples the next L latents of a demonstration, given a latent and the robot's direction of travel.

    Direction keeps successive contours on one side of an obstacle. Speed is withheld: the planner's is not the
    demonstrator's.
    """

    def __init__(self, encoder: StateEncoder, action_size: int, shape: GeneratorShape) -> None:
        super().__init__()
        self.flow = Flow(encoder, 2 * encoder.size, shape.points * encoder.size, shape)
        self.noise_size = encoder.size + self.flow.sample_size
        self.moves = nn.Buffer(1 - encoder.mask("goal"), persistent=False)
        self.robot = nn.Buffer(encoder.mask("robot"), persistent=False)  # (D,) 1 at the robot's dimensions
        self.step = nn.Buffer(torch.ones(encoder.size))  # (D,) root mean square change in a step of the demonstrations
        # (L, D) the same from the latent to each point; 0 at goals.
        self.reach = nn.Buffer(torch.ones(shape.points, encoder.size))
        # (A,) the demonstrations' largest motion, in the action space's units.
        self.demonstrated_motion = nn.Buffer(torch.zeros(action_size))

    def condition(self, latent: Tensor, change: Tensor) -> Tensor:
        """A latent (B, D) and its change over the last step (B, D) → (B, 2D)"""
        travel = change * (self.robot / self.step)
        return torch.cat([latent, travel / (travel.square().sum(dim=1, keepdim=True) + 0.1).sqrt()], dim=1)

    def forward(self, latent: Tensor, change: Tensor, noise: Tensor, temperature: float) -> Tensor:
        """(B, D), (B, D), standard normal (B, noise_size) → the latent followed by L points (B, L + 1, D).

        A low temperature gives typical contours. But where two ways part, the typical one may be a blend that leads
        nowhere, and the robot stops. So a scene at rest gets the full noise, and the contour of a nearby scene.
        """
        at_rest = 1 / (1 + 4 * (change / self.step).square().sum(dim=1, keepdim=True))
        stray, flow_noise = noise.split_with_sizes([len(self.step), self.flow.sample_size], dim=1)
        nearby = latent + at_rest * stray * (_STRAY_AT_REST * self.step * self.moves)
        flow_noise = (temperature + (1 - temperature) * at_rest) * flow_noise
        offsets = self.flow.sample(self.condition(nearby, change), flow_noise).reshape(-1, *self.reach.shape)
        return torch.cat([latent[:, None], latent[:, None] + offsets * self.reach], dim=1)
