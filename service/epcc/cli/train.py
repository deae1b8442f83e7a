"""Train a bundle: a world model from play and a contour generator from demonstrations."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from epcc.cli.arguments import add_seed, between


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="a built-in task's name, or a task file (.toml)")
    parser.add_argument("--demos", type=Path, required=True, metavar="PATH", help="slow demonstrations")
    parser.add_argument("--play", type=Path, metavar="PATH", help="fast play; not needed for --method dp")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the bundle; replaces an earlier one")
    parser.add_argument("--method", choices=["epcc", "dp"], default="epcc", help="dp is the imitation baseline")
    parser.add_argument("--credit", metavar="TEXT", help="who made the demonstrations, for the manifest")
    parser.add_argument(
        "--effort", type=between(float, 0.001, 100), default=1.0, help="scales the training steps (default: 1)"
    )
    add_seed(parser, "of the weights and batches")


def run(options: Namespace) -> None:
    from epcc.data.replay import Replay
    from epcc.models.folder import check_replaceable, write_folder
    from epcc.training.picture import draw_errors
    from epcc.training.pipeline import train
    from epcc.training.task_file import read_task_file

    if options.method == "epcc" and not options.play:
        raise ValueError("train needs --play PATH. For a built-in task, `epcc collect TASK --out PATH` records it.")
    if options.task.endswith(".toml") or Path(options.task).is_file():
        task = read_task_file(Path(options.task))
    else:
        from epcc.sim.tasks import find_task

        task = read_task_file(find_task(options.task).task_file).model_copy(update={"name": options.task})
    check_replaceable(options.out)
    demonstrations = Replay(options.demos).episodes(task.observations)
    demonstrations = replace(demonstrations, credit=options.credit or demonstrations.credit)

    if options.method == "dp":
        from epcc.bench.imitation import train_imitation

        write_folder(options.out, *train_imitation(task.spec, demonstrations, options.seed, options.effort))
        print(f"Wrote the imitation policy to {options.out}")
        return
    play = Replay(options.play).episodes(task.observations)
    trained = train(task, demonstrations, play, options.seed, options.effort)
    write_folder(options.out, trained.manifest, trained.model)
    out = options.out.resolve()
    picture = out.with_name(f"{out.name}-prediction-error.png")
    draw_errors(trained, picture)
    print(f"Median error on held-out play, after 1 and {len(trained.errors)} steps:")
    for value in task.observed:
        errors = trained.manifest.held_out_error[value.name]
        print(f"  {value.name:<20}{errors[0]:>10.3g}{errors[-1]:>10.3g} {value.unit}")
    print(f"Wrote the bundle to {options.out} and a picture of its errors to {picture}")
