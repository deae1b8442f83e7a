"""Action sequences and the motions that make them. Both are flat: (B, N, H·A), in the action space's units."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from epcc.models.model import Model
from epcc.models.proposal import Proposal

_SPEEDS = (0.5, 1.0, 1.5, 2.0, 3.0, 4.0)  # generated points a step


class Bounds(NamedTuple):
    """Each is (B, 1, H·A), apart from the last."""

    hold: Tensor
    low: Tensor
    high: Tensor
    max_motion: Tensor
    pace: Tensor  # (B, 1, 1): the share of play's motions that the limits leave


class Sequences(nn.Module):
    """Searching over motions makes noise add up along the horizon, and makes the step limit a plain box."""

    promising = 1 + Proposal.heads  # the first seeds
    seed_count = promising + 1 + len(_SPEEDS)

    def __init__(self, model: Model, horizon: int, guess_speed: float) -> None:
        super().__init__()
        self.model, self.horizon = model, horizon
        absolute = model.actions.absolute
        accumulate = torch.kron(torch.ones(horizon, horizon).triu(1), absolute.diag()) + torch.eye(
            horizon * len(absolute)
        )
        self.accumulate = nn.Buffer(accumulate)
        self.differentiate = nn.Buffer(accumulate.inverse())
        self.each_step = nn.Buffer(torch.eye(len(absolute)).repeat(1, horizon))
        self.fit_horizon = nn.Buffer(torch.eye(model.proposal.size, len(accumulate)))
        # Where on the polyline each speed is at each step, and at the two steps after it.
        steps = torch.arange(horizon)[:, None] + torch.arange(model.inverse.span)
        self.times = nn.Buffer((guess_speed * torch.tensor(_SPEEDS)[:, None, None] * steps).reshape(-1, 1))
        self.points = nn.Buffer(torch.arange(len(model.generator.reach) + 1.0))

    def bounds(self, state: Tensor, low: Tensor, high: Tensor, max_motion: Tensor) -> Bounds:
        """The limits are (B, A), in the task's units."""
        space = self.model.actions
        hold, max_motion = space.hold(self.model.world.last_action(state)), max_motion / space.scale
        pace = (max_motion.minimum(space.play_motion).sum(dim=1) / space.play_motion.sum())[:, None, None]
        each_step = torch.cat([hold, space.encode(low), space.encode(high), max_motion], dim=1)
        hold, low, high, max_motion = (each_step.reshape(-1, 4, space.size) @ self.each_step).split_with_sizes(
            [1] * 4, dim=1
        )
        return Bounds(hold, low, high, max_motion, pace)

    def seeds(self, state: Tensor, polyline: Tensor, warm_start: Tensor, bounds: Bounds) -> Tensor:
        """Motions that go on with the last plan (B, H·A), that are proposed, that hold still, and that follow."""
        going_on = self.motions(warm_start[:, None], bounds)
        following = self.follow(polyline, bounds)
        proposed = self.propose(state, polyline, following, bounds)
        return torch.cat([going_on, proposed, torch.zeros_like(going_on), following], dim=1)

    def follow(self, polyline: Tensor, bounds: Bounds) -> Tensor:
        """Motions that take the robot along its own part of the contour, at each of several speeds.

        Under a pace limit they slow down as a whole. Cut off axis by axis, they would head somewhere else.
        """
        times = (self.times * bounds.pace).clamp(max=len(self.points) - 1)
        interpolation = (1 - (times - self.points).abs()).clamp(min=0)
        paths = (interpolation @ polyline).reshape(-1, self.model.inverse.span * self.model.encoder.size)
        actions: Tensor = self.model.inverse(paths).reshape(-1, len(_SPEEDS), len(self.accumulate))
        return self.motions(actions, bounds)

    def propose(self, state: Tensor, polyline: Tensor, following: Tensor, bounds: Bounds) -> Tensor:
        """The fastest of the following motions, corrected by the proposal network and eased into their limits."""
        corrections: Tensor = self.model.proposal(state, polyline) @ self.fit_horizon * bounds.pace
        return (
            (following[:, -Proposal.heads :] + corrections) / bounds.max_motion.clamp(min=1e-6)
        ).tanh() * bounds.max_motion

    def limit(self, motions: Tensor, bounds: Bounds) -> Tensor:
        return motions.clamp(-bounds.max_motion, bounds.max_motion)

    def motions(self, actions: Tensor, bounds: Bounds) -> Tensor:
        return (actions - bounds.hold) @ self.differentiate

    def actions(self, motions: Tensor, bounds: Bounds) -> Tensor:
        return (motions @ self.accumulate + bounds.hold).clamp(bounds.low, bounds.high)
