"""The planner in the caller's own process, behind the client's interface."""

import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Unpack

from epcc.client import Options, Session
from epcc.planner.problem import Controller
from epcc.service.conversation import Conversation, read_hello, unknown_task
from epcc.service.registry import load_planners
from epcc.v1 import planner_pb2 as pb


def connect_local(task: str, models: Path | str | None = None, **options: Unpack[Options]) -> Session:
    """Like `epcc.client.connect`, without a server. `models` is a folder of bundles; by default, the pretrained.

    Planning takes place inside `act`, so each call that takes a chunk costs the caller a few milliseconds.
    """
    return Session(LocalLink(load_planners(Path(models) if models else None, only=task)), task, **options)


class LocalLink:
    routes = 1

    def __init__(self, controllers: Mapping[str, Controller]) -> None:
        self._controllers = controllers
        self._requests: deque[pb.PlanRequest] = deque()
        self._conversation: Conversation | None = None

    def open(self, anywhere: bool = False) -> None:
        self.close()

    def send(self, request: pb.PlanRequest) -> None:
        self._requests.append(request)

    def receive(self, timeout_s: float) -> pb.PlanResponse | None:
        if not self._requests:
            return None
        request = self._requests.popleft()
        if self._conversation:
            return self._conversation.answer(self._conversation.admit(request))
        hello = read_hello(request)
        if hello.task not in self._controllers:
            raise unknown_task(hello.task, self._controllers)
        self._conversation = Conversation(self._controllers[hello.task], hello)
        return self._conversation.welcome()

    def now(self) -> float:
        return time.monotonic()

    def close(self) -> None:
        self._requests.clear()
        self._conversation = None
