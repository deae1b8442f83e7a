"""What SkiP learns from a demonstration: which steps are key, and chunks that jump over the others."""

import numpy as np

from epcc.bench.imitation import CHUNK
from epcc.bench.methods.paths import Flags, distances, grip_changes, widened
from epcc.bench.methods.retiming import bound_shares
from epcc.data.episodes import Floats
from epcc.models.task import TaskSpec

_WINDOW = 16  # steps
_SHORTEST_RUN = 3  # steps of high frequency
_BEND = 0.3  # a window's mean distance from its chord, over the chord's length
_MARGIN = 2  # steps
_DCT = np.cos(np.pi / _WINDOW * np.outer(np.arange(1, _WINDOW), np.arange(_WINDOW) + 0.5))  # without the mean


def key_steps(path: Floats, actions: Floats, task: TaskSpec, percentile: int, by_axis: bool) -> Flags:
    """One episode's commanded path (T, P) and actions (T, A) → (T,).

    `by_axis` counts a reversal along any one axis, and not only one of the whole motion.
    """
    windows = path[(np.arange(len(path))[:, None] + np.arange(_WINDOW) - _WINDOW // 2).clip(0, len(path) - 1)]
    energies = np.square(_DCT @ (windows - windows[:, :1])).sum(axis=2)
    high = energies[:, -_WINDOW // 2 :].sum(axis=1) / np.maximum(energies.sum(axis=1), 1e-20)
    rough = ~widened(~(high > np.percentile(high, percentile)), _SHORTEST_RUN // 2)
    first, last = windows[:, :1], windows[:, -1:]
    bent = distances(windows, first, last).mean(axis=1) > _BEND * np.linalg.norm(last - first, axis=2)[:, 0]
    moves, reverses = np.diff(path, axis=0), np.zeros(len(path), bool)
    # An axis that rests for a step before it turns back has reversed too.
    latest = np.maximum.accumulate(np.where(moves != 0, np.arange(len(moves))[:, None], 0))
    products = np.take_along_axis(moves, latest, axis=0)[:-1] * moves[1:]
    reverses[1:-1] = (products < 0).any(axis=1) if by_axis else products.sum(axis=1) < 0
    return widened(rough, _SHORTEST_RUN // 2) | widened(bent | reverses | grip_changes(actions, task), _MARGIN)


def skipping_chunks(actions: Floats, key: Flags, task: TaskSpec) -> Floats:
    """One episode (T, A) → each step's chunk (T, 16, A), which starts at the next key step, if there is one.

    Relative actions cannot jump, so the moves that are skipped become a straight run, as fast as the bounds allow.
    """
    steps = np.arange(len(actions))
    entries = np.minimum.accumulate(np.where(key, steps, len(actions))[::-1])[::-1]
    entries = np.where(entries < len(actions), entries, steps)
    relative = np.array([value.relative for value in task.action])
    sums = np.concatenate([0 * actions[:1], actions.cumsum(axis=0)])
    skipped = (sums[entries] - sums[steps]) * relative
    lengths = np.ceil(bound_shares(skipped, task)).astype(int)  # of the runs
    later = np.arange(CHUNK) - lengths[:, None]
    chunks = actions[(entries[:, None] + later).clip(steps[:, None], len(actions) - 1)]
    runs = skipped / np.maximum(lengths, 1)[:, None]
    return np.asarray(np.where((later < 0)[..., None] & relative, runs[:, None], chunks), np.float32)
