"""Which version of a task's model each robot gets."""

import hashlib

from pydantic import Field

from epcc.models.task import Record


class Trial(Record):
    bundle: str = Field(min_length=1)
    share: float = Field(ge=0, le=1)  # of the robots that no group pins, picked by name


class Route(Record):
    """Each bundle is a location: a path within the models' folder, an absolute path, or an object store's URL."""

    bundle: str = Field(min_length=1)
    groups: dict[str, str] = Field(default_factory=dict)
    trial: Trial | None = None
    keep: tuple[
        str, ...
    ] = ()  # loaded only for episodes that began on them elsewhere, and robots that name their digest

    @property
    def locations(self) -> set[str]:
        return {self.bundle, *self.groups.values(), *([self.trial.bundle] if self.trial else []), *self.keep}

    def choose(self, robot: str, group: str) -> str:
        if group in self.groups:
            return self.groups[group]
        lot = int.from_bytes(hashlib.sha256(robot.encode()).digest()[:4]) / 2**32
        return self.trial.bundle if self.trial and lot < self.trial.share else self.bundle
