"""The control loop's side of a stream."""

import logging
import math
import secrets
import socket
from collections import deque
from collections.abc import Mapping
from functools import partial
from typing import Self

from grpc import StatusCode
from numpy.typing import ArrayLike

from epcc.client.buffer import ActionBuffer
from epcc.client.episode import Episode, Observation, Past, first_hold
from epcc.client.line import TRANSIENT, Line
from epcc.client.link import Link
from epcc.client.options import Expect, Limits
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import Floats, check_keys, checked
from epcc.v1.errors import PlannerError, invalid
from epcc.v1.images import COLOUR_ORDERS, ENCODINGS, ColourOrder, Encoding, pack_image

_log = logging.getLogger("epcc.client")
_NO_REPLY = "no reply came in time; a simulator wants realtime=False"
_DELAYS_REMEMBERED = 16  # the committed prefix covers the longest of these


class Session:
    """One robot's planner, remote or in-process. Use it from one thread. The keywords are described in `Options`."""

    def __init__(
        self,
        link: Link,
        task: str,
        *,
        realtime: bool = True,
        limits: Limits | None = None,
        expect: Expect | None = None,
        deadline_s: float | None = None,
        max_hold_s: float = 3.0,
        robot: str | None = None,
        group: str = "",
        repeatable: bool = False,
        view: bool = False,
        colour_order: ColourOrder = "rgb",
        encoding: Encoding = "jpeg",
    ) -> None:
        self.chunk: pb.Chunk | None = None  # the newest of this episode, with its costs, timings and view
        self.round_trip_s = 0.0  # of that chunk; in real time, until the `act` that took it
        self.held_steps = 0  # of this episode, for want of a plan
        self.halted: str | None = None  # why the robot holds until `resume` or `reset`
        self._link, self._realtime, self._view, self._max_hold_s = link, realtime, view, max_hold_s
        self._deadline_s = (1.0 if realtime else 30.0) if deadline_s is None else deadline_s
        if not (0 < self._deadline_s < math.inf and 0 < max_hold_s < math.inf):
            raise ValueError("deadline_s and max_hold_s must be positive numbers of seconds.")
        if colour_order not in COLOUR_ORDERS or encoding not in ENCODINGS:
            raise ValueError(
                f"colour_order must be one of {list(COLOUR_ORDERS)}, and encoding one of {list(ENCODINGS)}."
            )
        self._pack_image = partial(pack_image, order=colour_order, encoding=encoding)
        hello = pb.Hello(
            task=task,
            limits=(limits or Limits()).message(),
            expectation=(expect or Expect()).message(),
            robot=socket.gethostname() if robot is None else robot,
            group=group,
            adaptive=realtime and not repeatable,
        )
        self._closed = False
        self._delays: deque[int] = deque(maxlen=_DELAYS_REMEMBERED)  # in steps
        self._episode: Episode | None = None
        self._episodes, self._past = 0, Past()
        self._pending: pb.Query | None = None
        self._failure = _NO_REPLY
        self._line = Line(link, hello, self._deadline_s)
        self._first_delay = max(1, math.ceil(self._line.handshake_s * self.task.rate_hz - 1e-6))
        self._sizes = {key.key: len(key.values) for key in self.task.observations}
        self._keys = [*self._sizes, *(camera.key for camera in self.task.cameras)]
        self._acted_at = link.now()
        self.reset()

    @property
    def task(self) -> pb.Task:
        """The handshake's description. Between episodes, its model may change."""
        return self._line.task

    @property
    def pace_cap(self) -> float | None:
        """The most `Limits.pace` that training found the model fit for. Plans obey it unasked."""
        return self._line.welcome.pace_cap if self._line.welcome.HasField("pace_cap") else None

    @property
    def fitness(self) -> str:
        """Training's verdict on the model and its reasons, if it has one."""
        return self._line.welcome.fitness

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._closed:
            self._line.report(now=True)
        self._closed = True
        self._link.close()

    def reset(self, seed: int | None = None, hold: ArrayLike | None = None) -> None:
        """Start a new episode. With `realtime=False`, the same seed and observations give the same actions.

        `hold` is the action in force, where that is not what the task assumes, as with a gripper that is squeezing.
        A robot that was slowed or held because the model predicts it badly starts slowly, unless a seed is given.
        """
        if seed is not None:
            self._past = Past()
        elif self._episode:
            self._past = Past(self._episode.past.misfit, try_again=True)
        self._slow_reasons: set[str] = set()
        self._seed = secrets.randbits(64) if seed is None else int(seed) % 2**64
        self._episode = self._pending = self.chunk = self.halted = None
        self.held_steps = self._hold_run = 0
        self._line.news.halted = ""
        if not self._closed:
            self._line.between_episodes()
        if hold is not None:
            start = checked(hold, "hold", (len(self.task.action),))
            self._line.envelope.check_start(start)
            self._begin(self._line.envelope.hold(start))

    def finish(self, succeeded: bool) -> None:
        """Tell the operators how this cycle ended. Planning does not depend on it."""
        self._line.news.successes += bool(succeeded)
        self._line.news.failures += not succeeded
        self._line.report(now=True)

    def resume(self) -> None:
        """Let a halted robot move again, from where it stands."""
        if self.halted and not self._closed:
            self.halted, self._hold_run, self._line.news.halted = None, 0, ""
            self._start_afresh(try_again=True)
            self._line.between_episodes()

    def act(self, observation: Mapping[str, ArrayLike]) -> Floats:
        """The action to execute now. Call it once a control step. Keys that the task does not use are ignored.

        A refused observation raises PlannerError and does not count as a step.
        """
        if self._closed:
            raise ValueError("The session is closed.")
        episode = self._observe(observation)
        if self._realtime:
            self._keep_up(episode)
        elif episode.plan_is_due:
            self._wait_for_plan(episode)
        self._count_hold(episode)
        self._line.report()
        return episode.buffer.pop().copy()

    def _observe(self, given: Mapping[str, ArrayLike]) -> Episode:
        if not isinstance(given, Mapping):
            raise invalid(f"The observation is a {type(given).__name__}; expected a dict of {self._keys}.")
        check_keys(given, self._keys, allow_others=True)
        observation = Observation(
            {key: checked(given[key], f"Observation {key!r}", (size,)) for key, size in self._sizes.items()},
            {camera.key: self._pack_image(given[camera.key], camera) for camera in self.task.cameras},
        )
        paused_s, self._acted_at = self._link.now() - self._acted_at, self._link.now()
        if self._realtime and self._episode and paused_s * self.task.rate_hz > self.task.replan_steps + 1:
            self._failure = f"{paused_s:.2f} s passed between calls of act; the task runs at {self.task.rate_hz:g} Hz"
            self._start_afresh()  # what is buffered was meant for moments that have passed
        episode = self._episode or self._begin(first_hold(self.task, self._line.envelope, observation))
        episode.observe(observation)
        return episode

    def _begin(self, last_action: Floats) -> Episode:
        self._episodes += 1
        buffer = ActionBuffer(self._line.envelope, last_action)
        self._episode = Episode(self.task, self._episodes, self._seed, buffer, self._past)
        self._pending = None
        return self._episode

    def _start_afresh(self, try_again: bool = False) -> None:
        """Forget plans and history, but not the last action: a gripper must stay shut."""
        if self._episode:
            past = self._episode.past
            self._past = Past(past.misfit, try_again or past.try_again)
            self._begin(self._line.envelope.hold(self._episode.buffer.last))

    def _keep_up(self, episode: Episode) -> None:
        waited = episode.buffer.step - self._pending.step if self._pending else 0
        try:
            if self._collect(episode, 0.0):
                self._delays.append(waited)
            elif waited >= self._deadline_s * self.task.rate_hz:
                raise self._timeout()
        except PlannerError as error:
            self._drop_stream(error)
        # A halted robot asks for nothing, but stays in touch so that operators can see it.
        if not self._pending and (self.halted or episode.plan_is_due) and self._line.ready() and not self.halted:
            self._ask(episode, max(self._delays, default=self._first_delay))

    def _wait_for_plan(self, episode: Episode) -> None:
        # One try more than there are routes: the stream in use may have died while its server lives.
        for tries_left in reversed(range(self._link.routes + 1)):
            try:
                self._line.ready(impatient=True)
                self._ask(episode, 0)
                if self._collect(episode, self._deadline_s):
                    return
                raise self._timeout()
            except PlannerError as error:
                self._drop_stream(error)
                if not tries_left:
                    raise

    def _ask(self, episode: Episode, committed_steps: int) -> None:
        self._pending = query = episode.query(committed_steps)
        query.want_view, query.stamp = self._view, int(self._link.now() * 1e9)
        self._link.send(pb.PlanRequest(query=query))

    def _collect(self, episode: Episode, timeout_s: float) -> bool:
        """Wait for the pending query's chunk, passing over answers to abandoned queries."""
        awaited = self._pending and (self._pending.episode, self._pending.step)
        deadline = self._link.now() + timeout_s
        while chunk := self._line.next_chunk(deadline):
            if (chunk.episode, chunk.step) == awaited:
                episode.task, episode.buffer.envelope = self.task, self._line.envelope  # a move may change the model
                episode.accept(chunk)
                self._log_reasons(chunk)
                self.chunk, self._pending, self._failure = chunk, None, chunk.hold_reason or _NO_REPLY
                self.round_trip_s = self._link.now() - chunk.stamp / 1e9
                self._line.news.round_trips_s.append(self.round_trip_s)
                return True
        return False

    def _log_reasons(self, chunk: pb.Chunk) -> None:
        if chunk.hold_reason and chunk.hold_reason != (self.chunk and self.chunk.hold_reason):
            _log.warning("The planner holds the robot still: %s", chunk.hold_reason)
        if chunk.slow_reason and chunk.slow_reason not in self._slow_reasons:  # once an episode: it may come and go
            self._slow_reasons.add(chunk.slow_reason)
            _log.warning("The planner slows the robot down: %s", chunk.slow_reason)

    def _count_hold(self, episode: Episode) -> None:
        holding = not episode.buffer.has_plan or bool(self.chunk and self.chunk.hold_reason)
        self._hold_run = self._hold_run + 1 if holding else 0
        self.held_steps += holding
        self._line.news.steps += 1
        self._line.news.held_steps += (
            holding and episode.buffer.step >= self._first_delay
        )  # the first plan is always waited for
        if self._realtime and not self.halted and self._hold_run > self._max_hold_s * self.task.rate_hz:
            # People approach a robot that has stood still, so it must not set off by itself.
            self.halted = f"no usable plan for {self._hold_run} steps ({self._failure})"
            _log.warning("Halted until resume() or reset(): %s", self.halted)
            self._line.news.halted = self.halted
            self._start_afresh()

    def _drop_stream(self, error: PlannerError) -> None:
        self._pending, self._failure = None, error.message
        self._line.drop(error)
        if error.code not in TRANSIENT:
            self._start_afresh()
            raise error

    def _timeout(self) -> PlannerError:
        return PlannerError(StatusCode.DEADLINE_EXCEEDED, f"No plan came within {self._deadline_s:g} s.")
