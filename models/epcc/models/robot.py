"""A task file's `[robot]` table: the arm, its sensors, and the limits that its user wrote.

Names and units here are the driver's, not the task's.
"""

from typing import Any, Self

from pydantic import Field, model_validator

from epcc.models.task import Record


class Driver(Record):
    driver: str = Field(min_length=1)  # a built-in driver's name, or "package.module:Class"
    options: dict[str, Any] = Field(default_factory=dict)


class Limit(Record):
    """Bounds on each of some values. The other three bound the length of the vector that those values make."""

    values: tuple[str, ...] = Field(min_length=1)
    low: tuple[float, ...]
    high: tuple[float, ...]
    speed: float = Field(gt=0)  # a second
    acceleration: float = Field(gt=0)  # a second squared
    tracking_error: float | None = Field(default=None, gt=0)  # needed for commanded values, apart from grips

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if not len(self.values) == len(self.low) == len(self.high):
            raise ValueError(f"low and high each need {len(self.values)} numbers, one for each of values")
        for name, low, high in zip(self.values, self.low, self.high, strict=True):
            if low >= high:
                raise ValueError(f"{name} needs low < high")
        return self


class RobotSettings(Driver):
    names: dict[str, str] = Field(default_factory=dict)  # the driver's or a sensor's name for a task's, if it differs
    sensors: dict[str, Driver] = Field(default_factory=dict)
    home: dict[str, float] = Field(default_factory=dict)  # commands that no action sets stay here
    limits: dict[str, Limit] = Field(default_factory=dict)  # under any names
    max_force_n: float | None = Field(default=None, gt=0)  # needed where the arm measures force
    max_sensor_age_s: float = Field(default=0.25, gt=0)
    watchdog_s: float = Field(default=0.1, gt=0)  # the arm stops itself if commands pause for this long
    max_hold_s: float = Field(default=3.0, gt=0)  # a longer hold waits for the operator
    pace: float = Field(default=1.0, gt=0)  # of `epcc run`, as a multiple of the demonstrations'
    timeout_s: float | None = Field(default=None, gt=0)  # of a cycle
    # Each is "package.module:function", and takes the Arm.
    done: str | None = None  # once a control step: True for a success, False for a failure, None to go on
    reset: str | None = None  # sets the scene up again, in place of the operator
    operator: str | None = None  # also takes a request, and returns once someone has seen to it; for the terminal
