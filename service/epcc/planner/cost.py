"""The contouring cost of action sequences, each with its best progress."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from epcc.models.model import Model
from epcc.models.settings import CostSettings
from epcc.planner.contour import resample
from epcc.planner.progress import align, barriers, trace_back

TERMS = ("contouring", "progress", "smoothness")


class Track(NamedTuple):
    """A contour, prepared once for all the rounds of a search. C counts the checkpoints of a rollout.

    reward − q‖z − z̄‖² = (2q·z̄, reward − q‖z̄‖²)·(z, 1) − q‖z‖². The last term is the same for every z̄, so one matrix
    product compares all candidates with all contour points.
    """

    origin: Tensor  # (B, D + 1, 1) where it starts, then −1: subtracting it gives rows (z, 1)
    worth: Tensor  # (B, 1) what rewards are in proportion to
    gains: Tensor  # (C, B, M, D + 1): the first factor above


class Costs(NamedTuple):
    total: Tensor  # (B, N)
    smoothness: Tensor  # (B, N)
    alignment: list[Tensor]  # from `align`


class ContouringCost(nn.Module):
    """With s₀ = 0, sₖ ≤ 1 and 0 ≤ sₖ₊₁ − sₖ ≤ ν_max, the minimum over s of

        paper:   Σₖ ‖ẑₖ − z̄(sₖ)‖²_Q  −  w·s_H                +  Σₖ ‖aₖ − aₖ₋₁‖²_R
        racing:  Σₖ qₖ·(‖ẑₖ − z̄(sₖ)‖²_Q  −  w·length·sₖ)    +  Σₖ ‖aₖ − aₖ₋₁‖²_R

    `racing` pays for progress at every step, so sooner is better, and by length, so a short contour is taken gently.
    Where objects coast it also looks ahead along their velocity, and adds a last checkpoint where they come to rest.
    Q counts distance in steps of the demonstrations.
    """

    def __init__(self, model: Model, settings: CostSettings) -> None:
        super().__init__()
        self.world, self.settings = model.world, settings
        self.max_advance = max(1, int(settings.max_progress * (settings.contour_points - 1)))
        self.racing = settings.kind == "racing"
        self.coasts = self.racing and settings.coasting_steps > 0
        objects = model.encoder.mask("object")
        self.metric = nn.Buffer((objects + settings.robot_weight * model.encoder.mask("robot")) / model.generator.step)
        self.fractions = nn.Buffer(torch.linspace(0, 1, settings.contour_points))
        self.weights = nn.Buffer(torch.tensor([1.0] * settings.horizon + [settings.rest_weight] * self.coasts))
        last_only = torch.eye(len(self.weights))[-1]
        self.reward_weights = nn.Buffer(
            settings.progress_weight * self.weights if self.racing else settings.paper_weight * last_only
        )
        # (C, 1, M, D + 1): for being at each point of a contour of unit worth, in the last column.
        self.rewards = nn.Buffer(
            pad(self.reward_weights[:, None, None, None] * self.fractions[:, None], (len(self.metric), 0))
        )
        self.barred = nn.Buffer(barriers(settings.contour_points, self.max_advance))
        # Exported graphs multiply narrow rows much faster than they slice, join or sum them.
        size, states = settings.horizon * self.world.action_size, torch.eye(self.world.state_size)
        self.changes = nn.Buffer(
            torch.eye(size) - torch.ones(size - self.world.action_size).diag(self.world.action_size)
        )
        self.last_action = nn.Buffer(pad(self.world.last_action(states), (0, size - self.world.action_size)))
        self.smoothness_weights = nn.Buffer(torch.full((size, 1), settings.smoothness_weight))

        def ahead(steps: float) -> Tensor:
            """(S, D): reads from a state its latent, with the objects `steps` further along their velocity."""
            latent = self.world.latent(states)
            return latent + steps * objects * (latent - self.world.previous_latent(states))

        self.lead = nn.Buffer(ahead(settings.lead * settings.coasting_steps * self.coasts))
        # In the metric, and with a last column of zeros: see Track.origin.
        self.lead_probe = nn.Buffer(pad(self.lead * self.metric, (0, 1)))
        self.rest_probe = nn.Buffer(pad(ahead(settings.coasting_steps) * self.metric, (0, 1)))

    def start(self, state: Tensor) -> Tensor:
        """(B, S) → (B, D): where a contour should start. Demonstrations show objects at rest, so it leads them too."""
        return state @ self.lead

    def track(self, polyline: Tensor) -> Track:
        """(B, L + 1, D) → the contour, as this cost reads it."""
        # Measured from the start, so that expanding the squares loses no precision.
        points, length = resample((polyline - polyline[:, :1]) * self.metric, self.fractions)
        worth = length if self.racing else torch.ones_like(length)
        fit = torch.cat([2 * points, -points.square().sum(dim=2, keepdim=True)], dim=2)
        gains = self.weights[:, None, None, None] * fit + self.rewards * worth[..., None]
        origin = pad(polyline[:, 0] * self.metric, (0, 1), value=-1.0)
        return Track(origin[..., None], worth, gains)

    def forward(self, state: Tensor, track: Track, actions: Tensor) -> Costs:
        """A state (B, S) and candidates (B, N, H·A) in the action space's units."""
        candidates, action_size = int(actions.shape[1]), self.world.action_size
        start = state.repeat(1, candidates).reshape(-1, self.world.state_size)
        rows = actions.reshape(-1, len(self.changes))
        each_step = rows.split_with_sizes([action_size] * self.settings.horizon, dim=1)
        return self.of_rollouts(track, candidates, start, rows, *self.world.doubtful_rollout(start, each_step))

    def of_rollouts(
        self, track: Track, candidates: int, start: Tensor, rows: Tensor, states: list[Tensor], doubts: Tensor | None
    ) -> Costs:
        """With a row for each candidate of each robot: its start, its actions (H·A), and the world model's rollout."""
        probed = torch.cat(states) @ self.lead_probe
        if self.coasts:
            probed = torch.cat([probed, states[-1] @ self.rest_probe])
        checkpoints = (
            probed.reshape(len(self.weights), -1, candidates, len(self.metric) + 1).transpose(2, 3) - track.origin
        )
        alignment = align(track.gains @ checkpoints, self.barred, self.max_advance)
        squares = self.weights[None] @ (checkpoints.square().sum(dim=2) - 1).reshape(len(self.weights), -1)
        if doubts is not None and self.racing and self.settings.doubt_weight:
            squares = squares + self.settings.doubt_weight * doubts.clamp(max=5).exp().sum(dim=0)
        changes = rows @ self.changes - start @ self.last_action
        smoothness = (changes.square() @ self.smoothness_weights).reshape(-1, candidates)
        total = squares.reshape(-1, candidates) - alignment[-1].amax(dim=2).reshape(-1, candidates) + smoothness
        return Costs(total, smoothness, alignment)

    def terms(self, track: Track, costs: Costs, candidate: Tensor) -> Tensor:
        """The `TERMS` (B, 3) of one candidate (B, 1)."""
        picks = candidate[None, :, :, None].repeat(len(self.weights), 1, len(self.fractions), 1)
        path = trace_back(torch.cat(costs.alignment).gather(3, picks)[..., 0], self.barred)
        progress = (-self.reward_weights @ self.fractions[path])[:, None] * track.worth
        smoothness = costs.smoothness.gather(1, candidate)
        return torch.cat([costs.total.gather(1, candidate) - progress - smoothness, progress, smoothness], dim=1)
