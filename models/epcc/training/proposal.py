"""Training the proposal network, in imagination: it descends the planner's own cost through the world model."""

from collections.abc import Sequence

import torch
from torch import Tensor

from epcc.models.bundle import Table
from epcc.models.model import Model
from epcc.planner.stages import Stages
from epcc.training.imagination import ImaginedRobots, action_limits
from epcc.training.optimise import optimise
from epcc.training.steps import Steps

_BATCH = 128
_ROBOTS = 4096  # imagined robots, which follow the proposals and so meet the states that the planner will
_RESTART = 0.1  # chance, at each plan, that one starts over


def train_proposal(model: Model, tables: Sequence[Table], demonstrations: Steps, play: Steps, steps: int) -> None:
    """A model of one table has just its settings. With several, each has a share of the robots."""
    world, imagined, share = model.world, ImaginedRobots(model, demonstrations, play), _ROBOTS // len(tables)
    each_stages = [Stages(model, table.planner) for table in tables]
    low, high, max_motion = action_limits(model).expand(_BATCH, -1, -1).unbind(dim=1)

    def contour(stages: Stages, state: Tensor) -> Tensor:
        return stages.contour(state, torch.randn(len(state), model.generator.noise_size))

    robots = torch.cat([imagined.draw(share, table.retention) for table in tables])
    stirred = imagined.stirred(robots)
    model.proposal.features.fit(model.proposal.inputs(stirred, contour(each_stages[0], stirred)))

    def loss() -> Tensor:
        number = int(torch.randint(len(tables), ()))
        table, stages, sequences = tables[number], each_stages[number], each_stages[number].sequences
        batch = number * share + torch.randperm(share)[:_BATCH]
        state = robots[batch]
        polyline, bounds = contour(stages, state), sequences.bounds(state, low, high, max_motion)
        motions = sequences.propose(state, polyline, sequences.follow(polyline, bounds), bounds)
        # Costs span orders of magnitude; left alone, the few wildest plans would set the whole gradient.
        motions.register_hook(lambda slope: slope / slope.norm(dim=2, keepdim=True).clamp(min=1e-9).sqrt())  # type: ignore[no-untyped-call]
        shaken = motions + 0.15 * torch.rand(_BATCH, 1, 1) * torch.randn_like(motions)  # rewards plans that forgive
        actions = sequences.actions(shaken, bounds)
        costs: Tensor = stages.cost(state, stages.cost.track(polyline), actions).total
        best, winner = costs.min(dim=1)

        plan = actions.detach()[torch.arange(_BATCH), winner]
        plan = plan + 0.3 * torch.rand(_BATCH, 1) * torch.randn_like(plan)
        state = world.rollout(state, plan.chunk(stages.horizon, dim=1)[: table.planner.replan_steps])[-1]
        robots[batch] = imagined.going_on(state, _RESTART, table.retention)
        # Mostly the best head's cost, so that the heads come to try different things.
        return (best + 0.5 * costs.mean(dim=1)).mean()

    model.train()  # the frozen networks, too, run in the faster precision
    optimise(model.proposal, loss, steps, "Proposal", rate=0.01, carried=[robots])
    model.eval()
