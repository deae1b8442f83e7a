"""The gRPC calls. Planning runs on worker threads, so that the event loop stays free for other robots."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import Executor
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from epcc.planner.problem import Controller
from epcc.service.conversation import Conversation
from epcc.service.handshake import describe_task
from epcc.v1 import planner_pb2 as pb
from epcc.v1.errors import PlannerError, invalid

SERVICE = pb.DESCRIPTOR.services_by_name["PlannerService"].full_name

_log = logging.getLogger("epcc.service")
Context = grpc.aio.ServicerContext[Any, Any]


class PlannerService:
    def __init__(self, controllers: Mapping[str, Controller], workers: Executor) -> None:
        self._controllers, self._workers = controllers, workers

    def handler(self) -> grpc.GenericRpcHandler:
        # Requests arrive as bytes: gRPC's own decoding would end a malformed stream with UNKNOWN and a Python repr.
        return grpc.method_handlers_generic_handler(
            SERVICE,
            {
                "ListTasks": grpc.unary_unary_rpc_method_handler(
                    self._list_tasks, response_serializer=pb.ListTasksResponse.SerializeToString
                ),
                "Plan": grpc.stream_stream_rpc_method_handler(
                    self._plan, response_serializer=pb.PlanResponse.SerializeToString
                ),
            },
        )

    async def _list_tasks(self, request: bytes, context: Context) -> pb.ListTasksResponse:
        tasks = [describe_task(name, controller.profile) for name, controller in sorted(self._controllers.items())]
        return pb.ListTasksResponse(tasks=tasks)

    async def _plan(self, requests: AsyncIterator[bytes], context: Context) -> None:
        try:
            await self._converse(aiter(requests), context)
        except PlannerError as error:
            _log.info("Refused %s: %s", context.peer(), error)
            await context.abort(error.code, error.message)
        except grpc.aio.BaseError:
            pass  # the robot has gone
        except Exception:
            _log.exception("Planning failed for %s", context.peer())
            await context.abort(grpc.StatusCode.INTERNAL, "The planner failed. The server's log has the cause.")

    async def _converse(self, requests: AsyncIterator[bytes], context: Context) -> None:
        if (first := await anext(requests, None)) is None:
            return
        conversation = Conversation(self._controllers, _decode(first))
        await context.write(conversation.welcome())
        inbox = _Inbox(requests, conversation)
        loop = asyncio.get_running_loop()
        try:
            while query := await inbox.newest():
                await context.write(await loop.run_in_executor(self._workers, conversation.answer, query))
        finally:
            inbox.close()


class _Inbox:
    """Reads a stream as fast as it comes and keeps only the newest query, so that a robot never waits on stale ones."""

    def __init__(self, requests: AsyncIterator[bytes], conversation: Conversation) -> None:
        self._query: pb.Query | None = None
        self._changed = asyncio.Event()
        self._reader = asyncio.create_task(self._read(requests, conversation))
        self._reader.add_done_callback(lambda _: self._changed.set())

    async def newest(self) -> pb.Query | None:
        """None once the robot has finished. Raises what the reader was refused for."""
        while not (self._query or self._reader.done()):
            await self._changed.wait()
            self._changed.clear()
        query, self._query = self._query, None
        return query or self._reader.result()

    def close(self) -> None:
        if not self._reader.cancel() and not self._reader.cancelled():
            self._reader.exception()  # marks it as seen

    async def _read(self, requests: AsyncIterator[bytes], conversation: Conversation) -> None:
        async for request in requests:
            self._query = conversation.admit(_decode(request))
            self._changed.set()


def _decode(request: bytes) -> pb.PlanRequest:
    try:
        return pb.PlanRequest.FromString(request)
    except DecodeError:
        raise invalid("The message does not decode; expected an epcc.v1.PlanRequest.") from None
