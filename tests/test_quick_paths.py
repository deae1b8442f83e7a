"""The service's short cuts, against the plain rules that they stand for."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_protocol import hello, query

from epcc.client import Limits, PlannerError
from epcc.planner.noise import normal, seeded
from epcc.planner.problem import Plan
from epcc.service.conversation import Conversation
from epcc.v1.arrays import pack, unpack
from epcc.v1.limits import Envelope


@given(st.sampled_from([0x7F, 0xFF, 0x7E, 0x3F]), st.integers(0, 2**24 - 1), st.integers(0, 2))
def test_exactly_the_finite_floats_are_unpacked(top, rest, place):
    values = np.ones(3, "<f4")
    values.view("<u4")[place] = top << 24 | rest
    if np.isfinite(values).all():
        assert (unpack(pack(values), "x") == values).all()
    else:
        with pytest.raises(PlannerError, match=rf"x holds .* at \[{place}\]"):
            unpack(pack(values), "x")


@given(st.integers(0, 10**6), st.sampled_from([1, 10, 1000]))
def test_a_chunk_is_its_plan_followed_step_by_step(planners, seed, spread):
    conversation = Conversation(planners["pusht"], hello(limits=Limits(low=[90, 0], max_motion=[7, 30])).hello)
    welcome, turn = conversation.welcome().welcome, conversation.read(query().query)
    wanted = turn.last_action + spread * np.random.default_rng(seed).standard_normal((8, 2), np.float32)
    envelope, followed = Envelope.of(welcome.task, welcome.limits), [turn.last_action]
    for action in wanted:
        followed.append(envelope.follow(followed[-1], action))
    assert (unpack(conversation.finish(turn, Plan(wanted)).chunk.actions, "actions") == followed[1:]).all()


def test_each_seed_has_noise_of_its_own():
    seeds = [(1, 23), (12, 3), (1, 24), (2, 23), (123,), (2**64 - 1, 0)]
    noise = normal([seeded(seed) for seed in seeds], (10_000,))
    np.testing.assert_allclose(np.cov(noise), np.eye(len(seeds)), atol=0.05)
    assert (normal([seeded(seeds[1])], (10_000,)) == noise[1]).all()
