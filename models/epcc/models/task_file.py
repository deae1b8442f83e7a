"""A task file, as far as it can be read without torch: a robot's own computer has none."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from epcc.data.episodes import Episodes
from epcc.data.replay import SOURCE, Replay
from epcc.models.fit import check_fit
from epcc.models.robot import RobotSettings
from epcc.models.task import TaskSpec


class BaseTaskFile(TaskSpec):
    # Where to read a key from a recording that has no array of that name.
    sources: dict[str, Annotated[str, Field(pattern=SOURCE)]] = Field(default_factory=dict)
    robot: RobotSettings | None = None
    # Training checks these two.
    shape: Any = None
    planner: dict[str, object] = Field(default_factory=dict)

    @property
    def spec(self) -> TaskSpec:
        return TaskSpec(**self.model_dump(include=set(TaskSpec.model_fields)))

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
