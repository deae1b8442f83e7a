"""The server: the planner service, health and reflection on one port."""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address, IPv6Address

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from epcc.planner.problem import Controller
from epcc.service.streams import SERVICE, PlannerService
from epcc.v1 import MAX_MESSAGE_BYTES

_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or a second server would silently share the port
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Free the streams of robots that vanish without closing them.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
]
_GRACE_S = 0.5


async def serve(
    controllers: Mapping[str, Controller], host: IPv4Address | IPv6Address, port: int, on_ready: Callable[[str], None]
) -> None:
    """Serve until SIGINT or SIGTERM. Port 0 picks a free one; `on_ready` gets the address."""
    name = f"[{host}]" if host.version == 6 else str(host)
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    with ThreadPoolExecutor(os.cpu_count(), "epcc-plan") as workers:
        server = grpc.aio.server(handlers=[PlannerService(controllers, workers).handler()], options=_OPTIONS)
        checks = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        reflection.enable_server_reflection([SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
        try:
            port = server.add_insecure_port(f"{name}:{port}")
        except RuntimeError:
            raise OSError(f"Cannot listen on {name}:{port}. Is another server using that port?") from None
        await checks.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        await server.start()
        on_ready(f"{name}:{port}")
        await stop.wait()
        await checks.enter_graceful_shutdown()
        await server.stop(_GRACE_S)
