"""Keeping a session in touch with some planner: handshakes, moving between replicas, and reports."""

import logging

from grpc import StatusCode

from epcc.client.link import Link
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import named_vectors
from epcc.v1.errors import PlannerError
from epcc.v1.limits import Envelope

_log = logging.getLogger("epcc.client")
TRANSIENT = (StatusCode.UNAVAILABLE, StatusCode.DEADLINE_EXCEEDED, StatusCode.CANCELLED)
_HANDSHAKE_S = 5.0
_REPORT_S = 1.0
_PAUSE_S = 0.02  # longer after each round of the addresses that fails...
_MAX_PAUSE_S = 1.0  # ...up to this, whatever a server asks: a robot is waiting


class Line:
    """Only the first handshake is waited for. Later streams take queries straight behind their Hello."""

    def __init__(self, link: Link, hello: pb.Hello, deadline_s: float) -> None:
        self.news = pb.Report()  # since the last was sent
        self.welcome = pb.Welcome()  # the newest
        self._link, self._hello, self._wanted_digest = link, hello, hello.expectation.model_digest
        self._connected = self._takes_reports = self._should_move = False
        self._failures, self._retry_at, self._reported_at = 0, 0.0, link.now()
        try:
            self.handshake_s = self._shake_hands(max(_HANDSHAKE_S, deadline_s))
        except BaseException:
            link.close()
            raise
        # Any later model must mean the same by every number.
        expected, task = hello.expectation, self.task
        expected.rate_hz, hello.resuming = task.rate_hz, True
        for key, values in named_vectors(task).items():
            expected.names[key].words[:] = [value.name for value in values]
            expected.units[key].words[:] = [value.unit for value in values]

    def ready(self, impatient: bool = False) -> bool:
        """Whether there is a stream, after opening one if it is time to."""
        if not self._connected and (impatient or self._link.now() >= self._retry_at):
            self._open()
        return self._connected

    def next_chunk(self, deadline: float) -> pb.Chunk | None:
        """Raises PlannerError if the stream has ended."""
        while self._connected and (response := self._link.receive(deadline - self._link.now())):
            if response.HasField("chunk"):
                return response.chunk
            if response.HasField("welcome"):
                self._accept(response.welcome)
            self._should_move |= response.HasField("move")
        return None

    def drop(self, error: PlannerError) -> None:
        self._connected, self._failures = False, self._failures + 1
        rounds, within_round = divmod(self._failures, self._link.routes)
        if not within_round:
            self._retry_at = self._link.now() + min(error.retry_after_s or _PAUSE_S * (rounds - 1), _MAX_PAUSE_S)

    def between_episodes(self) -> None:
        """The one time at which a real-time robot may change model: when asked to, or when it has no server anyway."""
        if self._hello.adaptive and (self._should_move or not (self._connected and self._welcomed)):
            self.report(now=True)
            self._hello.expectation.model_digest = self._wanted_digest
            self._open(anywhere=True)

    def report(self, now: bool = False) -> None:
        if now or self._link.now() - self._reported_at >= _REPORT_S:
            if self._connected and self._takes_reports:
                self._link.send(pb.PlanRequest(report=self.news))
                self.news = pb.Report(halted=self.news.halted)
            del self.news.round_trips_s[:]
            self._reported_at = self._link.now()

    def _shake_hands(self, timeout_s: float) -> float:
        failures = []
        for _ in range(self._link.routes):
            started = self._link.now()
            self._open()
            try:
                while response := self._link.receive(started + timeout_s - self._link.now()):
                    if response.HasField("welcome"):  # a later release may send other kinds first
                        self._accept(response.welcome)
                        return self._link.now() - started
                raise PlannerError(StatusCode.DEADLINE_EXCEEDED, "The planner did not answer the handshake.")
            except PlannerError as error:
                if error.code not in TRANSIENT:
                    raise
                failures.append(error)
        hint = min((error.retry_after_s for error in failures if error.retry_after_s), default=None)
        raise PlannerError(StatusCode.UNAVAILABLE, "; ".join(error.message for error in failures), hint)

    def _open(self, anywhere: bool = False) -> None:
        self._link.open(anywhere)
        self._link.send(pb.PlanRequest(hello=self._hello))
        self._connected = True
        self._welcomed = self._takes_reports = self._should_move = False

    def _accept(self, welcome: pb.Welcome) -> None:
        if (welcome.fitness, welcome.pace_cap) != (self.welcome.fitness, self.welcome.pace_cap):
            _log_fitness(welcome)
        self.welcome = welcome
        self.task, self.envelope = welcome.task, Envelope.of(welcome.task, self._hello.limits, welcome.limits)
        self._hello.expectation.model_digest = self.task.model_digest  # a replica must serve the same model
        self._welcomed, self._takes_reports, self._failures = True, welcome.takes_reports, 0


def _log_fitness(welcome: pb.Welcome) -> None:
    if not welcome.HasField("pace_cap"):
        _log.info("%s", welcome.fitness or "The model has no verdict from its training.")
    elif welcome.pace_cap:
        _log.warning("The pace is capped at %.3g times the demonstrations'. %s", welcome.pace_cap, welcome.fitness)
    else:
        _log.warning("The model will not move the robot. %s", welcome.fitness)
