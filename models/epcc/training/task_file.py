"""A task file: the task spec, and optionally the networks' shapes and changes to the planner's settings."""

import tomllib
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError, model_validator

from epcc.models.model import ModelShape
from epcc.models.settings import PlannerSettings
from epcc.models.task import TaskSpec, describe


class TaskFile(TaskSpec):
    shape: ModelShape = ModelShape()
    planner: dict[str, object] = Field(default_factory=dict)

    @property
    def spec(self) -> TaskSpec:
        return TaskSpec(**self.model_dump(exclude={"shape", "planner"}))

    @model_validator(mode="after")
    def _check_planner(self) -> Self:
        """Now, and not after minutes of training."""
        try:
            PlannerSettings().changed(self.planner)
        except ValidationError as error:
            raise ValueError(f"planner: {describe(error)}") from None
        return self


def read_task_file(path: Path) -> TaskFile:
    try:
        return TaskFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise ValueError(f"{path}: {describe(error)}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not UTF-8 TOML: {error}") from None
