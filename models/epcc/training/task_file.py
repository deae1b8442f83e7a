"""A task file, with the networks' shapes and the changes to the planner's settings checked too."""

from pathlib import Path
from typing import Self

from pydantic import ValidationError, model_validator

from epcc.models.model import ModelShape
from epcc.models.settings import PlannerSettings
from epcc.models.task import describe
from epcc.models.task_file import BaseTaskFile
from epcc.models.toml_file import parse_toml


class TaskFile(BaseTaskFile):
    shape: ModelShape = ModelShape()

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
