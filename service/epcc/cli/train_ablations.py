"""Rebuild what Play+Goal and Expert-Only take from a built-in task's demonstrations."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from epcc.bench.methods import PRETRAINED, plain_bundle_folder
from epcc.cli.arguments import add_seed, between


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="pusht or cube, perhaps with -pixels")
    parser.add_argument("--demos", type=Path, required=True, metavar="PATH", help="those of the task's bundle")
    parser.add_argument(
        "--out", type=Path, default=PRETRAINED, metavar="DIR", help="gets METHOD/TASK (default: the pretrained)"
    )
    parser.add_argument(
        "--effort", type=between(float, 0.001, 100), default=0.3, help="scales the training steps (default: 0.3)"
    )
    add_seed(parser, "of the weights and batches")


def run(options: Namespace) -> None:
    from epcc.bench.methods.expert_only import learn
    from epcc.bench.methods.goal_frames import last_frames
    from epcc.models.bundle import load_bundle
    from epcc.models.folder import check_replaceable, write_folder
    from epcc.sim.tasks import find_task
    from epcc.training.task_file import read_task_file

    task = find_task(options.task)
    if task.imitation != task.name:
        raise ValueError(f"{task.name} has no demonstrations of its own. It uses what is trained for {task.imitation}.")
    goal, expert = (options.out / method / task.name for method in ("play-goal", "expert-only"))
    for folder in (goal, expert):
        check_replaceable(folder)
    bundle = load_bundle(plain_bundle_folder(task))
    task_file = read_task_file(task.task_file).model_copy(update={"name": task.name})
    # Training refuses any demonstrations but the bundle's, so they have its credit.
    demonstrations = replace(task_file.read(options.demos), credit=bundle.manifest.data["demonstrations"].credit)
    write_folder(expert, *learn(task_file, demonstrations, bundle, options.seed, options.effort))
    write_folder(goal, *last_frames(demonstrations, bundle.model))
    print(f"Wrote {expert} and {goal}")
