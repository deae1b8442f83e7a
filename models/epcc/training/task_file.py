"""A task file: the task spec, and optionally the networks' shapes and changes to the planner's settings."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, ValidationError, model_validator

from epcc.data.episodes import Episodes
from epcc.data.replay import SOURCE, Replay
from epcc.models.model import ModelShape
from epcc.models.settings import PlannerSettings
from epcc.models.task import TaskSpec, describe
from epcc.models.toml_file import parse_toml
from epcc.training.steps import check_fit


class TaskFile(TaskSpec):
    # Where to read a key from a recording that has no array of that name.
    sources: dict[str, Annotated[str, Field(pattern=SOURCE)]] = Field(default_factory=dict)
    shape: ModelShape = ModelShape()
    planner: dict[str, object] = Field(default_factory=dict)

    @property
    def spec(self) -> TaskSpec:
        return TaskSpec(**self.model_dump(exclude={"sources", "shape", "planner"}))

    def read(self, recording: Path) -> Episodes:
        episodes = Replay(recording).episodes(self.observations, self.cameras, self.sources)
        check_fit(episodes, self)
        return episodes

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        keys = [*self.observations, *self.cameras]
        if unknown := [key for key in self.sources if key not in keys]:
            raise ValueError(f"sources: {unknown[0]!r} is not one of the keys: {', '.join(keys)}")
        if given := [key for key, camera in self.cameras.items() if camera.objects]:
            raise ValueError(f"cameras.{given[0]}: training discovers the objects, so leave them out")
        return self

    @model_validator(mode="after")
    def _check_planner(self) -> Self:
        """Now, and not after minutes of training."""
        try:
            PlannerSettings().changed(self.planner)
        except ValidationError as error:
            raise ValueError(f"planner: {describe(error)}") from None
        return self


def read_task_file(path: Path) -> TaskFile:
    return parse_toml(path.read_bytes(), TaskFile, path)
