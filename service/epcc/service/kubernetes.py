"""Serving what a namespace's PlanningTask resources name, and reporting back in their status."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import Any, cast

from kubernetes import client, config, watch
from kubernetes.client.exceptions import ApiException
from pydantic import ValidationError

from epcc.models.task import describe
from epcc.service.logs import fault
from epcc.service.registry import Registry
from epcc.service.routes import Route
from epcc.service.shelf import shown

GROUP, VERSION, PLURAL = "epcc.internal", "v1alpha1", "planningtasks"

_log = logging.getLogger("epcc.kubernetes")
_RECHECK_S = 10  # bundles can change in place, and no event tells of that
_RETRY_S = 2.0
_TIMEOUTS_S = (5, _RECHECK_S + 10)  # to connect, and to read
_HEARTBEAT = timedelta(minutes=1)
_GONE = timedelta(minutes=5)  # judged by heartbeats, so that a replica needs no right to see pods

Json = dict[str, Any]


def follow_cluster(registry: Registry, namespace: str) -> None:
    """Serve the namespace's tasks, now and as they change. Waits until the API server has listed them once."""
    follower = _Follower(registry, _connect(), namespace, os.environ.get("EPCC_POD_NAME") or socket.gethostname())
    while not follower.attempt(follower.refresh):
        time.sleep(_RETRY_S)
    registry.serving = True
    threading.Thread(target=follower.follow, name="epcc-kubernetes", daemon=True).start()


class _Follower:
    """Every round starts from a full list, so a missed event costs only time."""

    def __init__(self, registry: Registry, api: client.CustomObjectsApi, namespace: str, replica: str) -> None:
        self._registry, self._api, self._replica = registry, api, replica
        self._collection = GROUP, VERSION, namespace, PLURAL
        self._tasks: dict[str, Json] = {}
        self._listed_version = ""
        self._problem: str | None = None

    def follow(self) -> None:
        while True:
            if not self.attempt(self.refresh, self._report, self._wait_for_change):
                time.sleep(_RETRY_S)

    def attempt(self, *steps: Callable[[], None]) -> bool:
        try:
            for step in steps:
                step()
        except Exception as error:
            cause = f"The API server answered {error.status}" if isinstance(error, ApiException) else fault(error)
            if cause != self._problem:
                _log.error("Cannot follow the cluster; the models stay as they are", extra={"cause": cause})
            self._problem = cause
            return False
        if self._problem:
            _log.info("Following the cluster again")
        self._problem = None
        return True

    def refresh(self) -> None:
        listing = cast(Json, self._api.list_namespaced_custom_object(*self._collection, _request_timeout=_TIMEOUTS_S))
        tasks = {task["metadata"]["name"]: task for task in listing["items"]}
        self._withdraw_recreated(tasks)
        self._tasks, self._listed_version = tasks, listing["metadata"]["resourceVersion"]
        routes, invalid = self._routes()
        self._registry.errors = {**self._registry.apply(routes), **invalid}

    def _withdraw_recreated(self, tasks: dict[str, Json]) -> None:
        """A task that was deleted and made again between two lists owes nothing to its earlier version."""
        recreated = {
            name
            for name in tasks.keys() & self._tasks.keys()
            if tasks[name]["metadata"]["uid"] != self._tasks[name]["metadata"]["uid"]
        }
        if recreated:
            offers = self._registry.offers
            self._registry.apply({name: offer.route for name, offer in offers.items() if name not in recreated})

    def _routes(self) -> tuple[dict[str, Route], dict[str, str]]:
        """With what is wrong with each invalid spec. Such a task keeps the route that is in force."""
        routes, invalid = {}, {}
        for name, task in self._tasks.items():
            try:
                routes[name] = Route.model_validate(task.get("spec"))
            except ValidationError as error:
                invalid[name] = f"The spec is invalid: {describe(error)}"
                if self._registry.errors.get(name) != invalid[name]:
                    _log.error("A route cannot be loaded", extra={"task": name, "cause": invalid[name]})
                if offer := self._registry.offers.get(name):
                    routes[name] = offer.route
        return routes, invalid

    def _report(self) -> None:
        now = datetime.now(UTC).replace(microsecond=0)
        for name, task in self._tasks.items():
            if not (changes := _status_changes(task, self._replica, self._entry(name), now)):
                continue
            try:
                # A merge patch touches only the keys that it names, so replicas cannot overwrite each other.
                self._api.patch_namespaced_custom_object_status(
                    *self._collection, name, {"status": {"replicas": changes}}, _request_timeout=_TIMEOUTS_S
                )
            except ApiException as error:
                if error.status != HTTPStatus.NOT_FOUND:  # deleted since the list
                    raise

    def _entry(self, name: str) -> Json:
        offer, error = self._registry.offers.get(name), self._registry.errors.get(name)
        planners = offer.planners if offer else {}
        return {
            "observedGeneration": self._tasks[name]["metadata"]["generation"],
            "ready": error is None,
            "digests": [
                {"bundle": shown(location), "digest": planner.profile.digest} for location, planner in planners.items()
            ],
            "error": error,
        }

    def _wait_for_change(self) -> None:
        """Of any spec, or until it is time to look at the bundles again."""
        events = watch.Watch().stream(  # type: ignore[no-untyped-call]
            self._api.list_namespaced_custom_object,
            *self._collection,
            resource_version=self._listed_version,
            timeout_seconds=_RECHECK_S,
            _request_timeout=_TIMEOUTS_S,
        )
        with closing(events):
            for event in filter(None, events):
                metadata = event["raw_object"]["metadata"]
                # Replicas' reports are events too, but leave the generation as it was.
                if event["type"] != "MODIFIED" or (
                    metadata["generation"] != self._tasks[metadata["name"]]["metadata"]["generation"]
                ):
                    return


def _status_changes(task: Json, replica: str, entry: Json, now: datetime) -> dict[str, Json | None]:
    """By replica. None removes an entry, or a field of one."""
    entries = task.get("status", {}).get("replicas", {})
    ages = {name: now - datetime.fromisoformat(other["reportedAt"]) for name, other in entries.items()}
    changes: dict[str, Json | None] = {name: None for name, age in ages.items() if age > _GONE}
    reported = entries.get(replica, {})
    if any(reported.get(key) != value for key, value in entry.items()) or ages[replica] >= _HEARTBEAT:
        changes[replica] = entry | {"reportedAt": now.isoformat()}
    return changes


def _connect() -> client.CustomObjectsApi:
    settings = client.Configuration()
    try:
        if "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(client_configuration=settings)  # type: ignore[no-untyped-call]
        else:
            config.load_kube_config(client_configuration=settings)  # type: ignore[no-untyped-call]
    except Exception as error:  # its message may quote a line of the file, and so a token
        raise ValueError(
            f"--kubernetes needs a pod's service account, or a valid file at KUBECONFIG ({type(error).__name__})."
        ) from None
    return client.CustomObjectsApi(client.ApiClient(settings))
