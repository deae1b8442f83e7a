"""SAIL's policy: reached poses, guided by the last plan, and for each step whether it is critical."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from epcc.bench.imitation import CHUNK, Backbone, noisy_batches
from epcc.bench.methods.derived import DerivedManifest, Lesson, fine_tune, inherit
from epcc.bench.methods.lag import Lag, Motion
from epcc.bench.methods.sail_labels import critical_steps, reached_actions
from epcc.models.features import MLP

GUIDE_STEPS = 2
_GUIDE_RATE = 4.0  # a guide comes from a plan that ran at up to this rate
_GUIDE_NOISE = 0.5  # strides
_GUIDED_SHARE = 0.5
_JUDGE_WIDTH = 96
_JUDGE_WEIGHT = 0.1


class SailModel(Backbone):
    def __init__(self, manifest: DerivedManifest) -> None:
        super().__init__(manifest, hints=1 + GUIDE_STEPS * len(manifest.axes))
        self.judge = MLP(self.flow.features.size + self.flow.sample_size, _JUDGE_WIDTH, 2)
        self.judge_head = nn.Linear(_JUDGE_WIDTH, CHUNK)

    def criticality(self, condition: Tensor, offsets: Tensor) -> Tensor:
        """Logits (B, 16)"""
        logits: Tensor = self.judge_head(self.judge(torch.cat([self.flow.features(condition), offsets], dim=1)))
        return logits

    def forward(self, observed: Tensor, noise: Tensor, *hints: Tensor) -> Tensor:
        """(B, 16, A + 1): each step's action, and then its logit."""
        chunks = super().forward(observed, noise, *hints)
        logits = self.criticality(self.condition(observed, *hints), self.offsets(observed, chunks))
        return torch.cat([chunks, logits[..., None]], dim=2)


def guide_hints(ahead: Tensor) -> Tensor:
    """The last plan's next positions (B, GUIDE_STEPS, P), in strides from the robot → (B, hints). Zeros mean none."""
    return torch.cat([torch.ones(len(ahead), 1), ahead.flatten(1) / _GUIDE_RATE], dim=1)


def train(lesson: Lesson, effort: float) -> nn.Module:
    manifest, shown, lag = lesson.manifest, lesson.shown, Lag(lesson.manifest.axes)
    model, rows = SailModel(manifest), shown.windows(0, CHUNK - 1)
    inherit(model, lesson.policy)
    positions = shown.observed[:, lag.observed]
    strides, actions = positions.numpy() / manifest.stride, shown.actions.numpy()
    flags = [critical_steps(strides[part], actions[part], manifest.task) for part in shown.episodes.slices()]
    critical = torch.from_numpy(np.concatenate(flags)).float()[rows]
    reached = torch.from_numpy(reached_actions(shown, lag))[rows]
    model.fit_reach(shown.observed, reached)
    paths = positions[shown.windows(0, CHUNK)]
    # What is left, at each step, of a start that lay off the path: the commands that were shown pull the robot back.
    one = np.ones(len(manifest.axes), np.float32)
    left = torch.from_numpy(
        np.vstack([one, Motion(lag, one, 0 * one).run(np.zeros_like(actions, shape=reached.shape[1:]))])
    )
    draw = noisy_batches(model.encoder, shown)

    def loss() -> Tensor:
        batch, seen = draw()
        strays = left * (seen[:, -1, lag.observed] - positions[batch])[:, None]
        chunks = reached[batch]
        chunks[..., lag.actions] += strays[:, 1:] * torch.from_numpy(lag.absolute)
        hints = guide_hints(_guides((paths[batch] + strays) / manifest.stride))
        condition = model.condition(seen, hints * (torch.rand(len(batch), 1) < _GUIDED_SHARE))
        offsets = model.offsets(seen, chunks)
        misjudged = nn.functional.binary_cross_entropy_with_logits(
            model.criticality(condition, offsets), critical[batch]
        )
        return model.flow.loss(condition, offsets) + _JUDGE_WEIGHT * misjudged

    fine_tune(model, loss, effort, "SAIL")
    return model


def _guides(paths: Tensor) -> Tensor:
    """(B, 17, P) → where plans along them, at random rates, would go next (B, GUIDE_STEPS, P)."""
    times = (math.log(_GUIDE_RATE) * torch.rand(len(paths), 1)).exp() * torch.arange(1, GUIDE_STEPS + 1)
    ahead = (1 - (times[..., None] - torch.arange(CHUNK + 1)).abs()).clamp(min=0) @ paths - paths[:, :1]
    return ahead + _GUIDE_NOISE * torch.randn_like(ahead)
