"""Draft a task file from demonstrations."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="DATASET", help="LeRobot, Diffusion Policy Zarr or robomimic HDF5")
    parser.add_argument("--out", type=Path, default=Path("task.toml"), metavar="FILE", help="(default: task.toml)")


def run(options: Namespace) -> None:
    from epcc.data.formats import open_recording
    from epcc.training.inspection.draft import draft_task
    from epcc.training.inspection.draft_text import task_text

    if options.out.exists():
        raise ValueError(f"{options.out} exists, and a task file is never overwritten. Choose another with --out.")
    draft = draft_task(open_recording(options.path))
    task, text = draft.task, task_text(draft)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    with options.out.open("x", encoding="utf-8") as file:
        file.write(text)
    relative = sum(value.relative for value in task.action)
    print(f"Wrote {options.out}")
    print(f"  rate      {task.rate_hz:g} Hz ({draft.rate_note})")
    print(f"  observed  {', '.join(f'{key} ({len(values)})' for key, values in task.observations.items())}")
    print(f"  cameras   {', '.join(task.cameras) or 'none'}")
    print(f"  actions   {len(task.action) - relative} absolute, {relative} relative")
    print("Units, roles and the kinds of action are guesses. Check them before you train.")
