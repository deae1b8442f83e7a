"""The contour cache: a bounded one in this process, in front of an optional Redis that replicas share."""

import logging
import threading
import time
import zlib
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import redis
from cachetools import TTLCache
from redis.backoff import NoBackoff
from redis.retry import Retry

from epcc.service import metrics

_log = logging.getLogger("epcc.contours")
_LIFE_S = 300
_LOCAL_BYTES = 8 << 20
_WAIT_S = 0.003  # for Redis. A plan then goes on without it.
_REST_S = 2.0  # after a failure
_FLUSH = 32  # contours, or...
_FLUSH_S = 0.1  # ...this long, between writes


class ContourCache:
    def __init__(self, url: str | None = None, password: str | None = None) -> None:
        self._local: MutableMapping[int, bytes] = TTLCache(_LOCAL_BYTES, _LIFE_S, getsizeof=len)
        self._lock = threading.Lock()
        self._shared = _SharedCache(url, password) if url else None

    def get(self, keys: Sequence[int]) -> list[bytes | None]:
        with self._lock:
            found = {key: contour for key in keys if (contour := self._local.get(key))}
        missing = [key for key in keys if key not in found]
        shared = self._shared.get(missing) if self._shared and missing else {}
        self._remember(shared)
        misses = sum(key not in shared for key in missing)
        for result, count in (("local", len(keys) - len(missing)), ("redis", len(missing) - misses), ("miss", misses)):
            metrics.series(metrics.CONTOUR_LOOKUPS, result).inc(count)
        return [found.get(key) or shared.get(key) for key in keys]

    def put(self, contours: Mapping[int, bytes]) -> None:
        self._remember(contours)
        if self._shared:
            self._shared.put(contours)

    def _remember(self, contours: Mapping[int, bytes]) -> None:
        with self._lock:
            self._local.update(contours)


class _SharedCache:
    """Redis is only ever touched from one thread of its own, so that nothing it does can hold up a plan."""

    def __init__(self, url: str, password: str | None) -> None:
        try:
            self._redis = redis.Redis.from_url(
                url, password=password, retry=Retry(NoBackoff(), 0), socket_timeout=0.25, socket_connect_timeout=0.25
            )
        except ValueError:
            raise ValueError("--redis must be a URL such as redis://host:6379/0 or rediss://host:6379/0.") from None
        self._thread = ThreadPoolExecutor(1, "epcc-redis")
        self._free = threading.Semaphore(2)  # more calls than this are never left waiting
        self._unwritten: dict[int, bytes] = {}
        self._flush_at = self._rest_until = 0.0
        self._failing = False

    def get(self, keys: Sequence[int]) -> dict[int, bytes]:
        found: dict[int, bytes] = {}

        def read() -> None:
            values: list[bytes | None] = self._redis.mget(list(map(_name, keys)))  # type: ignore[assignment]
            found.update(
                {
                    key: value[4:]
                    for key, value in zip(keys, values, strict=True)
                    if value and value[:4] == _check(key, value[4:])
                }
            )

        if done := self._start(read):
            done.wait(_WAIT_S)
        return dict(found)

    def put(self, contours: Mapping[int, bytes]) -> None:
        self._unwritten.update(contours)
        if len(self._unwritten) < _FLUSH and time.monotonic() < self._flush_at:
            return
        unwritten, self._unwritten, self._flush_at = self._unwritten, {}, time.monotonic() + _FLUSH_S

        def write() -> None:
            pipeline = self._redis.pipeline(transaction=False)
            for key, contour in dict(unwritten).items():
                pipeline.set(_name(key), _check(key, contour) + contour, ex=_LIFE_S)
            pipeline.execute()

        self._start(write)

    def _start(self, call: Callable[[], None]) -> threading.Event | None:
        if time.monotonic() < self._rest_until or not self._free.acquire(blocking=False):
            return None
        done = threading.Event()

        def run() -> None:
            try:
                call()
                self._failing = False
            except (redis.RedisError, OSError, ValueError) as error:
                metrics.REDIS_ERRORS.inc()
                if not self._failing:
                    _log.warning("Planning goes on without Redis", extra={"cause": type(error).__name__})
                self._failing, self._rest_until = True, time.monotonic() + _REST_S
            finally:
                self._free.release()
                done.set()

        self._thread.submit(run)
        return done


def _name(key: int) -> str:
    return f"epcc:contour:{key:016x}"


def _check(key: int, contour: bytes) -> bytes:
    """Tells a contour from garbage, and from another key's."""
    return zlib.crc32(key.to_bytes(8) + contour).to_bytes(4)
