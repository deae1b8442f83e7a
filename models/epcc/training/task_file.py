"""A task file, with the networks' shapes checked too."""

from pathlib import Path

from epcc.models.model import ModelShape
from epcc.models.task_file import BaseTaskFile
from epcc.models.toml_file import parse_toml


class TaskFile(BaseTaskFile):
    shape: ModelShape = ModelShape()


def read_task_file(path: Path) -> TaskFile:
    return parse_toml(path.read_bytes(), TaskFile, path)
