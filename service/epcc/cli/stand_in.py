"""Write the task files and demonstrations for a simulated arm, to try `record`, `train` and `run` on."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from epcc.cli.arguments import add_seed, between


def configure(parser: ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="KIND")
    push = kinds.add_parser("push", help="a T on a low-friction table, from a tracker or an oblique camera")
    push.add_argument("--demos", type=Path, required=True, metavar="PATH", help="of Push-T, to scale to the table")
    place = kinds.add_parser("place", help="pick-and-place, from joints and a gripper at 30 Hz")
    place.add_argument("--episodes", type=between(int, 1), default=200, metavar="N", help="default: 200")
    add_seed(place, "picks the starts")
    for kind in (push, place):
        kind.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")


def run(options: Namespace) -> None:
    from epcc.bench.arm.setup import set_up_placing, set_up_pushing

    if options.kind == "push":
        set_up_pushing(options.out, options.demos)
    else:
        set_up_placing(options.out, options.episodes, options.seed)
    print(f"Wrote to {options.out}: {', '.join(sorted(path.name for path in options.out.iterdir()))}")
