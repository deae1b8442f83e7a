"""The real-time loop against a scripted planner, on a simulated clock."""

import grpc
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from epcc.client import Limits, PlannerError, Session
from epcc.client.buffer import ActionBuffer
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import pack, unpack
from epcc.v1.limits import Envelope

TASK = pb.Task(
    rate_hz=10,
    observations=[pb.ObservationKey(key="arm", values=[pb.ObservedValue(name="x")])],
    action=[
        pb.ActionValue(name="grip", low=-1e4, high=1e4, initial=0),
        pb.ActionValue(name="speed", low=-5, high=5, relative=True),
    ],
    history_steps=2,
    chunk_steps=8,
    replan_steps=2,
    max_committed_steps=20,
)


class Scripted:
    """Plans (step, 1) for each step, so that an action shows which step it was meant for."""

    routes = 1

    def __init__(self, delay_steps):
        self.delay_steps, self.clock, self.opened = delay_steps, 0, 0
        self.queries, self.replies, self.error, self.hold_reason = [], [], None, ""

    def open(self, anywhere=False):
        self.opened += 1
        self.replies.clear()

    def send(self, request):
        if request.HasField("hello"):
            self.replies.append((self.clock, pb.PlanResponse(welcome=pb.Welcome(task=TASK))))
            return
        query = request.query
        self.queries.append(query)
        first = query.step + (query.committed.shape or [0])[0]
        actions = pack([[step, 1] for step in range(first, first + 8)])
        chunk = pb.Chunk(episode=query.episode, step=query.step, first_step=first, actions=actions)
        chunk.resume.step, chunk.hold_reason = query.step, self.hold_reason
        self.replies.append((self.clock + self.delay_steps(), pb.PlanResponse(chunk=chunk)))

    def receive(self, timeout_s):
        if self.error:
            raise self.error
        due = [reply for reply in self.replies if reply[0] <= self.clock]
        if due:
            self.replies.remove(due[0])
            return due[0][1]
        return None

    def now(self):
        return self.clock / 10

    def close(self):
        pass


def run(session, link, steps):
    actions = []
    for _ in range(steps):
        actions.append(session.act({"arm": [0]}))
        link.clock += 1
    return np.array(actions)


@pytest.mark.parametrize("delay", [1, 2, 3, 6])
def test_the_committed_prefix_comes_to_cover_the_delay(delay):
    link = Scripted(lambda: delay)
    actions = run(Session(link, "task"), link, 60)
    assert link.queries[-1].committed.shape[0] == delay
    assert actions[20:].tolist() == [[step, 1] for step in range(20, 60)]


def test_the_committed_prefix_shrinks_again_after_a_slow_spell():
    delays = iter([5] * 3 + [1] * 99)
    link = Scripted(lambda: next(delays))
    run(Session(link, "task"), link, 80)
    lengths = [query.committed.shape[0] for query in link.queries]
    assert (max(lengths), lengths[-1]) == (5, 1)


@given(st.randoms(use_true_random=False))
def test_under_any_delays_commitments_are_kept_and_nothing_expired_runs(random):
    link = Scripted(lambda: random.choice([1, 1, 2, 3, 5, 9, 1000]))
    actions = run(Session(link, "task", max_hold_s=100), link, 80)
    for query in link.queries:
        committed = unpack(query.committed, "committed")[: 80 - query.step]
        np.testing.assert_array_equal(actions[query.step :][: len(committed)], committed)
        if query.step:
            np.testing.assert_array_equal(unpack(query.executed, "executed")[-1], actions[query.step - 1])
    for step, (previous, action) in enumerate(zip([[0, 0], *actions], actions, strict=False)):
        assert action.tolist() in ([step, 1], [previous[0], 0])


def test_when_plans_stop_the_robot_holds_and_then_waits_for_its_program():
    delay = [1]
    link = Scripted(lambda: delay[0])
    session = Session(link, "task")
    run(session, link, 10)
    delay[0] = 1000
    stranded = run(session, link, 50)
    assert stranded[10:].tolist() == [[16, 0]] * 40
    assert "No plan came within 1 s" in session.halted
    assert link.opened > 1

    delay[0] = 1
    assert run(session, link, 20).tolist() == [[16, 0]] * 20
    session.resume()
    resumed = run(session, link, 5)
    assert resumed[0].tolist() == [16, 0]
    assert resumed[-1, 1] == 1
    assert session.halted is None


