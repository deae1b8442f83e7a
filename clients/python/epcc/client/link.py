"""How a session reaches a planner."""

import threading
import time
from collections.abc import Sequence
from queue import Empty, SimpleQueue
from typing import Protocol

import grpc

from epcc.v1 import planner_pb2 as pb
from epcc.v1.errors import PlannerError
from epcc.v1.planner_pb2_grpc import PlannerServiceStub


class Link(Protocol):
    """One stream at a time. Only `receive` may wait."""

    @property
    def routes(self) -> int:
        """How many different places `open` goes through."""

    def open(self) -> None:
        """Drop the current stream and start one by the next route."""

    def send(self, request: pb.PlanRequest) -> None: ...

    def receive(self, timeout_s: float) -> pb.PlanResponse | None:
        """The next response, or None if there is none in time. Raises PlannerError if the stream has ended."""

    def now(self) -> float:
        """Seconds on the robot's clock."""

    def close(self) -> None: ...


class GrpcLink:
    def __init__(self, addresses: Sequence[str]) -> None:
        if not addresses:
            raise ValueError("Give at least one address, such as '127.0.0.1:50051'.")
        self._addresses = addresses
        self._opened = 0
        self._stream: _Stream | None = None

    @property
    def routes(self) -> int:
        return len(self._addresses)

    def open(self) -> None:
        self.close()
        self._stream = _Stream(self._addresses[self._opened % self.routes])
        self._opened += 1

    def send(self, request: pb.PlanRequest) -> None:
        self._current().requests.put(request)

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

    def _current(self) -> "_Stream":
        assert self._stream, "a session opens its link before using it"
        return self._stream


class _Stream:
    """A gRPC stream between two queues, so that the control loop never blocks on the network."""

    def __init__(self, address: str) -> None:
        self.requests: SimpleQueue[pb.PlanRequest | None] = SimpleQueue()
        self.responses: SimpleQueue[pb.PlanResponse | PlannerError] = SimpleQueue()
        self._address = address
        # A shared pool would make a new channel sit out an earlier one's reconnect back-off.
        self._channel = grpc.insecure_channel(address, options=[("grpc.use_local_subchannel_pool", 1)])
        self._call = PlannerServiceStub(self._channel).Plan(iter(self.requests.get, None))
        threading.Thread(target=self._read, name="epcc-stream", daemon=True).start()

    def close(self) -> None:
        self.requests.put(None)
        self._call.cancel()

    def _read(self) -> None:
        code, message = grpc.StatusCode.UNAVAILABLE, "the server ended the stream"
        try:
            for response in self._call:
                self.responses.put(response)
        except grpc.RpcError as error:
            code, message = error.code(), error.details() or ""
        if code == grpc.StatusCode.UNAVAILABLE:
            message = f"No planner at {self._address}: {message}"
        self.responses.put(PlannerError(code, message))
        self._channel.close()  # here, because closing can wait
