"""The client's link with every stream on one event loop. With a thread each, hundreds would not fit on a core."""

import asyncio
import random
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from queue import SimpleQueue
from typing import TypeAlias

import grpc

from epcc.client import Credentials, PlannerError
from epcc.client.credentials import OPTIONS
from epcc.client.link import GrpcLink
from epcc.v1 import planner_pb2 as pb
from epcc.v1.errors import from_status
from epcc.v1.planner_pb2_grpc import PlannerServiceStub

Call: TypeAlias = "grpc.aio.StreamStreamCall[pb.PlanRequest, pb.PlanResponse]"


@dataclass
class Traffic:
    """Of all the links that share it."""

    round_trips_s: list[float] = field(default_factory=list)  # until a chunk arrives, not until it is used
    lean_plans: int = 0
    bytes_up: int = 0  # of messages, without framing
    bytes_down: int = 0


@dataclass
class Network:
    traffic: Traffic = field(default_factory=Traffic)
    jitter_s: float = 0.0  # each reply waits for a uniform share of this
    draws: random.Random = field(default_factory=lambda: random.Random(0))


class FleetLink(GrpcLink):
    def __init__(self, addresses: Sequence[str], network: Network, credentials: Credentials | None = None) -> None:
        super().__init__(addresses, credentials)
        self._network = network

    def _connect(self, address: str) -> "_LoopStream":
        return _LoopStream(address, self._credentials, self._network)


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="epcc-fleet", daemon=True).start()
    return loop


class _LoopStream:
    def __init__(self, address: str, credentials: Credentials, network: Network) -> None:
        self.responses: SimpleQueue[pb.PlanResponse | PlannerError] = SimpleQueue()
        self._requests: asyncio.Queue[pb.PlanRequest | None] = asyncio.Queue()
        self._network, self._write_failed = network, False
        self._running = asyncio.run_coroutine_threadsafe(self._run(address, credentials), _loop())

    def send(self, request: pb.PlanRequest | None) -> None:
        _loop().call_soon_threadsafe(self._requests.put_nowait, request)

    def close(self) -> None:
        self.send(None)

    async def _run(self, address: str, credentials: Credentials) -> None:
        secure = credentials.secure()
        channel = (
            grpc.aio.secure_channel(address, secure, OPTIONS) if secure else grpc.aio.insecure_channel(address, OPTIONS)
        )
        async with channel:
            call = PlannerServiceStub(channel).Plan(metadata=credentials.metadata())
            reader = asyncio.create_task(self._read(call, address))
            writer = asyncio.create_task(self._write(call))
            await asyncio.wait([reader, writer], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([reader], timeout=0.1)  # for the status, and for last words to get out
            writer.cancel()

    async def _write(self, call: Call) -> None:
        try:
            while request := await self._requests.get():
                self._network.traffic.bytes_up += request.ByteSize()
                await call.write(request)
        except (grpc.RpcError, asyncio.InvalidStateError):
            self._write_failed = True  # the reader reports it

    async def _read(self, call: Call, address: str) -> None:
        network = self._network
        try:
            async for response in call:
                if network.jitter_s:
                    await asyncio.sleep(network.draws.uniform(0, network.jitter_s))
                network.traffic.bytes_down += response.ByteSize()
                if response.HasField("chunk"):
                    network.traffic.round_trips_s.append(time.monotonic() - response.chunk.stamp / 1e9)
                    network.traffic.lean_plans += response.chunk.lean
                self.responses.put(response)
        except grpc.RpcError as error:
            ending = from_status(error, address)
            # Unlike the robots' own link, grpc.aio gives INTERNAL when a write meets a stream that has just ended.
            if self._write_failed and ending.code == grpc.StatusCode.INTERNAL:
                ending = PlannerError(grpc.StatusCode.UNAVAILABLE, ending.message)
            self.responses.put(ending)
