"""The stages of a plan: pure tensor functions, batched over robots. Observations and actions are in task units."""

import torch
from torch import Tensor, nn

from epcc.models.model import Model
from epcc.models.settings import PlannerSettings
from epcc.planner.cost import ContouringCost, Costs
from epcc.planner.sequences import Sequences
from epcc.planner.solver import Solver, select


class Stages(nn.Module):
    def __init__(self, model: Model, settings: PlannerSettings) -> None:
        super().__init__()
        self.model, self.horizon = model, settings.cost.horizon
        self._contour_noise = settings.contour_noise
        self.cost = ContouringCost(model, settings.cost)
        self.sequences = Sequences(model, self.horizon, settings.search.guess_speed)
        self.solver = Solver(
            settings.search, Sequences.seed_count, Sequences.promising, self.horizon, model.actions.size
        )

    def encode(self, observed: Tensor) -> Tensor:
        """(B, O) → (B, D)"""
        latents: Tensor = self.model.encoder(observed)
        return latents

    def begin(self, latents: Tensor, executed: Tensor) -> Tensor:
        """(B, K, D) and the actions that led to them (B, K, A) → a state (B, S)."""
        return self.model.world.state(latents, self.model.actions.encode(executed))

    def advance(self, state: Tensor, action: Tensor) -> Tensor:
        """The state after one committed action (B, A)."""
        return self.model.world.next(state, self.model.actions.encode(action))

    def stride(self, state: Tensor, actions: Tensor) -> Tensor:
        """The states (B, n, S) after each of some actions (B, n, A)."""
        return torch.stack(self.model.world.rollout(state, self.model.actions.encode(actions).unbind(dim=1)), dim=1)

    def contour(self, state: Tensor, noise: Tensor) -> Tensor:
        """With standard normal noise (B, (L + 1)·D) → a polyline (B, L + 1, D)."""
        change = self.model.world.latent(state) - self.model.world.previous_latent(state)
        polyline: Tensor = self.model.generator(self.cost.start(state), change, noise, self._contour_noise)
        return polyline

    def solve(
        self, state: Tensor, polyline: Tensor, warm_start: Tensor, noise: Tensor, limits: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The last round's elite plans (B, E, H, A), best first, and the best one's cost terms (B, 3).

        `warm_start` is (B, H, A). `limits` (B, 3, A) holds low, high and the largest motion.
        """
        space, sequences = self.model.actions, self.sequences
        track, bounds = self.cost.track(polyline), sequences.bounds(state, *limits.unbind(dim=1))

        def score(motions: Tensor) -> tuple[Tensor, Costs]:
            motions = sequences.limit(motions, bounds)
            return motions, self.cost(state, track, sequences.actions(motions, bounds))

        seeds = sequences.seeds(state, polyline, space.encode(warm_start).flatten(1), bounds)
        motions, costs, ranking = self.solver(seeds, noise, score)
        elites = sequences.actions(select(motions, ranking), bounds)
        plans = space.decode(elites.reshape(-1, int(ranking.shape[1]), self.horizon, space.size))
        return plans, self.cost.terms(track, costs, ranking[:, :1])

    def shortcut(self, state: Tensor, polyline: Tensor, limits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The pilot's plan (B, 1, H, A), its cost terms against the contour (B, 3), and its last latent (B, D)."""
        world, space, pilot = self.model.world, self.model.actions, self.model.pilot
        assert pilot, "only a model with a pilot takes shortcuts"
        low, high, max_motion = limits.unbind(dim=1)
        low, high, max_motion = space.encode(low), space.encode(high), max_motion / space.scale
        states, actions = [state], [world.last_action(state)]
        for _ in range(self.horizon):
            actions.append((space.hold(actions[-1]) + pilot(states[-1]).tanh() * max_motion).clamp(low, high))
            states.append(world.next(states[-1], actions[-1]))
        track, rows = self.cost.track(polyline), torch.cat(actions[1:], dim=1)
        costs = self.cost.of_rollouts(track, 1, state, rows, states[1:], None)
        terms = self.cost.terms(track, costs, torch.zeros_like(costs.total, dtype=torch.long))
        return space.decode(rows.reshape(-1, 1, self.horizon, space.size)), terms, world.latent(states[-1])

    def predict(self, state: Tensor, plans: Tensor) -> Tensor:
        """One robot's state (1, S) and plans (E, H, A) → the observed values after each action (E, H, O)."""
        return self.model.encoder.decode(self.model.world.latent(self.stride(state.expand(len(plans), -1), plans)))
