"""The server: the planner and admin services, health and reflection on one port, and metrics on another."""

import asyncio
import gc
import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address

import grpc
import prometheus_client
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from epcc.service.calls import ADMIN, PLANNER, Calls
from epcc.service.fleet import Fleet
from epcc.service.registry import Registry, cause, shelf_routes
from epcc.service.tls import Tls
from epcc.v1 import MAX_MESSAGE_BYTES

_log = logging.getLogger("epcc.service")
_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or a second server would silently share the port
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Free the streams of robots that vanish without closing them.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    # A fixed window: one that grows with the link would let a flooding robot queue megabytes here.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 256 << 10),
    ("grpc.max_concurrent_streams", 64),  # on a connection
]
_MAX_CALLS = 10_000
_GRACE_S = 2.0
_POLL_S = 2.0


@dataclass(frozen=True)
class Listening:
    host: IPv4Address | IPv6Address
    port: int  # 0 picks a free one
    metrics_port: int | None = None
    tls: Tls | None = None


async def serve(fleet: Fleet, listening: Listening, on_ready: Callable[[str, int | None], None]) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` gets the address and the port of the metrics."""
    host, tls = listening.host, listening.tls
    name = f"[{host}]" if host.version == 6 else str(host)
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    server = grpc.aio.server(handlers=Calls(fleet).handlers(), options=_OPTIONS, maximum_concurrent_rpcs=_MAX_CALLS)
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([PLANNER, ADMIN, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    address, metrics_port = f"{name}:{listening.port}", listening.metrics_port
    try:
        port = server.add_secure_port(address, tls.credentials()) if tls else server.add_insecure_port(address)
    except RuntimeError:
        raise OSError(f"Cannot listen on {address}. Is another server using that port?") from None
    if metrics_port is not None:
        try:
            metrics_port = prometheus_client.start_http_server(metrics_port, str(host))[0].server_port
        except OSError as error:
            raise OSError(f"Cannot serve metrics on {name}:{metrics_port}: {error.strerror}.") from None
    await checks.set(PLANNER, health_pb2.HealthCheckResponse.SERVING)
    gc.collect()
    gc.freeze()  # a full collection of torch's objects would stall every robot for 100 ms
    await server.start()
    fleet.review()
    on_ready(f"{name}:{port}", metrics_port)
    stopping = asyncio.create_task(stop.wait())
    while not (await asyncio.wait([stopping], timeout=1.0))[0]:
        fleet.review()
    _log.info("Shutting down", extra={"streams": len(fleet.streams)})
    await checks.enter_graceful_shutdown()
    fleet.drain()
    await server.stop(_GRACE_S)


def follow_shelf(registry: Registry, only: str | None) -> None:
    """From now on, serve whatever the shelf holds."""

    def follow() -> None:
        problem = None
        while True:
            time.sleep(_POLL_S)
            try:
                registry.apply(shelf_routes(registry.shelf, only))
                problem = None
            except Exception as error:
                if cause(error) != problem:
                    _log.error("The models stay as they are", extra={"cause": cause(error)})
                problem, registry.errors = cause(error), {"": cause(error)}

    registry.serving = True
    threading.Thread(target=follow, name="epcc-models", daemon=True).start()


def stop_when_stdin_closes() -> None:
    def wait() -> None:
        os.read(0, 1)
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=wait, daemon=True).start()
