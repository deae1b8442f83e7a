"""Which cells each experiment compares."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from epcc.bench.study.cells import Cell, Play
from epcc.sim.pusht_layout import RATE_HZ
from epcc.sim.tasks import TASKS

PLAIN, SLIPPERY = "pusht", "slippery-pusht"
SLIPPERY_COASTING_S = 0.75
MAIN_METHODS = ("dp", "sped-up", "skip", "sail", "sup", "play-goal", "epcc")
CONTACT_METHODS = ("dp", "skip", "sail", "sup", "epcc")
SHIPPED_PLAY_STEPS = TASKS[PLAIN].play_steps
_MINUTE = 60 * RATE_HZ  # steps


@dataclass(frozen=True)
class Sweep:
    """One table of the report: groups of cells, which differ in one thing."""

    experiment: str
    name: str
    groups: dict[str | float, list[Cell]]  # by task, or by the number that is swept
    references: list[Cell] = field(default_factory=list)  # that belong beside every group

    @property
    def cells(self) -> list[Cell]:
        return [*(cell for group in self.groups.values() for cell in group), *self.references]

    @property
    def numeric(self) -> bool:
        return not any(isinstance(key, str) for key in self.groups)


def all_cells(sweeps: Iterable[Sweep]) -> list[Cell]:
    """Each once, however many sweeps share it."""
    return list(dict.fromkeys(cell for sweep in sweeps for cell in sweep.cells))


@dataclass(frozen=True)
class Design:
    state_tasks: tuple[str, ...] = (PLAIN, SLIPPERY, "cube")
    other_tasks: tuple[str, ...] = ("pusht-pixels", "slippery-pusht-pixels", "cube-pixels")  # for the main table only
    other_methods: tuple[str, ...] = MAIN_METHODS  # on those
    coasting_s: tuple[float, ...] = (0, 0.25, 0.5, SLIPPERY_COASTING_S, 1.0, 1.5)
    coasting_steps: int = SHIPPED_PLAY_STEPS
    paces: tuple[float, ...] = (1.0, 2.0, 3.0, 4.5)
    pace_minutes: int = 60
    minutes: tuple[tuple[str, tuple[int, ...]], ...] = ((PLAIN, (10, 30, 60, 300)), (SLIPPERY, (30, 120)))
    delay_tasks: tuple[str, ...] = (PLAIN, SLIPPERY)
    delays_ms: tuple[int, ...] = (0, 100, 200, 300, 500)
    effort: float = 1.0
    limit_s: float | None = None  # cuts every episode short

    def sweeps(self) -> list[Sweep]:
        main = self._by_task(self.state_tasks, MAIN_METHODS) | self._by_task(self.other_tasks, self.other_methods)
        return [
            Sweep("main", "main", main),
            Sweep("coasting", "coasting", {seconds: self._coasting(seconds) for seconds in self.coasting_s}),
            Sweep("contact", "contact", self._by_task(self.state_tasks, CONTACT_METHODS)),
            Sweep("search", "search", self._by_task(self.state_tasks, ("dp", "select", "epcc-ws", "epcc"))),
            Sweep(
                "play",
                "pace",
                {pace: [self._played(PLAIN, self.pace_minutes, pace)] for pace in self.paces},
                [self._cell(PLAIN, "expert-only"), self._cell(PLAIN, "dp")],
            ),
            *(self._amounts(task, minutes) for task, minutes in self.minutes),
            Sweep("play", "expert-only", self._by_task(self.state_tasks, ("dp", "expert-only", "epcc"))),
            *(self._delays(task) for task in self.delay_tasks),
            Sweep("cost", "cost", self._by_task(self.state_tasks, ("dp", "epcc-paper", "epcc"))),
        ]

    def _cell(self, task: str, method: str) -> Cell:
        return Cell(task, method, limit_s=self.limit_s)

    def _by_task(self, tasks: tuple[str, ...], methods: tuple[str, ...]) -> dict[str | float, list[Cell]]:
        return {task: [self._cell(task, method) for method in methods] for task in tasks}

    def _coasting(self, seconds: float) -> list[Cell]:
        """All have the slippery table's time limit."""
        ours = self._cell(SLIPPERY, "epcc")
        if not seconds:
            ours = replace(ours, task=PLAIN, limit_s=ours.course.limit_s)
        elif seconds != SLIPPERY_COASTING_S:
            ours = replace(ours, coasting_s=seconds, play=Play(self.coasting_steps, effort=self.effort))
        return [*map(ours.run_by, ("dp", "sail", "sup", "any-table")), ours]

    def _played(self, task: str, minutes: int, pace: float = Play.pace) -> Cell:
        return replace(self._cell(task, "epcc"), play=Play(minutes * _MINUTE, pace, self.effort))

    def _amounts(self, task: str, minutes: tuple[int, ...]) -> Sweep:
        groups: dict[str | float, list[Cell]] = {count: [self._played(task, count)] for count in minutes}
        groups[SHIPPED_PLAY_STEPS / _MINUTE] = [self._cell(task, "epcc")]
        return Sweep("play", f"amount-{task}", groups, [self._cell(task, "dp")])

    def _delays(self, task: str) -> Sweep:
        cells = [self._cell(task, method) for method in ("dp", "epcc")]
        return Sweep(
            "delay", f"delay-{task}", {ms: [replace(cell, delay_ms=ms) for cell in cells] for ms in self.delays_ms}
        )


FULL = Design()
# Every experiment and kind of job, at a size that tells only whether they run.
QUICK = Design(
    state_tasks=(PLAIN,),
    other_tasks=("cube", "pusht-pixels"),
    other_methods=("dp",),
    coasting_s=(0, 0.5),
    coasting_steps=2 * _MINUTE,
    paces=(3.0,),
    pace_minutes=2,
    minutes=((PLAIN, (2,)),),
    delay_tasks=(PLAIN,),
    delays_ms=(0, 200),
    effort=0.002,
    limit_s=16,
)