def test_a_long_hold_that_the_planner_ordered_also_halts():
    link = Scripted(lambda: 1)
    link.hold_reason = "the sensor is wrong"
    session = Session(link, "task")
    run(session, link, 35)
    assert "the sensor is wrong" in session.halted


def test_a_brief_outage_needs_no_resume():
    link = Scripted(lambda: 1)
    session = Session(link, "task")
    run(session, link, 10)
    link.error = PlannerError(grpc.StatusCode.UNAVAILABLE, "gone")
    assert run(session, link, 15)[-1, 1] == 0
    link.error = None
    assert run(session, link, 5)[-1].tolist() == [29, 1]


def test_a_refusal_is_raised_and_leaves_no_plan_behind():
    link = Scripted(lambda: 1)
    session = Session(link, "task")
    run(session, link, 9)
    link.error = PlannerError(grpc.StatusCode.FAILED_PRECONDITION, "another model")
    with pytest.raises(PlannerError, match="another model"):
        run(session, link, 1)
    link.error = None
    assert run(session, link, 1).tolist() == [[8, 0]]


def test_actions_buffered_before_a_stall_of_the_loop_are_not_run_after_it():
    link = Scripted(lambda: 1)
    session = Session(link, "task")
    run(session, link, 10)
    link.clock += 20
    assert run(session, link, 1).tolist() == [[9, 0]]


def test_a_reply_to_the_last_episode_is_not_run_in_the_next():
    link = Scripted(lambda: 2)
    session = Session(link, "task")
    run(session, link, 1)
    session.reset()
    assert run(session, link, 3)[:, 1].tolist() == [0, 0, 1]


chunks = st.tuples(st.integers(0, 30), st.lists(st.tuples(*[st.floats(-1e6, 1e6)] * 2), min_size=1, max_size=8))


@given(st.lists(chunks | st.integers(0, 5) | st.none(), max_size=60))
def test_no_chunks_make_the_buffer_break_a_limit_or_a_commitment(events):
    envelope = Envelope.of(TASK, Limits(low=[-3, -5], high=[9, 1], max_motion=[2, 4]).message())
    buffer, promised = ActionBuffer(envelope, np.zeros(2, np.float32)), {}
    for event in events:
        if isinstance(event, tuple):
            buffer.insert(event[0], np.array(event[1], np.float32))
        elif event is not None:
            for step, action in enumerate(buffer.commit(event), buffer.step):
                assert promised.setdefault(step, action.tolist()) == action.tolist()
        else:
            step, previous, action = buffer.step, buffer.last, buffer.pop()
            assert promised.get(step, action.tolist()) == action.tolist()
            assert -3 <= action[0] <= 9
            assert abs(action[0] - previous[0]) <= 2 + 1e-6
            assert -4 <= action[1] <= 1


class Unreliable(Scripted):
    """Also repeats replies, early or long after."""

    def __init__(self, random):
        super().__init__(lambda: random.choice([1, 1, 2, 3, 5, 9, 1000]))
        self.random = random

    def send(self, request):
        super().send(request)
        self.replies += [(self.clock + self.delay_steps(), self.replies[-1][1])] * self.random.randrange(3)
        self.random.shuffle(self.replies)


@given(st.randoms(use_true_random=False))
def test_reordered_late_repeated_and_lost_replies_never_run_at_another_step_or_episode(random):
    link = Unreliable(random)
    session = Session(link, "task", max_hold_s=100)
    for _ in range(3):
        session.reset()
        asked = len(link.queries)
        actions = run(session, link, 25)
        for step, (previous, action) in enumerate(zip([[0, 0], *actions], actions, strict=False)):
            assert action.tolist() in ([step, 1], [previous[0], 0])
        for query in link.queries[asked:]:
            committed = unpack(query.committed, "committed")[: 25 - query.step]
            np.testing.assert_array_equal(actions[query.step :][: len(committed)], committed)


def test_a_retry_hint_is_honoured_while_the_robot_holds():
    link = Scripted(lambda: 1)
    session = Session(link, "task", max_hold_s=100)
    link.error = PlannerError(grpc.StatusCode.UNAVAILABLE, "full", retry_after_s=0.95)
    run(session, link, 50)
    assert link.opened == 1 + 4
