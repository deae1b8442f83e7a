"""The verdict's cap, slowing and holding on misfit, and the contour's end."""

import logging
from dataclasses import replace

import grpc
import numpy as np
import pytest
from conftest import STATE, copy_bundle
from test_protocol import hello, query, refusal

from epcc.bench.network import SimulatedNetwork
from epcc.bench.trials import Faults, Rig
from epcc.client import Limits, Session
from epcc.models.bundle import load_bundle
from epcc.models.fitness import Fitness
from epcc.planner.guard import Guard
from epcc.planner.planner import Planner
from epcc.planner.problem import ActionLimits, Misfit, Problem, Stretch
from epcc.service.conversation import Conversation
from epcc.service.local import LocalLink
from epcc.sim.pusht import PushT
from epcc.sim.pusht_layout import at_goal
from epcc.sim.tasks import TASKS, Purpose, start_seed
from epcc.v1.arrays import pack

STARTS = [start_seed(Purpose.TUNE, 0, episode) for episode in range(3)]


def judged(tmp_path, **fitness):
    copy_bundle(tmp_path, fitness=fitness, demonstration_s=12.5)
    return Planner(load_bundle(tmp_path))


def drive(session, steps, move=lambda action: action, sense=lambda state: state, table=None, network=None):
    """Push-T with a faulty arm or tracker → the actions, and the newest chunk at each."""
    table = table or PushT()
    state, actions, chunks = table.reset(options={"state": STATE})[0]["state"], [], []
    for _ in range(steps):
        actions.append(session.act({"state": sense(state)}))
        chunks.append(session.chunk)
        state = table.step(move(actions[-1]))[0]["state"]
        if network:
            network.tick(0.1)
    return np.array(actions), list(filter(None, chunks))


def stuck(_):
    return STATE[:2]


def simulated(link, **options):
    session = Session(link, "pusht", realtime=False, **options)
    session.reset(0)
    return session


def test_the_verdict_caps_the_pace_and_the_robot_is_told(tmp_path, caplog):
    planner = judged(tmp_path, verdict="limited", max_pace=1.2, reasons=["Play was slow."])
    for own, pace in ((None, 1.2), (3, 1.2), (0.5, 0.5)):
        session = simulated(LocalLink({"pusht": planner}), limits=Limits(pace=own))
        largest = np.abs(np.diff(drive(session, 10)[0], axis=0)) / planner.profile.demonstrated_motion
        assert largest.max() == pytest.approx(pace, rel=0.02)
    assert (session.pace_cap, session.task.demonstration_s) == (1.2, 12.5)
    assert "Play was slow." in session.fitness
    assert [("1.2" in message, "Play was slow." in message) for message in caplog.messages] == [(True, True)] * 3


def test_an_unfit_model_holds_and_says_why(tmp_path):
    planner = judged(tmp_path, verdict="unfit", max_pace=0, reasons=["It predicts nothing."])
    session = simulated(LocalLink({"pusht": planner}))
    actions, chunks = drive(session, 6)
    assert (actions == STATE[:2]).all()
    assert session.pace_cap == 0
    assert all("It predicts nothing." in chunk.hold_reason for chunk in chunks)
    assert replace(planner.profile, fitness=Fitness(verdict="unfit", max_pace=None, reasons=())).pace_cap == 0


def test_a_bundle_without_a_verdict_has_no_cap(planners):
    profile = replace(planners["pusht"].profile, fitness=None, demonstration_s=None)
    controller = type("Old", (), {"profile": profile})
    welcome = Conversation(controller, hello().hello).welcome().welcome
    assert (welcome.HasField("pace_cap"), welcome.fitness, welcome.task.demonstration_s) == (False, "", 0)
    np.testing.assert_allclose(welcome.limits.max_motion, profile.max_motion)


MISFITS = {
    "a stuck arm": ("robot", {"move": stuck}),
    "swapped axes": ("robot", {"move": lambda action: action[::-1]}),
    "a rescaled axis": ("robot", {"move": lambda action: action * [1, 0.7]}),
    "a frozen tracker": ("objects", {"sense": lambda state: np.r_[state[:2], STATE[2:]]}),
    "a coasting table": ("objects", {"table": PushT(coasting_s=0.75)}),
}


@pytest.mark.parametrize("name", MISFITS)
def test_a_misfit_slows_and_then_holds_for_good(name, planners, caplog):
    part, fault = MISFITS[name]
    actions, chunks = drive(simulated(LocalLink(planners)), 150, **fault)
    slowed = next(chunk.step for chunk in chunks if chunk.slow_reason)
    held = next(chunk.step for chunk in chunks if chunk.hold_reason)
    assert slowed < held
    assert all(f"The {part} do" in chunk.hold_reason for chunk in chunks[held:])
    assert (actions[held:] == actions[held - 1]).all()
    assert (np.abs(actions[held - 1] - actions[held - 2]) <= planners["pusht"].profile.demonstrated_motion + 1e-3).all()
    assert sum(f"slows the robot down: The {part}" in message for message in caplog.messages) == 1
    assert sum("holds the robot still" in message for message in caplog.messages) == 1


def test_a_hold_needs_no_memory_on_the_server(new_link, talk):
    with simulated(new_link()) as session:
        chunk = drive(session, 30, stuck)[1][-1]
    assert chunk.hold_reason
    again = talk(hello(), query(chunk.step + 2, 2, resume=chunk.resume)).chunk
    assert (again.hold_reason, again.resume.misfit) == (chunk.hold_reason, chunk.resume.misfit)


