"""The handler that TorchServe runs: one whole plan a request. TorchServe needs this module to define one class."""

import io
import json
import logging
from http import HTTPStatus
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from google.protobuf.proto import parse_length_prefixed
from grpc import StatusCode
from ts.context import Context

from epcc.models.bundle import load_bundle
from epcc.planner.adaptive import planner_for
from epcc.service.conversation import Conversation, read_hello, unknown_task
from epcc.service.logs import fault
from epcc.v1 import MAX_MESSAGE_BYTES
from epcc.v1 import planner_pb2 as pb
from epcc.v1.errors import PlannerError, invalid

BUNDLE = "bundle"  # the folder in the archive

_log = logging.getLogger("epcc.service")
_EXPECTED = "a Hello and at most one Query, as length-delimited epcc.v1.PlanRequests in application/x-protobuf"
_STATUSES = {
    StatusCode.INVALID_ARGUMENT: HTTPStatus.BAD_REQUEST,
    StatusCode.NOT_FOUND: HTTPStatus.NOT_FOUND,
    StatusCode.FAILED_PRECONDITION: HTTPStatus.CONFLICT,
    StatusCode.RESOURCE_EXHAUSTED: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
}


class PlanHandler:
    def initialize(self, context: Context) -> None:
        self._planner = planner_for(load_bundle(Path(context.system_properties["model_dir"]) / BUNDLE))

    def handle(self, batch: list[dict[str, Any]], context: Context) -> list[bytes]:
        """Raising would fail the whole batch, so each request gets a status of its own."""
        bodies = []
        for index, request in enumerate(batch):
            try:
                bodies.append(self._answer(request.get("body"), context.model_name).SerializeToString())
                context.set_response_content_type(index, "application/x-protobuf")
            except PlannerError as error:
                bodies.append(_refuse(error, context, index))
            except Exception as error:
                _log.error("A call failed: %s", fault(error))
                failure = PlannerError(StatusCode.INTERNAL, "The planner failed. The server's log has the cause.")
                bodies.append(_refuse(failure, context, index))
        return bodies

    def _answer(self, body: object, task: str) -> pb.PlanResponse:
        first, second = _read_requests(body)
        hello = read_hello(first)
        if hello.task != task:
            raise unknown_task(hello.task, [task])
        conversation = Conversation(self._planner, hello)
        return conversation.welcome() if second is None else conversation.answer(conversation.admit(second))


def _read_requests(body: object) -> tuple[pb.PlanRequest, pb.PlanRequest | None]:
    if not isinstance(body, bytes | bytearray):  # TorchServe decodes text, JSON and forms itself
        raise invalid(f"The body is not binary; expected {_EXPECTED}.")
    if len(body) > MAX_MESSAGE_BYTES:
        raise PlannerError(
            StatusCode.RESOURCE_EXHAUSTED, f"The body has {len(body)} bytes; the limit is {MAX_MESSAGE_BYTES}."
        )
    stream = io.BytesIO(body)
    try:
        first, second = (parse_length_prefixed(pb.PlanRequest, stream) for _ in range(2))
    except (DecodeError, ValueError, OverflowError):
        raise invalid(f"The body does not decode; expected {_EXPECTED}.") from None
    if first is None or stream.read(1) or (second is not None and not second.HasField("query")):
        raise invalid(f"The body holds other messages; expected {_EXPECTED}.")
    return first, second


def _refuse(error: PlannerError, context: Context, index: int) -> bytes:
    """In the form of TorchServe's own errors."""
    status = _STATUSES.get(error.code, HTTPStatus.INTERNAL_SERVER_ERROR)
    context.set_response_status(status.value, status.phrase, index)
    context.set_response_content_type(index, "application/json")
    return json.dumps({"code": status.value, "type": error.code.name, "message": error.message}).encode()
