"""One search for the settings of every method, on starts that are never reported."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import optuna
from optuna.trial import TrialState
from tqdm import tqdm, trange

from epcc.bench.methods import method_module, tuned_on
from epcc.bench.scores import Scores, rates, score
from epcc.bench.trials import Rig
from epcc.models.task import Record
from epcc.planner.problem import Controller
from epcc.service.local import LocalLink
from epcc.sim.tasks import Purpose, SimTask, start_seed

_FIRST_CUT = 7  # starts; at this and each doubling, the worse half of the trials stop
_RANDOM_TRIALS = 6
_FINALISTS = 3


@dataclass
class Entrant:
    settings: Record
    controller: Controller
    completions_s: list[float | None] = field(default_factory=list)

    @property
    def has_succeeded(self) -> bool:
        return any(time is not None for time in self.completions_s)


def tune(method: str, task: SimTask, trials: int, episodes: int) -> tuple[Record, Scores]:
    """The best settings, and their scores on the starts that chose them, which flatter them a little.

    All trials meet the same starts, and the first has the method's defaults. The best few then meet as many again.
    If none ever succeeds, the defaults stand.
    """
    module = method_module(method)
    if tuned_on(task) != task.name:
        raise ValueError(f"This task takes the settings of {tuned_on(task)}. Tune that one.")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=0),
        pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=_FIRST_CUT, reduction_factor=2),
        direction="maximize",
    )
    study.enqueue_trial({name: value for name, value in module.Settings() if value is not None})

    def throughput(entrant: Entrant) -> float:
        return float(rates(entrant.completions_s, task.hold_s, task.limit_s).mean())

    finalists: list[Entrant] = []
    for _ in trange(trials, desc=f"Tuning {method}", unit="trial", disable=None):
        trial = study.ask()
        settings = _rounded(module.suggest(trial, task))
        entrant = Entrant(settings, module.controller(task, settings))
        for count in _run(entrant, task, range(episodes)):
            trial.report(throughput(entrant), count)
            if _FIRST_CUT <= count < episodes - _FIRST_CUT and (trial.should_prune() or not entrant.has_succeeded):
                study.tell(trial, state=TrialState.PRUNED)
                break
        else:
            study.tell(trial, throughput(entrant))
        finalists += [] if any(settings == other.settings for other in finalists) else [entrant]
        finalists = sorted(finalists, key=lambda one: (-len(one.completions_s), -throughput(one)))[:_FINALISTS]

    hopeful = [one for one in finalists if one.has_succeeded]
    for entrant in tqdm(hopeful, "Finals", unit="trial", leave=False, disable=None):
        for _ in _run(entrant, task, range(len(entrant.completions_s), 2 * episodes)):
            pass
    best = max(finalists, key=throughput)
    return best.settings, score(best.completions_s, task.hold_s, task.limit_s)


def _run(entrant: Entrant, task: SimTask, episodes: Iterable[int]) -> Iterator[int]:
    """Adds to its results, and yields their count after each."""
    with Rig(task, LocalLink({task.name: entrant.controller})) as rig:
        for episode in episodes:
            entrant.completions_s.append(rig.run(start_seed(Purpose.TUNE, 0, episode)).completion_s)
            yield len(entrant.completions_s)


def _rounded(settings: Record) -> Record:
    """As people would write them."""
    return settings.model_copy(
        update={name: float(f"{value:.3g}") for name, value in settings if isinstance(value, float)}
    )