def test_a_round_trip_longer_than_the_history_still_gives_evidence(planners):
    for move, holds in ((stuck, True), (lambda action: action, False)):
        network = SimulatedNetwork(LocalLink(planners), delay_s=0.4)
        chunks = drive(Session(network, "pusht", repeatable=True), 45, move, network=network)[1]
        assert bool(chunks[-1].hold_reason) == holds
        assert chunks[-1].resume.HasField("error")


def test_only_the_program_ends_a_hold_and_the_robot_then_starts_slowly(planners, monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda _: 0)  # a seed given to reset would forget the misfit
    network = SimulatedNetwork(LocalLink(planners), delay_s=0.1)
    session = Session(network, "pusht", repeatable=True)
    assert drive(session, 30, stuck, network=network)[1][-1].hold_reason
    network.tick(1)  # a pause makes the session start afresh
    assert all(chunk.hold_reason for chunk in drive(session, 40, stuck, network=network)[1])
    assert "does not move as the model predicts" in session.halted

    session.resume()
    chunks = [
        chunk for chunk in drive(session, 20, stuck, network=network)[1] if chunk.episode == session.chunk.episode
    ]
    assert chunks[0].slow_reason and chunks[-1].hold_reason

    session.reset()  # with the arm mended
    chunks = drive(session, 50, network=network)[1]
    assert chunks[0].slow_reason
    assert not chunks[-1].slow_reason and not any(chunk.hold_reason for chunk in chunks)


def test_a_seeded_episode_forgets_the_last(planners):
    session = simulated(LocalLink(planners))
    first = drive(session, 30, stuck)[0]
    session.reset(0)
    np.testing.assert_array_equal(drive(session, 30, stuck)[0], first)


@pytest.mark.parametrize(
    ("task", "faults"), [("pusht", Faults(delay_s=0.2)), ("slippery-pusht", Faults(noise=1)), ("cube", Faults(noise=1))]
)
def test_a_model_that_fits_is_left_alone(task, faults, planners, caplog):
    with caplog.at_level(logging.WARNING), Rig(TASKS[task], LocalLink(planners), faults) as rig:
        assert rig.run(STARTS[0]).completion_s
    assert not caplog.messages


def test_errors_that_training_already_had_are_allowed(bundle):
    def misfit_s(times):
        errors = {name: tuple(times * one for one in each) for name, each in bundle.manifest.held_out_error.items()}
        rough = replace(bundle, manifest=bundle.manifest.model_copy(update={"held_out_error": errors}))
        guard, misfits, rest = Guard(rough, np.ones(2)), [Misfit()], np.zeros((1, 6), np.float32)
        drift = 2 * (bundle.model.generator.step * bundle.model.encoder.mask("object")).numpy()
        for _ in range(10):
            misfits = guard.weigh(misfits, [2], rest, rest + drift, rest)
        return max(misfits[0].seconds)

    assert misfit_s(1) == pytest.approx(2)
    assert misfit_s(8) == 0


def test_each_robot_of_a_batch_is_judged_alone(planners):
    planner = planners["pusht"]
    latents, hold = planner.encode(np.array([STATE] * 2)), np.array([STATE[:2]] * 2)
    limits = ActionLimits(np.zeros(2, np.float32), np.full(2, 512, np.float32), planner.profile.max_motion)
    fresh = Problem(latents, hold, hold[:0], hold[:0], limits, (0,))
    problems = [
        replace(fresh, misfit=Misfit((3.0, 0.0))),
        replace(fresh, misfit=Misfit((0.0, 2.0)), stretch=Stretch(latents, hold, hold[:1], latents[:1])),
        fresh,
        replace(fresh, stretch=Stretch(latents, hold, hold.repeat(2, axis=0) + 40, latents)),
    ]
    together = planner.plan_together(problems)
    assert [(bool(plan.hold_reason), bool(plan.slow_reason)) for plan in together] == [(1, 0), (0, 1), (0, 0), (0, 0)]
    assert together[3].misfit.seconds[0] > 0
    for problem, plan in zip(problems, together, strict=True):
        alone = planner.plan(problem)
        assert alone.misfit.seconds == pytest.approx(plan.misfit.seconds)
        np.testing.assert_allclose(alone.actions, plan.actions, atol=0.1)


@pytest.mark.parametrize(
    "damage",
    [
        {"misfit": [0, np.nan]},
        {"misfit": [0, -1]},
        {"misfit": [0]},
        {"ended_s": np.inf},
        {"error": pack([0.0])},
        {"committed": pack([[0.0]])},
    ],
)
def test_damaged_running_state_is_refused(damage, talk):
    resume = talk(hello(), query()).chunk.resume
    resume.ClearField(*damage)
    resume.MergeFrom(type(resume)(**damage))
    code, message = refusal(talk, hello(), query(5, 2, resume=resume))
    assert code == grpc.StatusCode.INVALID_ARGUMENT
    assert f"resume.{min(damage)}" in message


def test_a_wild_observation_leaves_a_resume_state_that_is_accepted(talk):
    resume = talk(hello(), query(state=STATE * [1, 1, 1e34, 1, 1])).chunk.resume
    for step in (2, 4):
        resume = (chunk := talk(hello(), query(step, 2, resume=resume)).chunk).resume
    assert not chunk.hold_reason


@pytest.mark.parametrize("task", ["pusht", "slippery-pusht", "cube"])
def test_the_contour_ends_after_the_task_and_never_before(task, planners):
    with Rig(replace(TASKS[task], settle_s=2), LocalLink(planners)) as rig:
        for start in STARTS[::2]:
            trial = rig.run(start)
            ended = next(chunk.step for chunk in trial.chunks if chunk.at_end)
            if task == "slippery-pusht":  # a robot that goes on past the end may yet knock the block away
                assert at_goal(trial.observations[ended]["state"])
            else:
                assert trial.completion_s < ended / rig.task.rate_hz
