"""Say what a recording holds."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from epcc.cli.arguments import add_json


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="PATH", help="a Zarr folder in Diffusion Policy's layout")
    add_json(parser)


def run(options: Namespace) -> None:
    from epcc.data.replay import Replay

    replay = Replay(options.path)
    episodes = replay.episodes([])
    facts = {
        "episodes": len(episodes.ends),
        "steps": len(episodes.actions),
        "shortest_episode": int(episodes.lengths.min()),
        "longest_episode": int(episodes.lengths.max()),
        "rate_hz": episodes.rate_hz,
        "credit": episodes.credit or None,
    }
    if options.json:
        print(json.dumps(facts | {"arrays": replay.shapes}))
        return
    for name, value in (facts | {f"data/{key}": shape for key, shape in replay.shapes.items()}).items():
        print(f"{name:<18}{'not recorded' if value is None else value}")
