"""Refining a bundle's planner settings, closed loop, on starts that are never reported."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState
from tqdm import tqdm

from epcc.bench.scores import Interval, Scores, gain, rates, score
from epcc.bench.trials import Course, Faults, Rig
from epcc.bench.tuning_space import Space
from epcc.models.bundle import Bundle
from epcc.models.settings import PlannerSettings
from epcc.planner.planner import Planner
from epcc.service.local import LocalLink
from epcc.sim.tasks import Purpose, start_seed

_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)
_UNPRUNED_EPISODES = 4
_RANDOM_TRIALS = 8
_BLOCK = 10**6  # of episode numbers: the first block is searched on, and later ones are for comparing


@dataclass(frozen=True)
class Comparison:
    """On the same fresh starts."""

    original: Scores
    tuned: Scores
    gain: float  # in throughput, 1/s
    gain_interval: Interval

    @property
    def better(self) -> bool:
        return self.gain_interval[0] > 0


class Tuner:
    def __init__(
        self, bundle: Bundle, course: Course, delay_s: float = 0.0, rollouts: int | None = None, seed: int = 0
    ) -> None:
        self.space = Space(bundle.manifest, rollouts)
        self._bundle, self._course, self._faults, self._seed = bundle, course, Faults(delay_s), seed
        self._setup = (bundle.digest, course.name, course.hold_s, course.limit_s, delay_s, rollouts, seed)

    def search(self, journal: Path, trials: int, episodes: int) -> optuna.Study:
        """Runs until the journal holds so many trials of this setup. All meet the same starts."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        journal.parent.mkdir(parents=True, exist_ok=True)
        study = optuna.create_study(
            storage=JournalStorage(JournalFileBackend(str(journal))),
            study_name=hashlib.sha256(repr((*self._setup, episodes)).encode()).hexdigest()[:16],
            pruner=optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=_UNPRUNED_EPISODES),
            direction="maximize",
            load_if_exists=True,
        )
        # Another seed after each interruption, or the first draws would be made again.
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=(self._seed + len(study.trials)) % 2**32
        )
        if not (done := len(study.get_trials(states=_FINISHED))):
            study.enqueue_trial(self.space.values(self._bundle.manifest.planner))
        with tqdm(range(done, trials), "Tuning", trials, initial=done, unit="trial", disable=None) as progress:
            for _ in progress:
                self._try(study, episodes)
                progress.set_postfix_str(f"best throughput {study.best_value:.4f}/s")
        return study

    def compare(self, settings: PlannerSettings, episodes: int, block: int) -> Comparison:
        """The best of many trials was partly lucky, so it is judged on a block of starts, 1 or later, that is new."""
        numbers, times = range(block * _BLOCK, block * _BLOCK + episodes), (self._course.hold_s, self._course.limit_s)
        original, tuned = (
            list(self._run(one, tqdm(numbers, label, unit="episode", leave=False, disable=None)))
            for label, one in (("Original", self._bundle.manifest.planner), ("Tuned", settings))
        )
        return Comparison(score(original, *times), score(tuned, *times), *gain(original, tuned, *times))

    def _try(self, study: optuna.Study, episodes: int) -> None:
        trial, total = study.ask(self.space.distributions), 0.0
        for count, completion_s in enumerate(self._run(self.space.settings(trial.params), range(episodes)), start=1):
            total += float(rates([completion_s], self._course.hold_s, self._course.limit_s)[0])
            # The sum so far: the pruner goes by a trial's best report, and a mean would be best after one lucky start.
            trial.report(total, count)
            if count < episodes and trial.should_prune():
                study.tell(trial, state=TrialState.PRUNED)
                return
        study.tell(trial, total / episodes)

    def _run(self, settings: PlannerSettings, episodes: Iterable[int]) -> Iterator[float | None]:
        planner = Planner(self._bundle, settings)
        if planner.profile.pace_cap == 0:
            raise ValueError(f"This model does not move, so there is nothing to tune. {planner.profile.verdict}")
        with Rig(self._course, LocalLink({"tuned": planner}), self._faults, "tuned") as rig:
            for episode in episodes:
                yield rig.run(start_seed(Purpose.TUNE, self._seed, episode)).completion_s
