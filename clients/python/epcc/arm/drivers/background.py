"""What keeps slow devices out of the servo loop's way."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
_RETRY_S = 0.02
_PATIENCE_S = 5.0


class Poller(Generic[T]):
    """Repeats a blocking exchange with a device on a thread of its own, and keeps the newest result.

    The first exchange is made at once, so a device that cannot answer fails the constructor.
    """

    def __init__(self, exchange: Callable[[], T], pause_s: float = 0.0) -> None:
        self.newest = exchange()
        self.fault = ""  # why the last exchange failed
        self._arrived = time.monotonic()
        self._closed = False
        self._woken = threading.Event()
        self._finished = threading.Condition()
        self._thread = threading.Thread(target=self._repeat, args=(exchange, pause_s), daemon=True)
        self._thread.start()

    @property
    def age_s(self) -> float:
        return max(0.0, time.monotonic() - self._arrived)

    def wake(self) -> None:
        """Cut the pause short."""
        self._woken.set()

    def wait(self) -> T:
        """The result of the next exchange to finish."""
        with self._finished:
            if not self._finished.wait(_PATIENCE_S):
                raise TimeoutError(f"The device has sent nothing for {self.age_s:.0f} s")
            if self.fault:
                raise OSError(self.fault)
            return self.newest

    def close(self) -> bool:
        """False if an exchange is stuck, and so still uses the device."""
        self._closed = True
        self.wake()
        self._thread.join(_PATIENCE_S)
        return not self._thread.is_alive()

    def _repeat(self, exchange: Callable[[], T], pause_s: float) -> None:
        while True:
            self._woken.wait(_RETRY_S if self.fault else pause_s)
            self._woken.clear()
            if self._closed:
                return
            try:
                self.newest = exchange()
                self._arrived, self.fault = time.monotonic(), ""
            except Exception as error:
                self.fault = str(error) or type(error).__name__
            with self._finished:
                self._finished.notify_all()


class Mailbox(Generic[T]):
    """Holds the newest command until another thread takes it."""

    def __init__(self) -> None:
        self._slot: deque[T] = deque(maxlen=1)

    def put(self, command: T) -> None:
        self._slot.append(command)

    def take(self) -> T | None:
        try:
            return self._slot.pop()
        except IndexError:
            return None


class Watchdog:
    """For an arm that has none. Once starved, it stays so."""

    def __init__(self, limit_s: float) -> None:
        self._limit_s = limit_s
        self._fed = time.monotonic()

    @property
    def fault(self) -> str:
        starved = time.monotonic() - self._fed > self._limit_s
        return f"watchdog: no command reached the arm for {self._limit_s:g} s" if starved else ""

    def feed(self) -> bool:
        """Whether it was in time."""
        if self.fault:
            return False
        self._fed = time.monotonic()
        return True
