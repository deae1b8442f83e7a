"""Two ways to run the same tick: on a thread in real time, or in lockstep with a simulation.

Both tick while `running`, and on the way out bring the arm to rest and give up control.
"""

import gc
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from epcc.arm.holds import Held
from epcc.arm.servo import Servo

_SWITCH_S = 0.0005  # by default another thread may keep the interpreter for 5 ms, which is several ticks
_CLOSING_S = 30.0  # for a driver that hangs; its watchdog has stopped the arm by then
_CLOSED = "it has been closed"


class Lockstep:
    def __init__(self) -> None:
        self._now, self._ticks = 0.0, 0

    def now(self) -> float:
        return self._now

    def wait_until(self, moment: float) -> None:
        while (due := self._ticks / self._rate_hz) <= moment + 1e-7:
            self._now, self._ticks = max(self._now, due), self._ticks + 1
            self._servo.tick(self.now)
        self._now = max(self._now, moment)

    @contextmanager
    def running(self, servo: Servo, rate_hz: float) -> Iterator[None]:
        self._servo, self._rate_hz = servo, rate_hz
        try:
            yield
        finally:
            servo.hold(Held(_CLOSED, needs_operator=True))
            while servo.active:
                self.wait_until(self._now + 1 / rate_hz)


class RealTime:
    def __init__(self) -> None:
        self._closing = False

    def now(self) -> float:
        return time.monotonic()

    def wait_until(self, moment: float) -> None:
        time.sleep(max(0.0, moment - self.now()))

    @contextmanager
    def running(self, servo: Servo, rate_hz: float) -> Iterator[None]:
        thread = threading.Thread(target=self._loop, args=(servo, 1 / rate_hz), name="epcc-servo", daemon=True)
        with ExitStack() as undo:
            undo.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(_SWITCH_S)
            undo.callback(gc.unfreeze)
            gc.freeze()  # a collection stops every thread, so spare it all that is loaded by now
            self._hold_on_trouble(servo, undo)
            thread.start()
            try:
                yield
            finally:
                self._closing = True
                servo.hold(Held(_CLOSED, needs_operator=True))
                thread.join(_CLOSING_S)

    def _hold_on_trouble(self, servo: Servo, undo: ExitStack) -> None:
        def interrupt(*_: object) -> None:
            servo.hold(Held("interrupted", needs_operator=True))
            if not self._closing:  # a second Ctrl-C must not cut the stop short
                raise KeyboardInterrupt

        def crash(failure: Any) -> None:
            servo.fail(failure.exc_value)
            report(failure)

        report, threading.excepthook = threading.excepthook, crash
        undo.callback(setattr, threading, "excepthook", report)
        if threading.current_thread() is threading.main_thread():
            numbers = [signal.SIGINT, signal.SIGTERM]
            if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
                numbers.append(signal.SIGHUP)
            for number in numbers:
                undo.callback(signal.signal, number, signal.signal(number, interrupt))

    def _loop(self, servo: Servo, period_s: float) -> None:
        due = self.now()
        while servo.active or not self._closing:
            servo.tick(self.now)
            # Missed ticks are dropped: a burst of them would be too fast for the limits.
            due = max(due + period_s, self.now())
            self.wait_until(due)
