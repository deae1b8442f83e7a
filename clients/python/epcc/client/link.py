"""How a session reaches a planner."""

import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from queue import Empty, SimpleQueue
from typing import Protocol

import grpc

from epcc.client.credentials import Credentials
from epcc.v1 import planner_pb2 as pb
from epcc.v1.errors import PlannerError, from_status
from epcc.v1.planner_pb2_grpc import PlannerServiceStub

_LINGER_S = 0.2


class Link(Protocol):
    """One stream at a time. Only `receive` may wait."""

    @property
    def routes(self) -> int:
        """How many different places `open` goes through."""

    def open(self, anywhere: bool = False) -> None:
        """Drop the current stream and start one by the next route, or with `anywhere` by a random one."""

    def send(self, request: pb.PlanRequest) -> None: ...

    def receive(self, timeout_s: float) -> pb.PlanResponse | None:
        """The next response, or None if there is none in time. Raises PlannerError if the stream has ended."""

    def now(self) -> float:
        """Seconds on the robot's clock."""

    def close(self) -> None: ...


class Stream(Protocol):
    responses: SimpleQueue[pb.PlanResponse | PlannerError]

    def send(self, request: pb.PlanRequest) -> None: ...

    def close(self) -> None: ...


class QueueLink(ABC):
    """A link whose streams run in the background, so that the control loop never blocks on the network."""

    def __init__(self, addresses: Sequence[str]) -> None:
        if not addresses:
            raise ValueError("Give at least one address, such as '127.0.0.1:50051'.")
        self._addresses = addresses
        self._opened = 0
        self._stream: Stream | None = None

    @property
    def routes(self) -> int:
        return len(self._addresses)

    def open(self, anywhere: bool = False) -> None:
        self.close()
        self._opened += secrets.randbelow(self.routes) if anywhere else 0
        self._stream = self._connect(self._addresses[self._opened % self.routes])
        self._opened += 1

    def send(self, request: pb.PlanRequest) -> None:
        self._current().send(request)

    def receive(self, timeout_s: float) -> pb.PlanResponse | None:
        try:
            response = self._current().responses.get(timeout=max(0.0, timeout_s))
        except Empty:
            return None
        if isinstance(response, PlannerError):
            raise response
        return response

    def now(self) -> float:
        return time.monotonic()

    def close(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None

    @abstractmethod
    def _connect(self, address: str) -> Stream: ...

    def _current(self) -> Stream:
        assert self._stream, "a session opens its link before using it"
        return self._stream


class GrpcLink(QueueLink):
    def __init__(self, addresses: Sequence[str], credentials: Credentials | None = None) -> None:
        super().__init__(addresses)
        self._credentials = credentials or Credentials()
        for address in addresses:
            self._credentials.check(address)

    def _connect(self, address: str) -> Stream:
        try:
            return _Stream(address, self._credentials)
        except (OSError, ValueError) as error:  # as while a file is being replaced: the next try may succeed
            return _Failed(PlannerError(grpc.StatusCode.UNAVAILABLE, f"Cannot read the credentials: {error}"))


class _Failed:
    def __init__(self, error: PlannerError) -> None:
        self.responses: SimpleQueue[pb.PlanResponse | PlannerError] = SimpleQueue()
        self.responses.put(error)

    def send(self, request: pb.PlanRequest) -> None:
        """There is nowhere for it to go."""

    def close(self) -> None:
        """Nothing was opened."""


class _Stream:
    """A gRPC stream between two queues."""

    def __init__(self, address: str, credentials: Credentials) -> None:
        self._requests: SimpleQueue[pb.PlanRequest | None] = SimpleQueue()
        self.responses: SimpleQueue[pb.PlanResponse | PlannerError] = SimpleQueue()
        self._address = address
        metadata, self._channel = credentials.metadata(), credentials.channel(address)
        self._call = PlannerServiceStub(self._channel).Plan(iter(self._requests.get, None), metadata=metadata)
        threading.Thread(target=self._read, name="epcc-stream", daemon=True).start()

    def send(self, request: pb.PlanRequest) -> None:
        self._requests.put(request)

    def close(self) -> None:
        """A last report gets a moment to go out. A silent server is not waited for."""
        self._requests.put(None)
        hang_up = threading.Timer(_LINGER_S, self._call.cancel)
        hang_up.daemon = True
        hang_up.start()

    def _read(self) -> None:
        ending = PlannerError(
            grpc.StatusCode.UNAVAILABLE, f"No planner at {self._address}: the server ended the stream"
        )
        try:
            for response in self._call:
                self.responses.put(response)
        except grpc.RpcError as error:
            ending = from_status(error, self._address)
        self.responses.put(ending)
        self._channel.close()  # here, because closing can wait
