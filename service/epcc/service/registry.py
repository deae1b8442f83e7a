"""The models that a server offers, and changing them while it serves."""

import logging
import multiprocessing
import os
import pickle
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from grpc import StatusCode

from epcc.models.bundle import Bundle
from epcc.models.folder import BundleError
from epcc.models.task import TaskSpec
from epcc.planner.adaptive import planner_for
from epcc.planner.planner import Planner
from epcc.service.conversation import unknown_task
from epcc.service.logs import fault
from epcc.service.routes import Route
from epcc.service.scheduler import MAX_BATCH
from epcc.service.shelf import Shelf, shown
from epcc.v1 import planner_pb2 as pb
from epcc.v1.errors import PlannerError, quote

_log = logging.getLogger("epcc.models")
_RETIRED_S = 600  # a replaced version stays this long, for the episodes that began on it
_RETRY_S = 30  # after a failure, which may have been the store's
_EXPORT_S = 600
_MAX_RETIRED = 4  # of a task

Changes = dict[str, object]  # to planner settings


@dataclass(frozen=True)
class Offer:
    """One task's versions."""

    route: Route
    planners: Mapping[str, Planner]  # by location
    retired: Mapping[Planner, float] = field(default_factory=dict)  # with when

    @property
    def default(self) -> Planner:
        return self.planners[self.route.bundle]

    @property
    def versions(self) -> dict[str, Planner]:
        return {planner.profile.digest: planner for planner in (*self.retired, *self.planners.values())}

    def choose(self, hello: pb.Hello) -> Planner:
        """The version that a new episode of this robot's gets."""
        return self.planners[self.route.choose(hello.robot, hello.group)]


class _Loaded(NamedTuple):
    stamp: str
    at: float
    outcome: Planner | str  # or why there is none


class Registry:
    def __init__(self, shelf: Shelf, changes: Changes | None = None, gpu: bool = False) -> None:
        self.shelf, self._changes, self._gpu = shelf, changes or {}, gpu
        self.offers: Mapping[str, Offer] = {}  # replaced whole, so it is read without a lock
        self.errors: Mapping[str, str] = {}  # by task, why its route is not in force
        self.serving = False  # then exporting is left to another process, because it holds the GIL for seconds
        self._loaded: dict[str, _Loaded] = {}  # by location
        self._lock = threading.Lock()

    def find(self, hello: pb.Hello, may_know: Callable[[str], bool] = lambda _: True) -> Planner:
        offer, digest = self.offers.get(hello.task), hello.expectation.model_digest
        if hello.resuming and not (offer and (not digest or digest in offer.versions)):
            # Perhaps not yet, or no longer. Another replica may have it.
            raise PlannerError(StatusCode.UNAVAILABLE, f"It lacks model {quote(digest)} of {quote(hello.task)}.", 1.0)
        if not offer:
            raise unknown_task(hello.task, filter(may_know, self.offers))
        return offer.versions.get(digest) or offer.choose(hello)

    def apply(self, routes: Mapping[str, Route]) -> Mapping[str, str]:
        """Serve these tasks and no others. One whose route cannot be loaded stays as it was. Returns `errors`."""
        with self._lock:
            offers, errors = {}, {}
            for name, route in routes.items():
                try:
                    offers[name] = self._offer(route, self.offers.get(name))
                except Exception as error:  # whatever is wrong with one route must not hold up the others
                    errors[name] = cause(error)
                    offers |= {name: self.offers[name]} if name in self.offers else {}
                    if self.errors.get(name) != errors[name]:
                        _log.error("A route cannot be loaded", extra={"task": name, "cause": errors[name]})
            wanted = {location for route in routes.values() for location in route.locations}
            self._loaded = {location: entry for location, entry in self._loaded.items() if location in wanted}
            self.offers, self.errors = offers, errors
            return errors

    def _offer(self, route: Route, earlier: Offer | None) -> Offer:
        planners = {location: self._load(location) for location in sorted(route.locations)}
        reference = earlier.default if earlier else planners[route.bundle]
        for location, planner in planners.items():
            if _interface(planner.profile.task) != _interface(reference.profile.task):
                raise BundleError(
                    f"{shown(location)} has other observations, actions or rate than the version that robots use."
                    " Serve it under a new name."
                )
        now = time.monotonic()
        before = {**earlier.retired, **dict.fromkeys(earlier.planners.values(), now)} if earlier else {}
        retired = [
            (old, since) for old, since in before.items() if old not in planners.values() and now - since < _RETIRED_S
        ]
        return Offer(route, planners, dict(retired[-_MAX_RETIRED:]))

    def _load(self, location: str) -> Planner:
        stamp, now = self.shelf.stamp(location), time.monotonic()
        known = self._loaded.get(location)
        if not known or known.stamp != stamp or (isinstance(known.outcome, str) and now - known.at > _RETRY_S):
            try:
                known = _Loaded(stamp, now, self._build(location))
            except Exception as error:
                known = _Loaded(stamp, now, cause(error))
            self._loaded[location] = known
        if isinstance(known.outcome, str):
            raise BundleError(known.outcome)
        return known.outcome

    def _build(self, location: str) -> Planner:
        bundle = self.shelf.load(location)
        known = {digest: planner for offer in self.offers.values() for digest, planner in offer.versions.items()}
        if bundle.digest in known:  # as on rolling back
            return known[bundle.digest]
        planner = (_exported_elsewhere if self.serving else planner_for)(bundle, self._changes)
        if self._gpu:
            planner.use_gpu(MAX_BATCH)
        if self.serving:
            _log.info("Loaded a model", extra={"location": shown(location), "digest": planner.profile.digest})
        return planner


def load_registry(
    models: Path | str | None, only: str | None = None, changes: Changes | None = None, gpu: bool = False
) -> Registry:
    """With every route of a shelf in force, or the one named `only`."""
    registry = Registry(Shelf(models), changes, gpu)
    for error in registry.apply(shelf_routes(registry.shelf, only)).values():
        raise BundleError(error)
    return registry


def load_planners(models: Path | None, only: str | None = None, changes: Changes | None = None) -> dict[str, Planner]:
    return {name: offer.default for name, offer in load_registry(models, only, changes).offers.items()}


def shelf_routes(shelf: Shelf, only: str | None) -> dict[str, Route]:
    routes = shelf.routes()
    if only is not None and only not in routes:
        raise BundleError(f"Unknown task {only!r}; {shown(shelf.locate(''))} holds: {', '.join(routes)}.")
    return {name: route for name, route in routes.items() if (name == only if only else name not in shelf.on_request)}


def cause(error: Exception) -> str:
    """Only our own messages are sure to hold no secret."""
    return str(error) if isinstance(error, BundleError) else fault(error)


def _exported_elsewhere(bundle: Bundle, changes: Changes) -> Planner:
    # Not an executor, whose process would outlive a killed server and hold up a stopping one.
    with multiprocessing.get_context("spawn").Pool(1, os.nice, (5,)) as child:
        planner: Planner = pickle.loads(child.apply_async(_pickled, (pickle.dumps(bundle), changes)).get(_EXPORT_S))
    return planner


def _pickled(bundle: bytes, changes: Changes) -> bytes:
    """By value, both ways: multiprocessing would put each tensor in shared memory."""
    return pickle.dumps(planner_for(pickle.loads(bundle), changes))


def _interface(task: TaskSpec) -> object:
    """All that a robot's program depends on."""
    observations = {key: [(value.name, value.unit) for value in values] for key, values in task.observations.items()}
    return (
        task.rate_hz,
        observations,
        {key: (camera.width, camera.height) for key, camera in task.cameras.items()},
        task.action,
    )
