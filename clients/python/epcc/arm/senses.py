"""The newest value of each name that the sensors give, and how old it is."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import isfinite
from typing import NamedTuple

import numpy as np

from epcc.arm.holds import Held
from epcc.arm.robot import Sensor
from epcc.data.frames import Pixels

_FIRST_READ_S = 10.0
_CLOSING_S = 1.0
_REST_S = 0.002  # between reads, so that a sensor that never blocks cannot starve the servo loop


class _Seen(NamedTuple):
    value: float | Pixels
    at: float  # s
    sensor: str


class Senses:
    def __init__(self, sensors: Mapping[str, Sensor], now: Callable[[], float], max_age_s: float) -> None:
        self.units = {name: unit for sensor in sensors.values() for name, unit in sensor.units.items()}
        self._sensors, self._now, self._max_age_s = sensors, now, max_age_s
        self._seen: dict[str, _Seen] = {}
        self._polled_at: float | None = None

    def get(self, name: str) -> float | Pixels:
        seen = self._seen.get(name)
        if seen is None:
            given = ", ".join(list(self._seen)) or "nothing"
            raise Held(f"neither the robot nor a sensor has given {name!r} (sensors gave: {given})")
        if self._now() - seen.at > self._max_age_s:
            raise Held(f"{name!r} from sensor {seen.sensor!r} is stale")
        return seen.value

    def poll(self) -> None:
        """For simulated time: read each sensor here, once for each moment."""
        if self._polled_at != self._now():
            self._polled_at = self._now()
            for key in self._sensors:
                self._read(key)

    @contextmanager
    def running(self, fail: Callable[[BaseException], None]) -> Iterator[None]:
        """For real time: read each sensor on a thread of its own."""
        closing = threading.Event()

        def loop(key: str, answered: threading.Event) -> None:
            try:
                while not closing.wait(_REST_S):
                    self._read(key)
                    answered.set()
            except Exception as error:
                fail(error)
                answered.set()

        answers = {key: threading.Event() for key in self._sensors}
        threads = [
            threading.Thread(target=loop, args=item, name="epcc-sensor", daemon=True) for item in answers.items()
        ]
        for thread in threads:
            thread.start()
        try:
            for key, answered in answers.items():
                if not answered.wait(_FIRST_READ_S):
                    raise TimeoutError(f"Sensor {key!r} gave nothing in {_FIRST_READ_S:g} s.")
            yield
        finally:
            closing.set()
            for thread in threads:
                thread.join(_CLOSING_S)

    def _read(self, key: str) -> None:
        given = self._sensors[key].read()
        for name, value in (given if isinstance(given, Mapping) else {key: given}).items():
            if value is None:  # not in view
                continue
            if name in self._seen and self._seen[name].sensor != key:
                raise ValueError(f"Sensors {key!r} and {self._seen[name].sensor!r} both give {name!r}.")
            if np.ndim(value) or isfinite(value):  # trackers often give NaN for what they have lost
                self._seen[name] = _Seen(value, self._now(), key)
