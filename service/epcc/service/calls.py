"""The gRPC calls: who may make them, and what a failure tells the caller."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc

from epcc.service import metrics
from epcc.service.conversation import read_hello
from epcc.service.fleet import Fleet, NoRoomError
from epcc.service.handshake import describe_task
from epcc.service.logs import fault
from epcc.service.stream import decode
from epcc.v1 import planner_pb2 as pb
from epcc.v1.errors import RETRY_HINT, PlannerError

PLANNER, ADMIN = (pb.DESCRIPTOR.services_by_name[name].full_name for name in ("PlannerService", "AdminService"))
_HELLO_S = 10.0
_REASONS = ("capacity", "draining", "internal", "invalid_argument", "permission_denied", "unauthenticated")

_log = logging.getLogger("epcc.service")
Methods = dict[str, "grpc.RpcMethodHandler[Any, Any]"]
Context = grpc.aio.ServicerContext[Any, Any]


class Calls:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        for reason in _REASONS:  # a series that first appears at 1 has no rate
            metrics.REFUSALS.labels(reason)

    def handlers(self) -> list[grpc.GenericRpcHandler]:
        # Requests arrive as bytes: gRPC's own decoding would end a malformed stream with UNKNOWN and a Python repr.
        unary, streaming = grpc.unary_unary_rpc_method_handler, grpc.stream_stream_rpc_method_handler
        planning: Methods = {
            "ListTasks": unary(self._list_tasks, response_serializer=pb.ListTasksResponse.SerializeToString),
            "Plan": streaming(self._plan, response_serializer=pb.PlanResponse.SerializeToString),
        }
        admin: Methods = {
            "ListRobots": unary(self._list_robots, response_serializer=pb.ListRobotsResponse.SerializeToString)
        }
        return [grpc.method_handlers_generic_handler(*service) for service in ((PLANNER, planning), (ADMIN, admin))]

    async def _list_tasks(self, request: bytes, context: Context) -> pb.ListTasksResponse:
        async with _refusing(context) as authorization:
            rights, offers = self._fleet.rights(authorization), self._fleet.registry.offers
            names = sorted(name for name in offers if rights.admin or rights.covers(name))
            return pb.ListTasksResponse(tasks=[describe_task(name, offers[name].default.profile) for name in names])

    async def _list_robots(self, request: bytes, context: Context) -> pb.ListRobotsResponse:
        async with _refusing(context) as authorization:
            if not self._fleet.rights(authorization).admin:
                raise PlannerError(grpc.StatusCode.PERMISSION_DENIED, "This needs a token with the admin right.")
            robots = [stream.describe() for stream in self._fleet.streams]
            return pb.ListRobotsResponse(robots=sorted(robots, key=lambda robot: robot.name))

    async def _plan(self, requests: AsyncIterator[bytes], context: Context) -> None:
        async with _refusing(context) as authorization:
            self._fleet.rights(authorization)  # before anything of a stranger's is read
            requests = aiter(requests)
            try:
                async with asyncio.timeout(_HELLO_S):
                    first = await anext(requests, None)
            except TimeoutError:
                raise PlannerError(grpc.StatusCode.DEADLINE_EXCEEDED, f"No Hello came within {_HELLO_S:g} s.") from None
            if first is not None:
                with self._fleet.admit(read_hello(decode(first)), authorization) as stream:
                    await stream.run(requests, context.write, self._fleet.scheduler)


@asynccontextmanager
async def _refusing(context: Context) -> AsyncIterator[str | None]:
    """Gives the call's authorization, and turns whatever goes wrong into a status."""
    try:
        yield next((str(value) for key, value in context.invocation_metadata() or () if key == "authorization"), None)
    except PlannerError as error:
        reason = error.reason if isinstance(error, NoRoomError) else error.code.name.lower()
        metrics.REFUSALS.labels(reason).inc()
        _log.info("Refused a call", extra={"peer": context.peer(), "reason": reason, "cause": error.message})
        hint = ((RETRY_HINT, str(math.ceil(1000 * error.retry_after_s))),) if error.retry_after_s else ()
        await context.abort(error.code, error.message, hint)
    except grpc.aio.BaseError:
        pass  # the caller has gone
    except Exception as error:
        metrics.REFUSALS.labels("internal").inc()
        _log.error("A call failed", extra={"peer": context.peer(), "cause": fault(error)})
        await context.abort(grpc.StatusCode.INTERNAL, "The planner failed. The server's log has the cause.")
