"""A task file, as far as it can be read without torch: a robot's own computer has none."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from epcc.data.episodes import Episodes
from epcc.data.formats import open_recording
from epcc.data.recording import Recording
from epcc.data.resample import resample
from epcc.data.sources import Term, parse_source
from epcc.models.fit import check_fit, check_sizes, signals
from epcc.models.robot import RobotSettings
from epcc.models.settings import PlannerSettings
from epcc.models.task import TaskSpec, describe, suggestion


class BaseTaskFile(TaskSpec):
    # Where a recording keeps a key or the action; of a list, the first that it has.
    sources: dict[str, str | tuple[str, ...]] = Field(default_factory=dict)
    robot: RobotSettings | None = None
    shape: Any = None  # training checks it
    planner: dict[str, object] = Field(default_factory=dict)

    @property
    def spec(self) -> TaskSpec:
        return TaskSpec(**self.model_dump(include=set(TaskSpec.model_fields)))

    @property
    def names(self) -> dict[str, list[str]]:
        """Of the values under each vector key, and under "action"."""
        return {
            key: [one.name for one in values] for key, values in {**self.observations, "action": self.action}.items()
        }

    def read(self, recording: Path, cameras: bool = True) -> Episodes:
        """At the task's rate, and checked against it. Without `cameras`, no frame is needed."""
        episodes = self.resampled(open_recording(recording), cameras)
        check_fit(episodes, self)
        return episodes

    def resampled(self, recording: Recording, cameras: bool) -> Episodes:
        episodes = recording.episodes(self.observations, self.cameras if cameras else (), self.sources, self.names)
        check_sizes(episodes, self)
        return resample(episodes, recording.times(), self.rate_hz, signals(self))

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        keys = [*self.observations, *self.cameras, "action"]
        for key, sources in self.sources.items():
            if key not in keys:
                raise ValueError(f"sources: {key!r} is not one of the keys: {', '.join(keys)}{suggestion(key, keys)}")
            for source in [sources] if isinstance(sources, str) else sources:
                try:
                    terms = parse_source(source)
                except ValueError as error:
                    raise ValueError(f"sources.{key}: {error}") from None
                if key in self.cameras and terms != [Term(terms[0].array)]:
                    raise ValueError(f"sources.{key}: a camera's source is the name of one array")
        if given := [key for key, camera in self.cameras.items() if camera.objects]:
            raise ValueError(f"cameras.{given[0]}: training discovers the objects, so leave them out")
        return self

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        """Now, and not after minutes of training or with the arm connected."""
        try:
            PlannerSettings().changed(self.planner)
        except ValidationError as error:
            raise ValueError(f"planner: {describe(error, PlannerSettings)}") from None
        known = [*(name for names in self.names.values() for name in names), *self.cameras]
        for name in self.robot.names if self.robot else ():
            if name not in known:
                raise ValueError(f"robot.names: the task has no value or camera {name!r}{suggestion(name, known)}")
        return self
