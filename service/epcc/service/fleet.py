"""The robots of one replica: admitting them, and telling them when to go elsewhere."""

import logging
import random
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from grpc import StatusCode

from epcc.planner.planner import Planner
from epcc.service import load, metrics
from epcc.service.registry import Registry
from epcc.service.scheduler import Scheduler
from epcc.service.stream import Stream
from epcc.service.tokens import Rights, Tokens
from epcc.v1 import planner_pb2 as pb
from epcc.v1.errors import PlannerError, invalid, quote

_log = logging.getLogger("epcc.service")
_MAX_NAME = 200
_SETTLED_S = 5.0  # a younger stream is not asked to move for balance
_MOVES_PER_S = 0.1  # a stream's chance of being asked, at a load of 1. Busy replicas so shed more than they gain.


class NoRoomError(PlannerError):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(StatusCode.UNAVAILABLE, message, random.uniform(1, 3))  # so that retries spread out
        self.reason = reason


class Fleet:
    """Used from the event loop alone."""

    def __init__(
        self, registry: Registry, scheduler: Scheduler, rights: Tokens | Rights, max_streams: int | None = None
    ) -> None:
        """`rights` are the tokens, or else everyone's. `max_streams` takes the place of the measured capacity."""
        self.registry, self.scheduler, self._rights, self._max_streams = registry, scheduler, rights, max_streams
        self.streams: set[Stream] = set()
        self._draining = False

    def rights(self, authorization: str | None) -> Rights:
        return self._rights.rights(authorization) if isinstance(self._rights, Tokens) else self._rights

    @contextmanager
    def admit(self, hello: pb.Hello, authorization: str | None) -> Iterator[Stream]:
        rights = self._authorise(hello.task, authorization)
        if max(len(hello.robot), len(hello.group)) > _MAX_NAME:
            raise invalid(f"The robot's name and group may each have {_MAX_NAME} characters.")
        if rights.name:
            hello.robot, hello.group = rights.name, rights.group
        if self._draining:
            raise _shutting_down()
        planner = self.registry.find(hello, rights.covers)
        if self.streams and self._load(planner) > (load.RESUMING if hello.resuming else load.NEW):
            raise NoRoomError("capacity", f"It is full, with {len(self.streams)} robots.")
        stream = Stream(hello, planner, authorization)
        details = {"robot": hello.robot, "task": hello.task, "digest": planner.profile.digest[:12]}
        _log.debug("A stream opened", extra=details)
        self.streams.add(stream)
        try:
            yield stream
        finally:
            self.streams.remove(stream)
            _log.debug("A stream closed", extra=details)

    def drain(self) -> None:
        self._draining = True
        for stream in self.streams:
            stream.end(_shutting_down())

    def review(self) -> None:
        """Call once a second."""
        self.scheduler.costs.update()
        if isinstance(self._rights, Tokens):
            self._rights.refresh()
        now, current, offers = time.monotonic(), self._load(), self.registry.offers
        for stream in self.streams:
            try:
                self._authorise(stream.hello.task, stream.authorization)
            except PlannerError as error:
                # Not the error itself: a robot whose token was rotated comes straight back with the new one.
                stream.end(PlannerError(StatusCode.UNAVAILABLE, f"Connect again. {error.message}"))
            offer = offers.get(stream.hello.task)
            outdated = offer and offer.choose(stream.hello) is not stream.planner
            if now - stream.opened > _SETTLED_S and (outdated or random.random() < _MOVES_PER_S * current):
                stream.ask_to_move()
        self._publish(current)

    def _authorise(self, task: str, authorization: str | None) -> Rights:
        if not (rights := self.rights(authorization)).covers(task):
            raise PlannerError(
                StatusCode.PERMISSION_DENIED, f"The token is for {list(rights.tasks)}, not {quote(task)}."
            )
        return rights

    def _load(self, *joining: Planner) -> float:
        if self._max_streams:
            return (len(self.streams) + len(joining)) / self._max_streams
        return self.scheduler.costs.load(Counter([*(stream.planner for stream in self.streams), *joining]).items())

    def _publish(self, current: float) -> None:
        metrics.LOAD.set(current)
        metrics.MODEL_ERRORS.set(len(self.registry.errors))
        offers = self.registry.offers
        streams = Counter(stream.hello.task for stream in self.streams)
        halted = Counter(stream.hello.task for stream in self.streams if stream.halted)
        tasks = {*offers, *streams}
        metrics.replace(metrics.STREAMS, {(task,): streams[task] for task in tasks})
        metrics.replace(metrics.HALTED, {(task,): halted[task] for task in tasks})
        versions = ((task, offer, *version) for task, offer in offers.items() for version in offer.versions.items())
        metrics.replace(
            metrics.MODEL_INFO,
            {(task, digest[:12]): planner is offer.default for task, offer, digest, planner in versions},
        )


def _shutting_down() -> NoRoomError:
    return NoRoomError("draining", "It is shutting down. Go on at another replica.")
