"""Play where a bundle's world model is wrong, retrain, and replace the bundle if that is better. It resumes."""

import json
import shutil
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from epcc.cli.arguments import add_json, add_seed, between

if TYPE_CHECKING:
    from epcc.bench.rounds import Round
    from epcc.bench.tuning import Comparison
    from epcc.models.bundle import Manifest
    from epcc.training.task_file import TaskFile


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("bundle", type=Path, metavar="BUNDLE", help="from `epcc train`; its rounds are kept in BUNDLE-rounds")
    add("--env", required=True, help="a built-in task, a Gymnasium ID, or module:factory")
    add("--demos", type=Path, required=True, metavar="PATH", help="those that the bundle learned from")
    add(
        "--play",
        type=Path,
        action="append",
        required=True,
        metavar="PATH",
        help="the play that it learned from; may be given more than once. That of earlier rounds is added",
    )
    add("--task", type=Path, metavar="FILE", help="its task file, if the recordings need that file's [sources]")
    add("--minutes", type=between(float, 0.01), default=10.0, metavar="M", help="of new play (default: 10)")
    add(
        "--check-episodes",
        type=between(int, 10, 100_000),
        default=100,
        metavar="N",
        help="fresh starts on which the candidate must beat the bundle (default: 100)",
    )
    add("--hold", type=between(float, 0), metavar="SECONDS", help="success must last this long")
    add("--limit", type=between(float, 1e-3), metavar="SECONDS", help="an episode of the check fails after this")
    add("--delay-ms", type=between(float, 0, 2000), default=0.0, help="your robot's round trip, for the check")
    add("--effort", type=between(float, 0.001, 100), default=1.0, help="scales the training steps (default: 1)")
    add_seed(parser, "of the starts and the training")
    add_json(parser)


def run(options: Namespace) -> None:
    from epcc.bench.environments import find_course
    from epcc.bench.exploring import explore
    from epcc.bench.improving import check_improvable, compare
    from epcc.bench.rounds import open_round, promote, rounds_of
    from epcc.data.recorder import Recorder
    from epcc.models.bundle import load_bundle
    from epcc.models.folder import check_replaceable, write_folder
    from epcc.sim.tasks import Purpose, start_seed
    from epcc.training.picture import draw_report
    from epcc.training.pipeline import train
    from epcc.training.reuse import with_contours_of
    from epcc.training.steps import joined
    from epcc.training.verdict import headline
    from epcc.training.work import file_stamps, working_beside

    place = options.bundle.resolve()
    bundle = load_bundle(place)
    check_replaceable(place)
    check_improvable(bundle.manifest, options.bundle)
    course = find_course(options.env, bundle.manifest.task, options.hold, options.limit)
    task = _read_task(options, bundle.manifest)
    demonstrations = task.read(options.demos)
    with_contours_of(bundle, task.spec, task.shape, demonstrations)  # other demonstrations are refused before any play
    parts = {path.resolve(): task.read(path) for path in options.play}

    this = open_round(place, course.name)
    bundle = load_bundle(this.before)  # an interrupted round may have replaced it already
    fresh = start_seed(Purpose.PLAY, options.seed, this.number)  # no other round or command has its starts
    recorder = Recorder(this.play, task.rate_hz, task.names, "Targeted play")
    _say(f"{'Resuming round' if recorder.lengths else 'Round'} {this.number}, in {this.folder}")
    explore(bundle, course, recorder, max(1, round(60 * options.minutes * task.rate_hz)), fresh)
    for one in rounds_of(place):
        if (path := one.play.resolve()).exists() and one.environment == course.name:
            parts[path] = task.read(path)
        elif path.exists() and path not in parts:
            _say(f"Leaving out {path}, which is from {one.environment}. To use it, give it with --play.")
    play = joined(list(parts.values()))
    _note_less_play(bundle.manifest, len(play.actions) - sum(recorder.lengths))

    frames = [file_stamps(path) for path in (options.demos, *parts) if task.cameras]
    setup = task.model_dump(), bundle.digest, options.seed, options.effort, frames
    with working_beside(this.candidate, setup, (demonstrations, play)) as work:  # kept until the round is over
        trained = train(task, demonstrations, play, options.seed, options.effort, work=work, contours=bundle)
        data = trained.manifest.data | {"demonstrations": bundle.manifest.data["demonstrations"]}  # with its credit
        write_folder(this.candidate, trained.manifest.model_copy(update={"data": data}), trained.model)
        draw_report(trained, picture := this.folder / "candidate-prediction-error.png")
        candidate, delay_s = load_bundle(this.candidate), options.delay_ms / 1e3
        check = compare(bundle, candidate, course, delay_s, options.check_episodes, fresh, this.folder / "times.json")
        if check.better:
            promote(this, place)
            shutil.copyfile(picture, f"{place}-prediction-error.png")
        result: dict[str, Any] = {
            "round": str(this.folder),
            "minutes": sum(recorder.lengths) / task.rate_hz / 60,
            "episodes": len(recorder.lengths),
            "verdict": headline(trained.fitness),
            "serving": asdict(check.original),
            "candidate": asdict(check.tuned),
            "gain": check.gain,
            "gain_interval": check.gain_interval,
            "replaced": check.better,
        }
        this.finish(result)
    if options.json:
        print(json.dumps(result))
    else:
        print("Played for {minutes:.1f} minutes, in {episodes} episodes. The candidate: {verdict}.".format(**result))
        print(_report(check, this, options.bundle))


def _read_task(options: Namespace, manifest: "Manifest") -> "TaskFile":
    from epcc.bench.improving import retraining_task
    from epcc.sim.tasks import TASKS
    from epcc.training.task_file import read_task_file

    path = options.task or (TASKS[options.env].task_file if options.env in TASKS else None)
    file = read_task_file(path) if path else None
    task = retraining_task(manifest, file)
    if options.task and file and manifest.planner.changed(file.planner) != manifest.planner:
        _say(f"The bundle's settings differ from [planner] in {path}, as after tuning. The bundle's are kept.")
    return task


def _note_less_play(manifest: "Manifest", steps: int) -> None:
    if steps < (earlier := manifest.data["play"]).steps:
        _say(f"The bundle learned from {earlier.steps:,} steps of play ({earlier.name}); only {steps:,} are given.")


def _report(check: "Comparison", this: "Round", bundle: Path) -> str:
    if check.better:
        outcome = f"Replaced {bundle}. The earlier version is {this.before}"
    elif check.original.success_rate or check.tuned.success_rate:
        outcome = f"That is no clear gain, so {bundle} stays. Another round would build on this one's play."
    else:
        outcome = f"No episode succeeded, so {bundle} stays. Check the environment's units, rate and success signal."
    low, high = check.gain_interval
    return (
        f"On {check.original.episodes} fresh starts, with 95% intervals:\n"
        f"  serving:   {check.original.summary()}\n  candidate: {check.tuned.summary()}\n"
        f"  gain in throughput: {check.gain:+.4f}/s ({low:+.4f} to {high:+.4f})\n{outcome}"
    )


def _say(words: str) -> None:
    print(words, file=sys.stderr, flush=True)
