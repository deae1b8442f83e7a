"""A bundle: a trained model with its task, its planner settings and its history."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from epcc.models.fitness import Fitness
from epcc.models.folder import read_folder
from epcc.models.model import Model, ModelShape
from epcc.models.settings import PlannerSettings
from epcc.models.task import Record, TaskSpec

PRETRAINED = Path(__file__).parent / "pretrained"


class Source(Record):
    """A recording that a model learned from."""

    name: str
    episodes: int
    steps: int
    credit: str


class Manifest(Record):
    task: TaskSpec
    shape: ModelShape
    planner: PlannerSettings
    data: dict[str, Source]  # "demonstrations" and, if there was any, "play"
    seed: int
    # By observed value, the world model's median error on held-out play after 1, 2, ... steps, in that value's unit.
    held_out_error: dict[str, tuple[float, ...]]
    # Formats 1 and 2 have none of the rest.
    fitness: Fitness | None = None
    demonstration_s: float | None = Field(default=None, gt=0)  # the median length of a demonstration
    # The model's `play_motion`, with the actions that its demonstrations leave alone too. For reusing its world model.
    play_motion: tuple[float, ...] | None = None

    @field_validator("shape", mode="before")
    @classmethod
    def _migrate(cls, shape: Any) -> Any:
        """The world models of format 1 have no doubts, and its manifests do not say so."""
        if isinstance(shape, dict) and isinstance(shape.get("world"), dict):
            return shape | {"world": {"doubts": False} | shape["world"]}
        return shape


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    model: Model
    digest: str


def load_bundle(folder: Path) -> Bundle:
    return Bundle(*read_folder(folder, Manifest, lambda manifest: Model(manifest.task, manifest.shape)))
