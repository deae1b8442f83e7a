"""The task spec: what the numbers that a robot sends and receives mean."""

import difflib
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator


class Record(BaseModel):
    """An immutable record that refuses unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def describe(error: ValidationError, kind: object = None) -> str:
    """Each problem as `where: what`, without pydantic's links and input dumps.

    Given the `kind` that was validated, an unknown key comes with the nearest known one.
    """
    problems = []
    for item in error.errors():
        where, what = ".".join(map(str, item["loc"])), item["msg"].removeprefix("Value error, ")
        if item["type"] == "extra_forbidden" and (keys := _keys_at(kind, item["loc"][:-1])):
            what += suggestion(str(item["loc"][-1]), keys) or f" (the keys here are: {', '.join(keys)})"
        problems.append(f"{where}: {what}" if where else what)
    return "; ".join(problems)


def _keys_at(kind: object, path: tuple[str | int, ...]) -> list[str]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = kind.model_fields
        if not path:
            return list(fields)
        return _keys_at(fields[str(path[0])].annotation, path[1:]) if path[0] in fields else []
    inner = path[1:] if get_origin(kind) in (dict, list, tuple) else path  # a union or an annotation adds no level
    return [key for argument in get_args(kind) for key in _keys_at(argument, inner)]


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Words to end a message with, if a choice is close to `word`."""
    word, choices = word.lower(), list(choices)
    close = difflib.get_close_matches(word, choices, n=1) or [one for one in choices if one.startswith(word)]
    return f" (did you mean {close[0]!r}?)" if close else ""


class ObservedValue(Record):
    name: str = Field(min_length=1)
    unit: str
    role: Literal["robot", "object", "goal"] = "object"  # a goal stays as it is, whatever the robot does
    angle: bool = False  # wraps around; its unit is "rad" or "deg"

    @model_validator(mode="after")
    def _check_angle(self) -> Self:
        if self.angle and self.unit not in ("rad", "deg"):
            raise ValueError(f"{self.name} is an angle, so its unit must be 'rad' or 'deg', not {self.unit!r}")
        return self


class ActionValue(Record):
    """An absolute action holds still by repeating itself, and a relative one by being zero."""

    name: str = Field(min_length=1)
    unit: str
    low: float
    high: float
    relative: bool = False
    # What an absolute action holds before the first plan: the observed value that it commands, or a constant.
    commands: str | None = None
    initial: float | None = None
    gripper: bool = False  # it grasps, so plans take more care, and play keeps it in time with the arm

    @model_validator(mode="after")
    def _check_hold(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"{self.name} needs low < high")
        given = (self.commands is not None) + (self.initial is not None)
        if self.relative and (given or not self.low <= 0 <= self.high):
            raise ValueError(f"{self.name} is relative: its bounds must hold 0, and it takes no commands or initial")
        if not self.relative and given != 1:
            raise ValueError(f"{self.name} is absolute: give either commands (an observed value) or initial")
        if self.initial is not None and not self.low <= self.initial <= self.high:
            raise ValueError(f"{self.name} has an initial value outside its bounds")
        return self


class SeenObject(Record):
    """Something that training discovered in a camera's view."""

    role: Literal["object", "goal"]
    radius: int = Field(ge=1, le=1024)  # px
    symmetry: int = Field(ge=0, le=12)  # how often it looks the same in a whole turn; 0 if it shows no angle


Share = Annotated[float, Field(ge=-1, le=2)]  # of a frame's width or height; it may lie outside the frame
Point = tuple[Share, Share]


class Camera(Record):
    """Frames are RGB, resized to this many pixels."""

    width: int = Field(ge=32, le=256)
    height: int = Field(ge=32, le=256)
    objects: tuple[SeenObject, ...] = Field(default=(), max_length=16)
    # For an oblique view: where the frame shows a rectangle of the table that has the frame's own proportions, as
    # shares of its width and height, clockwise from the top left. The model then sees that as if from above.
    corners: tuple[Point, Point, Point, Point] | None = None

    @model_validator(mode="after")
    def _check_corners(self) -> Self:
        points = [complex(*corner) for corner in self.corners or ()]
        sides = [point - points[index - 1] for index, point in enumerate(points)]
        if any((side * sides[index - 1].conjugate()).imag <= 0 for index, side in enumerate(sides)):
            raise ValueError("corners must go clockwise round a convex shape")
        return self

    def values(self, key: str) -> list[ObservedValue]:
        """What the visual encoder makes of a frame."""
        values = []
        for number, seen in enumerate(self.objects, start=1):
            name = f"{key}_{seen.role}{number}"
            values += [ObservedValue(name=f"{name}_{axis}", unit=f"px of {key}", role=seen.role) for axis in "xy"]
            if seen.symmetry:
                values.append(ObservedValue(name=f"{name}_angle", unit="rad", role=seen.role, angle=True))
        return values


class TaskSpec(Record):
    name: str = Field(min_length=1)
    rate_hz: float = Field(gt=0)
    observations: dict[str, Annotated[tuple[ObservedValue, ...], Field(min_length=1)]] = Field(min_length=1)
    cameras: dict[str, Camera] = Field(default_factory=dict, max_length=8)
    action: tuple[ActionValue, ...] = Field(min_length=1)

    @property
    def observed(self) -> list[ObservedValue]:
        """Every observed value, key after key, and then those that the cameras give."""
        seen = [camera.values(key) for key, camera in self.cameras.items()]
        return [value for values in (*self.observations.values(), *seen) for value in values]

    def with_cameras(self, cameras: Iterable[Camera]) -> Self:
        """A copy with each camera replaced, in order."""
        return self.model_validate(dict(self) | {"cameras": dict(zip(self.cameras, cameras, strict=True))})

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = Counter(value.name for value in self.observed)
        if repeated := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"observed values need distinct names; repeated: {', '.join(repeated)}")
        if both := self.observations.keys() & self.cameras.keys():
            raise ValueError(f"{min(both)!r} is the key of both a camera and a vector")
        if "action" in (*self.observations, *self.cameras):
            raise ValueError("'action' cannot be an observation key: recordings keep the actions under it")
        if all(value.role != "robot" for value in self.observed):
            raise ValueError('give the values that the robot observes of itself role = "robot"')
        for value in self.action:
            if value.commands is not None and value.commands not in names:
                raise ValueError(f"{value.name} commands {value.commands!r}, which is not one of: {', '.join(names)}")
        return self
