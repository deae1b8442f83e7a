"""Train a bundle: a world model from play and a contour generator from demonstrations."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from epcc.cli.arguments import add_seed, between

if TYPE_CHECKING:
    from epcc.data.episodes import Episodes
    from epcc.training.task_file import TaskFile

_ON_IMITATION = ("sail", "skip", "sup")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="a built-in task's name, or a task file (.toml)")
    parser.add_argument("--demos", type=Path, required=True, metavar="PATH", help="slow demonstrations")
    parser.add_argument(
        "--play",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="fast play; may be given more than once. Without any, the model supports no speed-up",
    )
    parser.add_argument(
        "--tables", action="store_true", help="each --play is from another table; the planner works out which it is on"
    )
    reuse = parser.add_mutually_exclusive_group()
    reuse.add_argument("--world", type=Path, metavar="DIR", help="reuse this bundle's world model and visual encoder")
    reuse.add_argument(
        "--contours", type=Path, metavar="DIR", help="reuse this bundle's contour generator and visual encoder"
    )
    reuse.add_argument("--encoder", type=Path, metavar="DIR", help="reuse this bundle's visual encoder")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the bundle; replaces an earlier one")
    parser.add_argument(
        "--method", choices=["epcc", "dp", *_ON_IMITATION], default="epcc", help="the others are imitation baselines"
    )
    parser.add_argument("--credit", metavar="TEXT", help="who made the demonstrations, for the manifest")
    parser.add_argument(
        "--effort", type=between(float, 0.001, 100), default=1.0, help="scales the training steps (default: 1)"
    )
    add_seed(parser, "of the weights and batches")


def run(options: Namespace) -> None:
    from epcc.models.bundle import load_bundle
    from epcc.models.folder import check_replaceable, write_folder
    from epcc.models.vision import Eyes
    from epcc.training.picture import draw_report
    from epcc.training.pipeline import train
    from epcc.training.report import written_report
    from epcc.training.steps import joined
    from epcc.training.vision.picture import draw_attention
    from epcc.training.vision.training import load_eyes, train_eyes
    from epcc.training.work import file_stamps, working_beside

    if options.method in _ON_IMITATION:
        _train_on_imitation(options)
        return
    task = _read_task(options)
    check_replaceable(options.out)
    out, seed, effort = options.out.resolve(), options.seed, options.effort
    reused = options.world or options.contours or options.encoder
    earlier = load_bundle(reused) if reused else None
    world, contours = (earlier if given else None for given in (options.world, options.contours))
    eyes = load_eyes(options.encoder, task) if options.encoder else None
    learns_to_see = bool(task.cameras) and not reused
    demonstrations = task.read(options.demos)
    demonstrations = replace(demonstrations, credit=options.credit or demonstrations.credit)
    parts = _read_play(task, options.play) if options.method == "epcc" or learns_to_see else []
    play, table_steps = joined(parts) if parts else None, [len(part.actions) for part in parts if options.tables]
    recordings = {"demonstration": demonstrations} | ({"play": play} if play else {})

    def show(eyes: Eyes) -> None:
        picture = out.with_name(f"{out.name}-attention.png")
        draw_attention(task, eyes, recordings, picture)
        print(f"Wrote a picture of what the encoder attends to: {picture}", flush=True)

    frames = [file_stamps(path) for path in (options.demos, *options.play) if task.cameras]
    learned = task.model_dump(exclude={"robot"}), options.method, seed, effort, frames, table_steps
    reuse = earlier and (earlier.digest, bool(world), bool(contours))
    with working_beside(out, (learned, reuse), recordings.values()) as work:
        if work.begun:
            print("Resuming an interrupted training.", flush=True)
        if learns_to_see and play:
            eyes = train_eyes(task.spec, play, seed, effort, show, work / "encoder")
        if options.method == "dp":
            from epcc.bench.imitation import train_imitation

            with work.checkpoints():
                write_folder(out, *train_imitation(task.spec, demonstrations, seed, effort, eyes))
            print(f"Wrote the imitation policy to {options.out}")
            return
        trained = train(
            task, demonstrations, play, seed, effort, eyes, world, work=work, contours=contours, table_steps=table_steps
        )
        write_folder(out, trained.manifest, trained.model)
    picture = out.with_name(f"{out.name}-prediction-error.png")
    draw_report(trained, picture)
    print(f"{written_report(trained)}\n\nWrote the bundle to {options.out} and a picture of this report to {picture}")


def _train_on_imitation(options: Namespace) -> None:
    from epcc.bench.methods import sail_model, skip, sup
    from epcc.bench.methods.derived import prepare
    from epcc.models.folder import check_replaceable, write_folder
    from epcc.sim.tasks import TASKS
    from epcc.training.optimise import repeatable
    from epcc.training.task_file import read_task_file

    method, task = options.method, TASKS.get(options.task)
    if not task or options.play or options.tables or options.world or options.contours or options.encoder:
        raise ValueError(f"--method {method} builds on a built-in task's dp, and learns from --demos alone.")
    check_replaceable(options.out)
    demonstrations = read_task_file(task.task_file).read(options.demos)
    demonstrations = replace(demonstrations, credit=options.credit or demonstrations.credit)
    with repeatable(options.seed):
        lesson = prepare(method, task, demonstrations, options.seed)
        model = {"sail": sail_model.train, "skip": skip.train, "sup": sup.train}[method](lesson, options.effort)
    write_folder(options.out.resolve(), lesson.manifest, model)
    print(f"Wrote the weights to {options.out}")


def _read_task(options: Namespace) -> "TaskFile":
    """Also checks that the other options give it enough to learn from."""
    from epcc.training.task_file import read_task_file

    built_in = not (options.task.endswith(".toml") or Path(options.task).is_file())
    if built_in:
        from epcc.sim.tasks import find_task

        task = read_task_file(find_task(options.task).task_file).model_copy(update={"name": options.task})
    else:
        task = read_task_file(Path(options.task))
    if (options.world or options.contours) and options.method == "dp":
        raise ValueError("--method dp has no world model or contours. To reuse a visual encoder, give --encoder.")
    if options.tables and (len(options.play) < 2 or options.world or options.method != "epcc"):
        raise ValueError("--tables trains a new world model, on one --play for each of two or more tables.")
    if options.tables and task.grips:
        raise ValueError("--tables tells tables apart by how objects coast, and a grasped object does not.")
    if not options.play and not options.world:
        learns_to_see = task.cameras and not (options.encoder or options.contours)
        if built_in and (options.method == "epcc" or learns_to_see):
            raise ValueError("train needs --play PATH. For a built-in task, `epcc collect TASK --out PATH` records it.")
        if learns_to_see:
            raise ValueError(
                "A visual encoder learns from play. Give --play PATH or --encoder DIR, or leave [cameras] out of the"
                " task file to train from state."
            )
    return task


def _read_play(task: "TaskFile", paths: list[Path]) -> "list[Episodes]":
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("The same --play is given twice, so the model would be tested on what it trained on.")
    return [task.read(path) for path in paths]
