"""A recording at another rate, or with uneven timestamps, means the same at the task's rate."""

import numpy as np
import pytest

from epcc.data.episodes import Episodes
from epcc.data.frames import Frames
from epcc.data.resample import Signal, resample

SIGNALS = {
    "state": [Signal(), Signal(turn=360)],
    "action": [Signal("target"), Signal("change"), Signal("velocity"), Signal("switch")],
}


def steady(times, period, rate_hz=None):
    """x rises by 2 a second, a dial by 100°, and the gripper shuts at 1.5 s. A frame shows its own row."""
    following = np.append(times[1:], times[-1] + period)
    state = np.stack([2 * times, (300 + 100 * times) % 360], axis=1)
    actions = np.stack([2 * following, 2 * (following - times), np.full_like(times, 2), times > 1.499], axis=1)
    frames = Frames(np.arange(len(times), dtype=np.uint8)[:, None, None, None] * np.ones((1, 2, 2, 3), np.uint8))
    return Episodes({"state": state}, actions, np.array([len(times)]), {"top": frames}, rate_hz)


@pytest.mark.parametrize(("old", "new"), [(30, 10), (30, 20), (10, 30), (25, 10)])
@pytest.mark.parametrize("jitter", [0, 0.3])
def test_steady_motion_stays_steady(old, new, jitter):
    times = np.arange(3 * old + 1) / old
    times[1:-1] += np.random.default_rng(0).uniform(-jitter, jitter, len(times) - 2) / old
    one = steady(times, 1 / old, old)
    read = resample(Episodes.join([one, one]), np.tile(times + 7, 2) if jitter else None, new, SIGNALS)
    truth = steady(np.arange(3 * new + 1) / new, 1 / new)
    assert (read.lengths.tolist(), read.rate_hz) == ([3 * new + 1] * 2, new)
    for rows in read.slices():
        errors = read.observations["state"][rows] - truth.observations["state"]
        np.testing.assert_allclose((errors + 180) % 360 - 180, 0, atol=1e-3)
        # At the ends, the recording does not say what came before or after.
        np.testing.assert_allclose(read.actions[rows][3:-1, :3], truth.actions[3:-1, :3], atol=1e-3)
        grip = read.actions[rows][:, 3]
        assert set(grip) == {0, 1}
        assert abs(grip.argmax() / new - 1.5) <= 1.3 / min(old, new)
        shown = read.frames["top"].stack[rows][:, 0, 0, 0]
        gaps = np.abs(times - np.arange(3 * new + 1)[:, None] / new)
        np.testing.assert_allclose(gaps[np.arange(len(shown)), shown], gaps.min(axis=1), atol=1e-4)


def test_slight_jitter_changes_nothing():
    times = np.arange(20) / 10 + np.random.default_rng(0).uniform(0, 0.005, 20)
    episodes = steady(times, 0.1)
    assert resample(episodes, times, 10, SIGNALS).actions is episodes.actions


def test_a_dropped_row_is_filled_and_a_pause_splits_the_episode():
    times = np.array([0, 1, 3, 4, 20, 21, 22, 40]) / 10
    read = resample(steady(times, 0.1), times, 10, SIGNALS)
    assert read.lengths.tolist() == [5, 3, 1]
    np.testing.assert_allclose(read.observations["state"][:, 0], [0, 0.2, 0.4, 0.6, 0.8, 4, 4.2, 4.4, 8], atol=1e-6)
