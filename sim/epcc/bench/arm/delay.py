"""A relay on loopback that makes a connection as slow as a distant one."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def delayed(address: str, round_trip_s: float) -> Iterator[str]:
    """Yields an address whose bytes reach `address`, and come back, half the round trip late each way."""
    host, _, port = address.rpartition(":")
    loop = asyncio.new_event_loop()
    tasks: set[object] = set()

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while data := await reader.read(1 << 16):
                loop.call_later(round_trip_s / 2, writer.write, data)
        finally:
            loop.call_later(round_trip_s / 2, writer.close)

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.add(asyncio.current_task())  # the loop itself holds them only weakly
        far_reader, far_writer = await asyncio.open_connection(host, int(port))
        with suppress(asyncio.CancelledError):  # on closing; asyncio would print it
            await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer), return_exceptions=True)

    server = loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1", 0))
    closing = asyncio.Event()

    def serve() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(closing.wait())
            server.close()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        loop.call_soon_threadsafe(closing.set)
        thread.join()
