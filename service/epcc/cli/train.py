"""Train a bundle: a world model from play and a contour generator from demonstrations."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from epcc.cli.arguments import add_seed, between


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="a built-in task's name, or a task file (.toml)")
    parser.add_argument("--demos", type=Path, required=True, metavar="PATH", help="slow demonstrations")
    parser.add_argument(
        "--play", type=Path, metavar="PATH", help="fast play; --method dp needs it only to learn to see"
    )
    parser.add_argument("--encoder", type=Path, metavar="DIR", help="reuse this bundle's visual encoder")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the bundle; replaces an earlier one")
    parser.add_argument("--method", choices=["epcc", "dp"], default="epcc", help="dp is the imitation baseline")
    parser.add_argument("--credit", metavar="TEXT", help="who made the demonstrations, for the manifest")
    parser.add_argument(
        "--effort", type=between(float, 0.001, 100), default=1.0, help="scales the training steps (default: 1)"
    )
    add_seed(parser, "of the weights and batches")


def run(options: Namespace) -> None:
    from epcc.models.folder import check_replaceable, write_folder
    from epcc.models.vision import Eyes
    from epcc.training.picture import draw_errors
    from epcc.training.pipeline import train
    from epcc.training.task_file import read_task_file
    from epcc.training.vision.picture import draw_attention
    from epcc.training.vision.training import load_eyes, train_eyes

    if options.task.endswith(".toml") or Path(options.task).is_file():
        task = read_task_file(Path(options.task))
    else:
        from epcc.sim.tasks import find_task

        task = read_task_file(find_task(options.task).task_file).model_copy(update={"name": options.task})
    learns_to_see = bool(task.cameras) and not options.encoder
    if (options.method == "epcc" or learns_to_see) and not options.play:
        raise ValueError("train needs --play PATH. For a built-in task, `epcc collect TASK --out PATH` records it.")
    check_replaceable(options.out)
    out = options.out.resolve()
    demonstrations = task.read(options.demos)
    recordings = {"demonstration": replace(demonstrations, credit=options.credit or demonstrations.credit)}
    if options.method == "epcc" or learns_to_see:
        recordings["play"] = task.read(options.play)

    def show(eyes: Eyes) -> None:
        picture = out.with_name(f"{out.name}-attention.png")
        draw_attention(task, eyes, recordings, picture)
        print(f"Wrote a picture of what the encoder attends to: {picture}", flush=True)

    eyes = load_eyes(options.encoder, task) if options.encoder else None
    if learns_to_see:
        eyes = train_eyes(task.spec, recordings["play"], options.seed, options.effort, show)
    if options.method == "dp":
        from epcc.bench.imitation import train_imitation

        write_folder(out, *train_imitation(task.spec, recordings["demonstration"], options.seed, options.effort, eyes))
        print(f"Wrote the imitation policy to {options.out}")
        return
    trained = train(task, recordings["demonstration"], recordings["play"], options.seed, options.effort, eyes)
    write_folder(out, trained.manifest, trained.model)
    picture = out.with_name(f"{out.name}-prediction-error.png")
    draw_errors(trained, picture)
    print(f"Median error on held-out play, after 1 and {len(trained.errors)} steps:")
    for value in trained.manifest.task.observed:
        errors = trained.manifest.held_out_error[value.name]
        print(f"  {value.name:<24}{errors[0]:>10.3g}{errors[-1]:>10.3g} {value.unit}")
    print(f"Wrote the bundle to {options.out} and a picture of its errors to {picture}")
