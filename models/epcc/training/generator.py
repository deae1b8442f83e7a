"""Training the contour generator on demonstrations."""

import torch
from torch import Tensor

from epcc.models.actions import largest_motion
from epcc.models.model import Model
from epcc.training.optimise import optimise
from epcc.training.retries import Retries
from epcc.training.steps import Steps

_SPAN_S = 3.2  # of demonstration that a contour covers
_BATCH = 512
# The spread of the starts that rejoin the path. The robot's is the wider at high rates, or contours would take their
# aim from where the robot already is, and not from the objects.
_STRAY = 2.0  # steps of the demonstrations
_ROBOT_STRAY_S = 0.2
_RETRIES = _BATCH // 8


def train_generator(model: Model, demonstrations: Steps, steps: int) -> None:
    generator, encoder = model.generator, model.encoder
    points = len(generator.reach)
    stride = max(1, round(_SPAN_S * model.task.rate_hz / points))
    rows = demonstrations.windows(1, points * stride)
    latents = encoder(demonstrations.observed)
    change = latents - latents[rows[:, 0]]
    ahead = rows[:, 1 + stride :: stride]
    moves = generator.moves

    step = encoder.balance(change)
    generator.step.copy_(step.clamp(min=0.02 * float(step.max()) + 1e-9))
    spread = generator.step * (_STRAY + generator.robot * max(0.0, _ROBOT_STRAY_S * model.task.rate_hz - _STRAY))
    reach = torch.stack([encoder.balance(latents[point] - latents) for point in ahead.T])
    generator.reach.copy_((reach + spread) * moves)
    motions = model.actions.motion(demonstrations.previous, demonstrations.actions)
    generator.demonstrated_motion.copy_(largest_motion(motions) / model.actions.scale)
    generator.flow.features.fit(generator.condition(latents, change))
    # The robot can rejoin the path at once; an object only as it is handled.
    along = torch.arange(1, points + 1)[:, None] / points
    remaining = (1 - along * (1 + 3 * generator.robot)).clamp(min=0)

    retries = Retries(model, demonstrations) if model.task.grips else None

    def loss() -> Tensor:
        batch = torch.randint(len(latents), (_BATCH,))
        stray = torch.randn(_BATCH, encoder.size) * torch.rand(_BATCH, 1) * (3**0.5 * spread * moves)
        if retries:
            batch[:_RETRIES], gaps = retries.draw(_RETRIES)
            stray[:_RETRIES] += gaps
        start = encoder(encoder.decode(latents[batch] + stray))  # puts angles back on the unit circle
        offsets = latents[ahead[batch]] + (start - latents[batch])[:, None] * remaining - start[:, None]
        heading = change[batch] + 0.3 * generator.step * torch.randn_like(start)
        heading = heading * (torch.rand(_BATCH, 1) > 0.2)  # a robot at rest must also find its way
        clean = offsets * moves / generator.reach.clamp(min=1e-9)
        return generator.flow.loss(generator.condition(start, heading), clean.flatten(1))

    # Heavy decay, because a few hundred episodes are easily memorised.
    optimise(generator, loss, steps, "Contour generator", rate=0.01, decay=0.3, line=1)
