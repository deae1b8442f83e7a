"""The rules of a stream, in raw messages, against the real service and the in-process planner."""

import grpc
import numpy as np
import pytest
from conftest import STATE
from hypothesis import given
from hypothesis import strategies as st

from epcc.client import Expect, Limits, PlannerError
from epcc.service.conversation import Conversation
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import pack, unpack

INVALID, PRECONDITION = grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.FAILED_PRECONDITION


def hello(task="pusht", expect=None, limits=None):
    message = pb.Hello(task=task, expectation=(expect or Expect()).message(), limits=(limits or Limits()).message())
    return pb.PlanRequest(hello=message)


def query(step=0, count=1, state=STATE, **fields):
    defaults = {"observations": {"state": pack([state] * count)}, "executed": pack([STATE[:2]] * count)}
    return pb.PlanRequest(query=pb.Query(step=step, **defaults | fields))


def refusal(talk, *requests):
    with pytest.raises(PlannerError) as caught:
        talk(*requests)
    return caught.value.code, caught.value.message


def test_the_welcome_describes_the_task(talk, bundle):
    task = talk(hello()).welcome.task
    assert (task.name, task.model_digest, task.rate_hz) == ("pusht", bundle.digest, 10)
    assert [(key.key, [value.unit for value in key.values]) for key in task.observations] == [
        ("state", ["px"] * 4 + ["rad"])
    ]
    assert [(value.low, value.high, value.relative, value.commands) for value in task.action] == [
        (0, 512, False, "pusher_x"),
        (0, 512, False, "pusher_y"),
    ]


def test_a_chunk_echoes_its_query_and_starts_after_the_committed_steps(talk):
    chunk = talk(hello(), query(7, 2, episode=3, stamp=2**64 - 1, committed=pack([STATE[:2]] * 3))).chunk
    assert (chunk.episode, chunk.step, chunk.stamp, chunk.first_step) == (3, 7, 2**64 - 1, 10)
    assert tuple(chunk.actions.shape) == (8, 2)
    assert set(chunk.cost_terms) == {"contouring", "progress", "smoothness"}
    assert set(chunk.timings_s) == {"encode", "advance", "contour", "solve"}
    assert not chunk.HasField("view")


def test_an_episode_goes_on_the_same_over_a_new_stream(talk):
    first = talk(hello(), query()).chunk
    second = query(1, state=STATE + 1, resume=first.resume)
    assert talk(hello(), second).chunk.actions == talk(hello(), query(), second).chunk.actions


def test_remembered_latents_stand_in_for_observations(talk):
    resume = talk(hello(), query(5, 2)).chunk.resume
    both = query(6, 2, resume=resume, observations={"state": pack([STATE, STATE + 1])})
    assert talk(hello(), query(6, state=STATE + 1, resume=resume)).chunk.actions == talk(hello(), both).chunk.actions


def test_float64_is_taken(talk):
    wide = pb.Array(dtype=pb.D_TYPE_FLOAT64, shape=[1, 5], data=STATE.astype("<f8").tobytes())
    assert talk(hello(), query(observations={"state": wide})).chunk.actions == talk(hello(), query()).chunk.actions


def test_an_observation_far_from_all_training_gets_a_hold_and_the_reason(talk):
    chunk = talk(hello(), query(state=STATE * 1000)).chunk
    assert "units" in chunk.hold_reason
    assert (unpack(chunk.actions, "actions") == STATE[:2]).all()


@pytest.mark.parametrize(
    ("request_", "code", "words"),
    [
        (hello("push-t"), grpc.StatusCode.NOT_FOUND, "'push-t'; expected one of: cube, cube-pixels, pusht,"),
        (hello("é\n" * 100_000), grpc.StatusCode.NOT_FOUND, "...; expected one of"),
        (hello(expect=Expect(rate_hz=30)), PRECONDITION, "runs at 10 Hz; the robot expects 30 Hz"),
        (
            hello(expect=Expect(units={"action": ["m", "m"]})),
            PRECONDITION,
            "['px', 'px']; the robot expects ['m', 'm']",
        ),
        (hello(expect=Expect(names={"state": ["x"]})), PRECONDITION, "'pusher_x'"),
        (hello(expect=Expect(names={"pixels": []})), PRECONDITION, "has ['state', 'action']"),
        (hello(expect=Expect(model_digest="abc")), PRECONDITION, "not 'abc'"),
        (hello(limits=Limits(low=[0])), INVALID, "limits.low needs 2 numbers"),
        (hello(limits=Limits(high=[np.nan, 1])), INVALID, "no NaN"),
        (hello(limits=Limits(low=[600, 0])), INVALID, "overlap the task's 0..512"),
        (hello(limits=Limits(max_motion=[1, -1])), INVALID, "expected 0 or more"),
        (hello(limits=Limits(pace=0)), INVALID, "positive multiple"),
        (query(), PRECONDITION, "must open with a Hello"),
        (pb.PlanRequest(), PRECONDITION, "must open with a Hello"),
    ],
)
def test_a_bad_opening_is_refused(talk, request_, code, words):
    found, message = refusal(talk, request_)
    assert found == code
    assert words in message


