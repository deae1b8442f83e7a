"""What SAIL learns from a demonstration: the poses that were reached, and the steps that need care."""

import numpy as np

from epcc.bench.methods.lag import Lag
from epcc.bench.methods.paths import Flags, distances, grip_changes, widened
from epcc.data.episodes import Floats
from epcc.models.task import TaskSpec
from epcc.training.steps import Steps

_WAYPOINT_ERROR = 0.3  # in strides, as is the next
_CLUSTER_RADIUS = 2.0
_CLUSTER_SIZE = 3
_GRIP_MARGIN = 1  # steps


def reached_actions(shown: Steps, lag: Lag) -> Floats:
    """(steps, A): what a robot without lag would have been told. Grips stay as they were commanded."""
    now, then = shown.observed[:, lag.observed][shown.windows(0, 1)].numpy().transpose(1, 0, 2)
    actions: Floats = shown.actions.numpy().copy()
    actions[:, lag.actions] = np.where(lag.absolute, then, (then - now) / lag.travel)
    return actions


def critical_steps(path: Floats, actions: Floats, task: TaskSpec) -> Flags:
    """One episode's positions (T, P), in strides → the steps between clustered waypoints, or at a change of grip."""
    marks = waypoints(path)
    near = np.linalg.norm(path[marks, None] - path[marks], axis=2) <= _CLUSTER_RADIUS
    clustered = near[:, near.sum(axis=1) >= _CLUSTER_SIZE].any(axis=1)  # all that DBSCAN would not call noise
    between: Flags = np.append(np.repeat(clustered[:-1] & clustered[1:], np.diff(marks)), clustered[-1])
    return between | widened(grip_changes(actions, task), _GRIP_MARGIN)


def waypoints(path: Floats) -> list[int]:
    """Steps whose straight connections stay near the path, by splitting where it is farthest from them."""
    marks, spans = {0, len(path) - 1}, [(0, len(path) - 1)]
    while spans:
        first, last = spans.pop()
        errors = distances(path[first : last + 1], path[first], path[last])
        if errors.max() > _WAYPOINT_ERROR:
            marks.add(split := first + int(errors.argmax()))
            spans += [(first, split), (split, last)]
    return sorted(marks)
