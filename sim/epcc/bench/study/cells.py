"""The study's unit of work: one method under one condition."""

from dataclasses import dataclass, replace

from epcc.sim.tasks import SimTask, find_task


@dataclass(frozen=True)
class Play:
    """Play that the study records, to train a world model on."""

    steps: int
    pace: float = 3.0
    effort: float = 1.0  # of the training


@dataclass(frozen=True)
class Cell:
    """None leaves the task or the shipped bundle as it is, so that equal conditions make equal cells."""

    task: str
    method: str
    coasting_s: float | None = None
    limit_s: float | None = None
    delay_ms: int = 0
    play: Play | None = None

    @property
    def course(self) -> SimTask:
        task = find_task(self.task, self.coasting_s)
        return replace(task, limit_s=self.limit_s or task.limit_s)

    @property
    def scene(self) -> str:
        """Either "pusht" or "cube"."""
        return self.course.imitation.removesuffix("-pixels")

    @property
    def table(self) -> str:
        """Names the physics."""
        return self.task if self.coasting_s is None else f"{self.task}-coasting{self.coasting_s:g}"

    def run_by(self, method: str) -> "Cell":
        """Another method as shipped, under the same condition."""
        return replace(self, method=method, play=None)

    def __str__(self) -> str:
        play = f" from {self.play.steps} steps of play at pace {self.play.pace:g}" if self.play else ""
        limit = f" within {self.limit_s:g} s" if self.limit_s else ""
        delay = f" with {self.delay_ms} ms of delay" if self.delay_ms else ""
        return f"{self.method} on {self.table}{play}{limit}{delay}"
