"""Guessing from the numbers which observed value each action moves, and how."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from epcc.data.episodes import Floats
from epcc.training.inspection.columns import Column

_LAGS = (0, 1, 2, 4, 8)  # rows by which a robot may trail its commands
_MOST_ROWS = 20_000
_LEAST_FIT = 0.4  # share of the action's variance


@dataclass(frozen=True)
class Link:
    observed: int  # a column's place
    kind: Literal[
        "commands",  # the value follows the action, in the same unit
        "scaled",  # it follows the action in another unit
        "relative",  # it changes by `gain` times the action
    ]
    fit: float
    gain: float = 1.0


def find_links(actions: list[Column], observed: list[Column]) -> list[Link | None]:
    """For each action. The best fits choose first, and a value has at most one action."""
    steps = len(actions[0].values)
    episodes = np.append(0, np.cumsum(~actions[0].within))
    rows = np.random.default_rng(0).permutation(steps)[:_MOST_ROWS]
    last = np.searchsorted(episodes, episodes[rows], side="right") - 1
    later = np.minimum(rows + np.array(_LAGS)[:, None], last)
    levels, changes = [one.values[later] for one in observed], [one.changes[later[:3]] for one in observed]
    candidates = []
    for number, action in enumerate(actions):
        taken = action.values[rows]
        for place, column in enumerate(observed):
            is_namesake = action.is_named and column.name.endswith(action.name)
            if link := _link(taken, place, column, levels[place], changes[place], is_namesake):
                candidates.append((is_namesake, link.fit, number, link))
    links: list[Link | None] = [None] * len(actions)
    for *_, number, link in sorted(candidates, key=lambda candidate: candidate[:2], reverse=True):
        if not links[number] and all(link.observed != other.observed for other in links if other):
            links[number] = link
    return links


def _link(taken: Floats, place: int, column: Column, levels: Floats, changes: Floats, is_namesake: bool) -> Link | None:
    """`levels` and `changes` are the column's, at each lag after the action was `taken`."""
    variance = float(taken.var(dtype=float))
    gaps = column.wrap(levels - taken) if np.ptp(taken) < 1.5 * column.turn else levels - taken
    gap = float(np.square(gaps).mean(axis=1).min())
    # A joint that stands still sags from its target by more than either varies.
    is_close = gap <= (0.05 * np.abs(taken).mean()) ** 2 and taken.any()
    follows = 1 - gap / variance if variance > 1e-12 else 0.0
    moves, gain = max(_regress(taken, change) for change in changes)
    if (follows > max(_LEAST_FIT, moves)) or (is_close and (is_namesake or variance <= 1e-12)):
        return Link(place, "commands", max(follows, 0.0) + 1)
    tracks = 0.0 if column.turn else max(_regress(taken, level) for level in levels)[0]
    if moves > max(_LEAST_FIT / (4 if is_namesake else 1), tracks if is_namesake else 0) and gain > 0:
        return Link(place, "relative", moves + 1, gain)
    return Link(place, "scaled", tracks) if tracks > (_LEAST_FIT if is_namesake or column.is_grip else 0.9) else None


def _regress(cause: Floats, effect: Floats) -> tuple[float, float]:
    """The squared correlation, and the slope."""
    cause, effect = cause - cause.mean(), effect - effect.mean()
    both, causes, effects = float(cause @ effect), float(cause @ cause), float(effect @ effect)
    return (both**2 / (causes * effects), both / causes) if causes * effects > 1e-20 else (0.0, 0.0)
