"""A link to a planner in TorchServe, where each request stands alone and so repeats the Hello."""

import io
import json
import socket
import ssl
import threading
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from queue import SimpleQueue
from urllib.parse import quote, urlsplit

from google.protobuf.message import DecodeError
from google.protobuf.proto import serialize_length_prefixed
from grpc import StatusCode

from epcc.client.credentials import Credentials
from epcc.client.link import QueueLink
from epcc.v1 import planner_pb2 as pb
from epcc.v1.errors import PlannerError

_SOCKET_TIMEOUT_S = 60.0  # only frees a thread: the session has its own deadline
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CODES: dict[int, StatusCode] = {
    HTTPStatus.BAD_REQUEST: StatusCode.INVALID_ARGUMENT,
    HTTPStatus.NOT_FOUND: StatusCode.NOT_FOUND,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: StatusCode.RESOURCE_EXHAUSTED,
}


class TorchServeLink(QueueLink):
    def __init__(self, url: str, token: str | None = None, tls: ssl.SSLContext | None = None) -> None:
        """`url` is the inference address and `token` the inference key. `tls` replaces the default checks of https."""
        super().__init__([url])
        self._url, self._tls = urlsplit(url), tls
        if self._url.scheme not in ("http", "https") or not self._url.hostname or "@" in self._url.netloc:
            raise ValueError("Give TorchServe's inference address, such as 'http://127.0.0.1:8080'.")
        if self._url.scheme == "http" and (tls or (token and self._url.hostname not in _LOOPBACK)):
            raise ValueError(f"{url} is not encrypted, so it takes no tls, and a token only on loopback. Use https.")
        self._headers = {"content-type": "application/x-protobuf", **dict(Credentials(token=token).metadata())}

    def _connect(self, address: str) -> "_Calls":
        connection = (
            HTTPSConnection(self._url.netloc, timeout=_SOCKET_TIMEOUT_S, context=self._tls)
            if self._url.scheme == "https"
            else HTTPConnection(self._url.netloc, timeout=_SOCKET_TIMEOUT_S)
        )
        return _Calls(connection, self._url.path.rstrip("/"), self._headers)


class _Calls:
    """One connection between two queues."""

    def __init__(self, connection: HTTPConnection, prefix: str, headers: dict[str, str]) -> None:
        self._requests: SimpleQueue[pb.PlanRequest | None] = SimpleQueue()
        self.responses: SimpleQueue[pb.PlanResponse | PlannerError] = SimpleQueue()
        self._connection, self._prefix, self._headers = connection, prefix, headers
        threading.Thread(target=self._run, name="epcc-torchserve", daemon=True).start()

    def send(self, request: pb.PlanRequest) -> None:
        self._requests.put(request)

    def close(self) -> None:
        self._requests.put(None)
        if connected := self._connection.sock:
            with suppress(OSError):
                connected.shutdown(socket.SHUT_RDWR)  # wakes a thread that waits on a silent server

    def _run(self) -> None:
        with closing(self._connection):
            try:
                self._converse()
            except PlannerError as error:
                self.responses.put(error)
            except (OSError, HTTPException, DecodeError) as error:
                address = f"{self._connection.host}:{self._connection.port}"
                self.responses.put(PlannerError(StatusCode.UNAVAILABLE, f"No planner at {address}: {error}"))

    def _converse(self) -> None:
        if (opening := self._requests.get()) is None:
            return
        welcomed = self._post(opening)
        # TorchServe may change version between requests, where a stream would keep its model.
        opening.hello.expectation.model_digest = welcomed.welcome.task.model_digest
        self.responses.put(welcomed)
        for request in iter(self._requests.get, None):
            self.responses.put(self._post(opening, request))

    def _post(self, *requests: pb.PlanRequest) -> pb.PlanResponse:
        body, path = io.BytesIO(), f"{self._prefix}/predictions/{quote(requests[0].hello.task, safe='')}"
        for request in requests:
            serialize_length_prefixed(request, body)
        self._connection.request("POST", path, body.getvalue(), self._headers)
        response = self._connection.getresponse()
        if response.status != HTTPStatus.OK:
            raise _refusal(response.status, response.read())
        return pb.PlanResponse.FromString(response.read())


def _refusal(status: int, body: bytes) -> PlannerError:
    """The handler's `type` is a gRPC status. TorchServe's is a Java exception, and a proxy may give none."""
    kind, message = "", f"HTTP status {status}"
    with suppress(ValueError, KeyError, TypeError):
        fields = json.loads(body)
        kind, message = str(fields["type"]), str(fields["message"])
    if kind == "InvalidKeyException":
        return PlannerError(StatusCode.UNAUTHENTICATED, message)
    return PlannerError(StatusCode.__members__.get(kind) or _CODES.get(status, StatusCode.UNAVAILABLE), message)
