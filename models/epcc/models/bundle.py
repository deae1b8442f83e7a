"""A bundle: a trained model with its task, its planner settings and its history."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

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


class Table(Record):
    """A kind of table that a model of several can plan for."""

    retention: float = Field(ge=0, lt=1)  # the share of its velocity that an untouched object keeps over a step
    planner: PlannerSettings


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
    # Least slippery first. Their settings stand in for `planner`, which is that of the demonstrations' table.
    tables: tuple[Table, ...] = Field(default=(), max_length=16)

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        if bool(self.tables) != self.shape.world.tables:
            raise ValueError("a world model of several tables needs `tables`, and no other has any")
        if len({(table.planner.cost.horizon, table.planner.replan_steps) for table in self.tables}) > 1:
            raise ValueError("all tables must have the same horizon and replan_steps")
        return self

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

    def on(self, table: Table) -> "Bundle":
        """With a world model that takes itself to be on one of its tables."""
        model = deepcopy(self.model)
        model.world.retention = table.retention
        return Bundle(self.manifest, model, self.digest)


def load_bundle(folder: Path) -> Bundle:
    return Bundle(*read_folder(folder, Manifest, lambda manifest: Model(manifest.task, manifest.shape)))
