"""Refine a bundle's planner settings in a Gymnasium environment. Run it again to resume."""

import json
import logging
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from epcc.cli.arguments import add_json, add_seed, between


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="BUNDLE", help="from `epcc train`")
    parser.add_argument("--env", required=True, help="a built-in task, a Gymnasium ID, or module:factory")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="written only if the settings are better (default: BUNDLE-tuned)"
    )
    parser.add_argument("--trials", type=between(int, 2), default=60, metavar="N", help="in all (default: 60)")
    episodes, seconds = between(int, 1, 100_000), between(float, 0)
    parser.add_argument("--episodes", type=episodes, default=30, metavar="N", help="of a trial (default: 30)")
    parser.add_argument(
        "--check-episodes",
        type=between(int, 10, 100_000),
        default=100,
        metavar="N",
        help="fresh starts on which the best settings must beat the original (default: 100)",
    )
    parser.add_argument("--hold", type=seconds, metavar="SECONDS", help="success must last this long")
    parser.add_argument("--limit", type=between(float, 1e-3), metavar="SECONDS", help="an episode fails after this")
    parser.add_argument(
        "--delay-ms", type=between(float, 0, 2000), default=0.0, help="your robot's round trip, in simulated time"
    )
    parser.add_argument(
        "--rollouts", type=between(int, 16), metavar="N", help="let the search grow to this many rollouts a plan"
    )
    add_seed(parser, "picks the starts and the trials")
    add_json(parser)


def run(options: Namespace) -> None:
    from epcc.bench.environments import find_course
    from epcc.bench.tuning import Tuner
    from epcc.models.bundle import load_bundle
    from epcc.models.folder import check_replaceable, write_folder

    source = options.bundle.resolve()
    bundle, out = load_bundle(source), (options.out or Path(f"{source}-tuned")).resolve()
    if out.is_relative_to(source):
        raise ValueError("--out must be a folder outside the bundle, so that the original is kept.")
    if bundle.manifest.tables:
        raise ValueError(f"{options.bundle} has settings for each of several tables, and one environment is one table.")
    check_replaceable(out)
    course = find_course(options.env, bundle.manifest.task, options.hold, options.limit)
    tuner = Tuner(bundle, course, options.delay_ms / 1e3, options.rollouts, options.seed)
    logging.getLogger("epcc.client").setLevel(logging.ERROR)  # poor trials are slowed and held all the time

    study = tuner.search(Path(f"{out}.trials.jsonl"), options.trials, options.episodes)
    settings = tuner.space.settings(study.best_params)
    before, after = tuner.space.values(bundle.manifest.planner), tuner.space.values(settings)
    changes = {name: (before[name], after[name]) for name in before if before[name] != after[name]}
    result = tuner.compare(settings, options.check_episodes, block=len(study.trials))
    better = bool(changes) and result.better
    if better:
        write_folder(out, bundle.manifest.model_copy(update={"planner": settings}), bundle.model)

    if options.json:
        print(json.dumps(asdict(result) | {"changes": changes, "out": str(out) if better else None}))
        return
    print(f"The best trial on {course.name} " + ("changes:" if changes else "has the bundle's own settings."))
    for name, (old, new) in changes.items():
        print(f"  {name}: {old:g} -> {new:g}")
    print(f"On {options.check_episodes} fresh starts, with 95% intervals:")
    print(f"  original: {result.original.summary()}\n  tuned:    {result.tuned.summary()}")
    print("  gain in throughput: {:+.4f}/s ({:+.4f} to {:+.4f})".format(result.gain, *result.gain_interval))
    if better:
        print(f"Wrote {out}")
    elif result.original.success_rate or result.tuned.success_rate:
        print("That is no clear gain, so nothing was written. Keep the bundle, or go on with more --trials.")
    else:
        print("No episode succeeded, so nothing was written. Check the environment's units, rate and success signal.")
