"""Retraining a bundle with its settings kept, and comparing the result with it."""

import json
from pathlib import Path

from tqdm import trange

from epcc.bench.scores import gain, score
from epcc.bench.trials import Course, Faults, Rig
from epcc.bench.tuning import Comparison
from epcc.data.files import replacing
from epcc.models.bundle import Bundle, Manifest
from epcc.planner.planner import Planner
from epcc.service.local import LocalLink
from epcc.sim.tasks import Purpose, start_seed
from epcc.training.task_file import TaskFile


def check_improvable(manifest: Manifest, name: Path) -> None:
    if manifest.tables:
        raise ValueError(f"{name} is a model of several tables, and one environment is one table.")
    if "play" not in manifest.data:
        raise ValueError(f"{name} learned from no play, so it cannot aim any. First train it with --play.")
    if manifest.fitness and manifest.fitness.verdict == "unfit":
        raise ValueError(f"{name} is unfit to move a robot, so it cannot aim play. First train it on more play.")


def retraining_task(manifest: Manifest, file: TaskFile | None) -> TaskFile:
    """The bundle's own task, shapes and settings, with the file's `[sources]` and any `[shape]`.

    A bundle does not say which settings came from training, from a task file or from tuning. So all of them stay.
    """
    spec = manifest.task.with_cameras(one.model_copy(update={"objects": ()}) for one in manifest.task.cameras.values())
    own = dict(spec) | {"shape": manifest.shape, "planner": manifest.planner.model_dump()}
    if file is None:
        return TaskFile.model_validate(own)
    if other := [key for key, value in spec if key != "name" and getattr(file, key) != value]:
        raise ValueError(
            f"The task file and the bundle differ in {' and '.join(other)}. Give the file that the bundle was trained"
            " with, or make a new bundle with `epcc train`."
        )
    return TaskFile.model_validate(
        own | {key: getattr(file, key) for key in file.model_fields_set & {"sources", "shape"}}
    )


def compare(
    before: Bundle, after: Bundle, course: Course, delay_s: float, episodes: int, seed: int, journal: Path
) -> Comparison:
    """On the same tuning starts. The journal keeps each episode's time, so none is run twice."""
    known: dict[str, list[float | None]] = json.loads(journal.read_text()) if journal.exists() else {}
    limits = (course.hold_s, course.limit_s)

    def completions_s(bundle: Bundle, label: str) -> list[float | None]:
        times = known.setdefault(repr((bundle.digest, course.name, *limits, delay_s, seed)), [])
        if (done := len(times)) < episodes:
            with Rig(course, LocalLink({label: Planner(bundle)}), Faults(delay_s), label) as rig:
                for episode in trange(done, episodes, desc=label, unit="episode", leave=False, disable=None):
                    times.append(rig.run(start_seed(Purpose.TUNE, seed, episode)).completion_s)
                    with replacing(journal) as draft:
                        draft.write_text(json.dumps(known))
        return times[:episodes]

    old, new = completions_s(before, "Serving"), completions_s(after, "Candidate")
    return Comparison(score(old, *limits), score(new, *limits), *gain(old, new, *limits))
