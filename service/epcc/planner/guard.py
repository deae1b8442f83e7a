"""Slowing down, then holding, where the world model no longer predicts what the robot sees."""

import math
from typing import NamedTuple

import numpy as np

from epcc.data.episodes import Floats
from epcc.models.bundle import Bundle
from epcc.planner.problem import ActionLimits, Misfit
from epcc.planner.surprise import held_out_errors

# A prediction is wrong if its error is over all three of these...
_SHARE = 0.4  # of the movement that was seen or predicted
_HELD_OUT = 4.0  # times the median on held-out play, which allows for rough models and noisy sensors
_FLOOR = 0.6  # steps of the demonstrations, for each step that was predicted and each of the two that it came from
# ...and noise cannot explain it. Noise makes errors of alternating sign, and never hides a movement altogether.
_ALIGNED = 0.4  # cosine with the last error
_FROZEN = 0.1  # the movement seen, as a share of that predicted

_STILL = 0.2  # a value that the demonstrations hardly move counts in this share of the largest step of its part
_HUGE = np.float32(1e6)

_SLOW_S, _SLOWEST_S, _HOLD_S = 1.0, 2.0, 3.0  # of misfit
_FORGIVEN, _FORGOTTEN = 0.5, 0.02  # s of misfit that go with each second of predicted movement, and of rest


class _Part(NamedTuple):
    role: str
    weight: float  # s of misfit for each second of wrong predictions
    reason: str


_PARTS = (
    _Part(
        "robot",
        2.0,  # an arm that strays is dangerous at once, and no collision excuses it
        "The robot does not move as the model predicts. Check that it follows its commands, and their axes, units"
        " and rate.",
    ),
    _Part(
        "object",
        1.0,
        "The objects do not move as the model predicts. Check how they are tracked, and whether they or their"
        " surroundings have changed since play was recorded.",
    ),
)


class Guard:
    """A cumulative sum test for the robot's values and one for the objects'. Their sums travel with the robot."""

    def __init__(self, bundle: Bundle, demonstrated_motion: Floats) -> None:
        model = bundle.model
        masks, step = (
            np.array([model.encoder.mask(part.role).numpy() for part in _PARTS]),
            model.generator.step.numpy(),
        )
        units = np.maximum(step, _STILL * (masks * step).max(axis=1, keepdims=True))
        self._metric = (masks / units**2).T  # (D, parts)
        self._allowed = (_HELD_OUT * np.sqrt(held_out_errors(bundle) ** 2 @ self._metric)).tolist()  # (steps, parts)
        self._no_error = np.zeros_like(step)
        self._period_s, self._demonstrated = 1 / model.task.rate_hz, demonstrated_motion

    def weigh(
        self, misfits: list[Misfit], steps: list[int], before: Floats, predicted: Floats, outcome: Floats
    ) -> list[Misfit]:
        """Each robot's misfit after one more prediction, over so many steps. The arrays are latents (B, D)."""
        last = np.array([self._no_error if one.error is None else one.error for one in misfits])
        gaps = np.fmin(np.fmax([outcome - predicted, outcome - before, predicted - before, last], -_HUGE), _HUGE)
        sums = np.concatenate([gaps * gaps, gaps[3:] * gaps[0]]) @ self._metric
        return [
            misfit if self.hold_reason(misfit) else Misfit(self._add(misfit.seconds, count, parts), error)
            for misfit, count, parts, error in zip(
                misfits, steps, sums.transpose(1, 2, 0).tolist(), gaps[0], strict=True
            )
        ]

    def hold_reason(self, misfit: Misfit) -> str:
        """A held robot brings no evidence that could clear it, so only `let_go` ends a hold."""
        return _reason(misfit, _HOLD_S)

    def slow_reason(self, misfit: Misfit) -> str:
        return _reason(misfit, _SLOW_S)

    def limit(self, misfit: Misfit, limits: ActionLimits) -> ActionLimits:
        """Eases down to the demonstrations' pace, or to half of the robot's own limit if that is less."""
        share = min(1.0, (max(misfit.seconds) - _SLOW_S) / (_SLOWEST_S - _SLOW_S))
        if share <= 0:
            return limits
        slowest = np.minimum(self._demonstrated, limits.max_motion / 2)
        return limits._replace(max_motion=share * slowest + (1 - share) * limits.max_motion)

    def _add(self, seconds: tuple[float, ...], steps: int, parts: list[list[float]]) -> tuple[float, ...]:
        added = []
        held_out = self._allowed[min(steps, len(self._allowed)) - 1]
        for part, so_far, allowed, sums in zip(_PARTS, seconds, held_out, parts, strict=True):
            error, seen, expected, last_error = map(math.sqrt, sums[:4])
            moved, floor = max(seen, expected), max(allowed, _FLOOR * (steps + 2))
            systematic = sums[4] > _ALIGNED * error * last_error or seen < _FROZEN * expected
            if systematic and error > max(floor, _SHARE * moved):
                rate = part.weight
            else:
                rate = -_FORGIVEN if moved > floor else -_FORGOTTEN
            # However long the round trip, no one prediction takes a robot from full speed to a hold.
            added.append(max(0.0, so_far + min(rate * steps * self._period_s, _SLOWEST_S - _SLOW_S)))
        return tuple(added)


def let_go(misfit: Misfit) -> Misfit:
    """A robot that may try again moves at its slowest, and is soon held if nothing was mended."""
    return Misfit(tuple(min(seconds, _SLOWEST_S) for seconds in misfit.seconds))


def _reason(misfit: Misfit, threshold_s: float) -> str:
    """The robot's comes first, since an arm that strays also misses its objects."""
    if max(misfit.seconds) < threshold_s:
        return ""
    return next(part.reason for part, seconds in zip(_PARTS, misfit.seconds, strict=True) if seconds >= _SLOW_S)