@pytest.mark.parametrize(
    ("request_", "code", "words"),
    [
        (query(observations={}), INVALID, "lacks ['state']"),
        (query(observations={"stat": pack([STATE])}), INVALID, "expected keys ['state'], got ['stat']"),
        (query(observations={"state": pack([STATE]), "x": pack([1])}), INVALID, "unknown keys ['x']"),
        (query(state=STATE[:4]), INVALID, "has shape (1, 4); expected (1, 5)"),
        (query(9, 3), INVALID, "executed has shape (3, 2); expected (1..2, 2)"),
        (query(executed=None), INVALID, "executed has dtype 0; expected D_TYPE_FLOAT32"),
        (query(observations={"state": pb.Array(dtype=9, shape=[1, 5])}), INVALID, "dtype 9"),
        (query(observations={"state": pb.Array(dtype=1, shape=[1, 5], data=b"1")}), INVALID, "1 bytes; expected 20"),
        (query(observations={"state": pb.Array(dtype=1, shape=[2**32 - 1] * 9999)}), INVALID, "expected (1, 5)"),
        (query(state=[1, 2, np.nan, 4, 5]), INVALID, "holds nan at [0, 2]"),
        (query(committed=pack([[np.inf, 0]])), INVALID, "committed holds inf"),
        (query(committed=pack(np.zeros((21, 2)))), INVALID, "expected (0..20, 2)"),
        (query(2**64 - 1, 2), INVALID, "less than 2^53"),
        (query(0, 2), PRECONDITION, "out of order"),
        (query(committed=pack([[0, 2000]])), PRECONDITION, "target_y starts at 2000 px, more than a step outside"),
        (query(4, 1), PRECONDITION, "Steps are missing"),
        (query(4, 2, resume=pb.Resume(model_digest="old")), PRECONDITION, "of model 'old'"),
        (hello(), PRECONDITION, "must be a Query"),
    ],
)
def test_a_bad_query_is_refused(talk, request_, code, words):
    found, message = refusal(talk, hello(), request_)
    assert found == code
    assert words in message


@pytest.mark.parametrize(("episode", "step"), [(1, 6), (1, 4), (0, 9)])
def test_steps_must_rise(talk, episode, step):
    code, message = refusal(talk, hello(), query(6, 2, episode=1), query(step, 2, episode=episode))
    assert code == PRECONDITION
    assert "expected one after (1, 6)" in message


def test_a_damaged_or_future_resume_state_is_refused(talk):
    resume = talk(hello(), query(4, 2)).chunk.resume
    assert refusal(talk, hello(), query(4, 2, resume=resume))[0] == PRECONDITION
    resume.latents.data = resume.latents.data[:-1]
    code, message = refusal(talk, hello(), query(6, 2, resume=resume))
    assert code == INVALID
    assert "resume.latents" in message


numbers = st.floats(0, 512, width=32) | st.floats(allow_nan=False, allow_infinity=False, width=32)


def rows(count, size):
    return st.lists(st.lists(numbers, min_size=size, max_size=size), min_size=count, max_size=count)


@given(rows(2, 5), rows(2, 2), rows(1, 2), rows(8, 2))
def test_no_finite_query_gets_a_non_finite_or_out_of_bounds_action(planners, states, executed, committed, plan):
    conversation = Conversation(planners["pusht"], hello(limits=Limits(low=[20.1, 0], high=[400.3, 512])).hello)
    resume = conversation.answer(query(2, 2).query).chunk.resume
    resume.plan.CopyFrom(pack(plan))
    arrays = {
        "observations": {"state": pack(states)},
        "executed": pack(executed),
        "committed": pack([*committed, (400, 0)]),
    }
    actions = unpack(conversation.answer(query(4, resume=resume, **arrays).query).chunk.actions, "actions").astype(
        float
    )
    assert (actions >= [20.1, 0]).all()
    assert (actions <= [400.3, 512]).all()
