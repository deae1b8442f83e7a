from dataclasses import replace

import numpy as np
import pytest

from epcc.bench.imitation import imitation_link
from epcc.bench.network import SimulatedNetwork
from epcc.bench.scores import score
from epcc.bench.trials import Faults, Rig
from epcc.client import Session
from epcc.service.local import LocalLink
from epcc.sim.pusht import PushT
from epcc.sim.tasks import TASKS, Purpose, SimTask


def test_scores_follow_their_definitions():
    scores = score([1.0, 3.0, 15.0, None], hold_s=5, limit_s=50)
    assert (scores.success_rate, scores.median_ttc_s) == (0.75, 3)
    assert scores.throughput == pytest.approx((1 / 6 + 1 / 8 + 1 / 20 - 1 / 50) / 4)
    assert scores.success_rate_interval == pytest.approx((0.3006, 0.9544), abs=1e-3)


def test_scores_without_a_success():
    scores = score([None], hold_s=5, limit_s=50)
    assert (scores.success_rate, scores.median_ttc_s, scores.throughput) == (0, None, -1 / 50)
    assert "time to completion none" in scores.summary()


@pytest.mark.parametrize(
    ("at_goal", "expected"),
    [
        (lambda step: step >= 12, 1.2),
        (lambda step: step >= 12 and step != 62, 6.3),  # leaves at the very end of its first hold
        (lambda step: step >= 12 and step != 63, 1.2),
        (lambda step: step >= 400, 40.0),  # the hold ends exactly at the limit
        (lambda step: step >= 401, None),
    ],
)
def test_an_episode_succeeds_once_an_unbroken_hold_fits_the_limit(monkeypatch, at_goal, expected):
    class Scripted(PushT):
        steps = -1

        def _observe(self):
            self.steps += 1
            return super()._observe()[0], {"is_success": at_goal(self.steps)}

    monkeypatch.setattr(SimTask, "make", lambda _: Scripted())
    with Rig(TASKS["pusht"], imitation_link(TASKS["pusht"])) as rig:
        assert rig.run(0).completion_s == expected


@pytest.mark.parametrize(("delay_s", "steps"), [(0.005, 1), (0.2, 2), (0.205, 3)])
def test_a_simulated_delay_withholds_the_first_plan(planners, delay_s, steps):
    network = SimulatedNetwork(LocalLink(planners), delay_s)
    observation, _ = PushT().reset(seed=0)
    with Session(network, "pusht") as planner:
        for _ in range(8):
            planner.act(observation)
            network.tick(0.1)
        assert planner.held_steps == steps


# Far enough below the measured scores to be steady on few starts, and far above what a broken planner gets.
@pytest.mark.parametrize(
    ("task", "faults", "floor"),
    [
        ("pusht", Faults(), 0.135),
        ("pusht", Faults(delay_s=0.2), 0.12),
        ("pusht", Faults(delay_s=0.05, jitter_s=0.2, noise=0.5), 0.1),
        ("slippery-pusht", Faults(), 0.07),
    ],
)
def test_the_pretrained_bundles_do_their_tasks(planners, task, faults, floor):
    with Rig(TASKS[task], LocalLink(planners), faults) as rig:
        assert rig.evaluate(30, Purpose.TUNE).scores.throughput > floor


def test_the_imitation_baseline_does_its_task_at_human_pace():
    with Rig(TASKS["pusht"], imitation_link(TASKS["pusht"])) as rig:
        scores = rig.evaluate(50, Purpose.TUNE).scores
    assert scores.success_rate >= 0.88
    assert 8 < scores.median_ttc_s < 13


def test_noise_reaches_the_planner_and_not_the_score(planners):
    def trial(noise):
        with Rig(replace(TASKS["pusht"], limit_s=5.5), LocalLink(planners), Faults(noise=noise)) as rig:
            return rig.run(0)

    clean, noisy = trial(0), trial(3)
    np.testing.assert_array_equal(clean.observations[0]["state"], noisy.observations[0]["state"])
    assert not np.array_equal(clean.actions[0], noisy.actions[0])
