"""A conditional generator of vectors, by flow matching."""

import torch
from pydantic import Field
from torch import Tensor, nn

from epcc.models.encoder import StateEncoder
from epcc.models.features import Features, fast_training
from epcc.models.task import Record


class FlowShape(Record):
    width: int = Field(default=192, ge=1, le=2048)
    blocks: int = Field(default=3, ge=1, le=16)
    steps: int = Field(default=3, ge=1, le=32)  # Euler steps of a sample


class Flow(nn.Module):
    """Predicts the clean sample x₁ from xₜ = t·x₁ + (1 − t)·noise. Samples should have about unit spread."""

    def __init__(self, encoder: StateEncoder, condition_size: int, sample_size: int, shape: FlowShape) -> None:
        """The condition starts with a latent."""
        super().__init__()
        self.steps, self.sample_size = shape.steps, sample_size
        self.features = Features(encoder, condition_size)
        width = shape.width
        self.context = nn.Sequential(nn.Linear(self.features.size, width), nn.SiLU(), nn.Linear(width, width))
        self.embed = nn.Linear(sample_size + 1, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
            for _ in range(shape.blocks)
        )
        self.head = nn.Linear(width, sample_size)

    def denoise(self, context: Tensor, noisy: Tensor, time: Tensor) -> Tensor:
        """(B, width), (B, sample_size), (B, 1) → (B, sample_size)"""
        with fast_training(self):
            # Scaled by t, the input fades where it is pure noise, and the first step sees the condition alone.
            hidden = context + self.embed(torch.cat([noisy * time, time], dim=1))
            for block in self.blocks:
                hidden = hidden + block(hidden)
        clean: Tensor = self.head(hidden.float())
        return clean

    def sample(self, condition: Tensor, noise: Tensor) -> Tensor:
        context = self.context(self.features(condition))
        sample = noise
        for step in range(self.steps):
            time = torch.full_like(noise[:, :1], step / self.steps)
            sample = sample + (self.denoise(context, sample, time) - sample) / (self.steps - step)
        return sample

    def loss(self, condition: Tensor, clean: Tensor) -> Tensor:
        time = torch.rand(len(clean), 1)
        noisy = torch.lerp(torch.randn_like(clean), clean, time)
        return (self.denoise(self.context(self.features(condition)), noisy, time) - clean).square().mean()
