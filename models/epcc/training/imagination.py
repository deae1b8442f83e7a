"""Running the planner against its own world model, to see whether its plans lead anywhere."""

import torch

from epcc.models.model import Model
from epcc.models.settings import PlannerSettings
from epcc.planner.stages import Stages
from epcc.training.steps import Steps

_ROBOTS = 24
_SPAN_S = 3.0  # of a demonstration that each has to cover
_MIN_GAP = 3.0  # steps of the demonstrations


@torch.no_grad()
def imagined_progress(model: Model, settings: PlannerSettings, demonstrations: Steps) -> float | None:
    """The median share of the way that plans cover, from a moment of a demonstration to one a few seconds later.

    They get as long as it took. The way is the objects' where those move, and otherwise the robot's. None where nothing
    goes far enough to tell.
    """
    stages, world = Stages(model, settings), model.world
    span = max(1, round(_SPAN_S * model.task.rate_hz))
    rows = demonstrations.windows(0, span)
    latents = model.encoder(demonstrations.observed)
    for role in ("object", "robot"):
        metric = model.encoder.mask(role) / model.generator.step
        gaps = ((latents[rows[:, -1]] - latents) * metric).norm(dim=1)
        if len(far := torch.nonzero(gaps > _MIN_GAP)[:, 0]):
            break
    else:
        return None
    firsts = far[torch.randint(len(far), (_ROBOTS,))]
    history = demonstrations.windows(world.history - 1, 0)[firsts]
    state = stages.begin(latents[history], demonstrations.previous[history])
    nearest, targets = gaps[firsts], latents[rows[firsts, -1]]
    bounds = torch.tensor([[value.low, value.high] for value in model.task.action]).T
    limits = torch.cat([bounds, (model.actions.play_motion * model.actions.scale)[None]]).expand(_ROBOTS, -1, -1)
    plans = model.actions.hold(demonstrations.previous[firsts])[:, None].expand(-1, stages.horizon, -1)
    for _ in range(0, span, settings.replan_steps):
        polyline = stages.contour(state, torch.randn(_ROBOTS, model.generator.noise_size))
        plans = stages.solve(state, polyline, plans, torch.randn(_ROBOTS, *stages.solver.noise_shape), limits)[0][:, 0]
        for _ in range(settings.replan_steps):
            state = stages.advance(state, plans[:, 0])
            plans = torch.cat([plans[:, 1:], model.actions.hold(plans[:, -1:])], dim=1)
            nearest = nearest.fmin(((world.latent(state) - targets) * metric).norm(dim=1))
    return float((1 - nearest / gaps[firsts]).median())
