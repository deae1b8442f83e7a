"""Finding the drivers, sensors and hooks that a task file names."""

import inspect
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from epcc.arm.robot import Robot, Sensor
from epcc.models.robot import Driver

_ROBOTS = {
    "ur": "epcc.arm.drivers.ur:UniversalRobot",
    "franka": "epcc.arm.drivers.franka:Franka",
    "lerobot": "epcc.arm.drivers.lerobot:LeRobot",
}
_SENSORS = {"opencv": "epcc.arm.drivers.opencv:Camera"}
_EXTRAS = {"ur": "ur", "franka": "franka", "opencv": "arm"}


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    entry = str(folder.resolve())
    sys.path.insert(0, entry)
    try:
        yield
    finally:
        sys.path.remove(entry)


def find(name: str, where: str, built_in: Mapping[str, str] | None = None) -> Any:
    """`where` is the name's place in the task file."""
    path = (built_in or {}).get(name, name)
    if ":" not in path:
        choices = "".join(f"{choice!r}, " for choice in built_in or ())
        raise ValueError(f"{where} is {name!r}; expected {choices}{'or ' * bool(choices)}'package.module:name'.")
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        advice = f" In the project's folder, run: pip install '.[{_EXTRAS[name]}]'" if name in _EXTRAS else ""
        raise ValueError(f"{where}: cannot load {name!r}: {error}.{advice}") from error
    if not callable(found):
        raise ValueError(f"{where}: {name!r} is not a class or a function.")
    return found


def load_robot(driver: Driver) -> Robot:
    robot: Robot = _build(driver, "robot", _ROBOTS, Robot)
    return robot


def load_sensor(driver: Driver, key: str) -> Sensor:
    sensor: Sensor = _build(driver, f"robot.sensors.{key}", _SENSORS, Sensor)
    return sensor


def _build(driver: Driver, where: str, built_in: Mapping[str, str], kind: type) -> Any:
    make = find(driver.driver, f"{where}.driver", built_in)
    try:
        inspect.signature(make).bind(**driver.options)
    except TypeError as error:
        takes = ", ".join(inspect.signature(make).parameters) or "none"
        raise ValueError(f"{where}.options: {error}. {driver.driver} takes: {takes}.") from None
    made = make(**driver.options)
    if not isinstance(made, kind):
        raise ValueError(f"{where}.driver: {driver.driver} is not an epcc.arm.robot.{kind.__name__}.")
    return made
