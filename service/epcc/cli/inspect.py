"""Say what a recording holds, and whether play covers demonstrations and is fast enough."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path

from epcc.cli.arguments import add_json


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path", type=Path, nargs="?", metavar="PATH", help="LeRobot, Diffusion Policy Zarr or robomimic HDF5"
    )
    parser.add_argument("--play", type=Path, metavar="PATH", help="compare this play with the demonstrations")
    parser.add_argument("--demos", type=Path, metavar="PATH", help="compare the play with these demonstrations")
    parser.add_argument("--task", type=Path, metavar="FILE", help="a task file (default: what `epcc init` would draft)")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="the picture (default: NAME-inspection.png, and none with --json)"
    )
    add_json(parser)


def run(options: Namespace) -> None:
    from epcc.data.episodes import DataError
    from epcc.data.formats import open_recording
    from epcc.models.task_file import BaseTaskFile
    from epcc.models.toml_file import parse_toml
    from epcc.training.inspection import report
    from epcc.training.inspection.draft import draft_task

    paths = _paths(options)
    recordings = {role: open_recording(path) for role, path in paths.items()}
    facts = {role: report.contents(recording) for role, recording in recordings.items()}
    first = next(iter(paths))
    subject = next(role for role in paths if paths[role] == (options.path or paths[first]))
    task, episodes = None, {}
    try:
        if options.task:
            task = parse_toml(options.task.read_bytes(), BaseTaskFile, options.task)
        else:
            task = draft_task(recordings[first]).task
        episodes = {role: task.resampled(recording, cameras=False) for role, recording in recordings.items()}
    except DataError as error:
        if options.task:
            raise
        if len(paths) > 1:
            raise DataError(
                f"{error} To say how to read both, draft a task file with `epcc init` and give --task."
            ) from None
        facts[first]["problems"] = list(dict.fromkeys([*facts[first]["problems"], str(error)]))
    compared = None
    if task and episodes:
        for role in episodes:
            facts[role] |= report.pace(task, episodes[role])
        facts[first]["problems"] += report.misfits(task, episodes[first])
        compared = report.comparison(task, *episodes.values()) if len(paths) > 1 else None

    if options.json:
        print(json.dumps(facts[subject] | (facts | {"coverage": compared} if compared else {})))
    else:
        for role, path in paths.items():
            _show(f"{role.capitalize()}: {path}", report.recording_lines(facts[role]))
        if compared:
            _show("The play against the demonstrations", report.comparison_lines(compared))
        if episodes and not options.task:
            print("Units, roles and any rate that is not recorded are guesses. --task FILE gives them.")
    if task and episodes and (options.plot or not options.json):
        from epcc.training.inspection.picture import draw_recordings

        picture = options.plot or Path(f"{paths[subject].resolve().stem}-inspection.png")
        title = " and ".join(one.name for one in episodes.values())
        verdict = f": {compared['pace']:.2f}× the pace, {compared['covered']:.0%} covered" if compared else ""
        draw_recordings(task, episodes, title + verdict, picture)
        if not options.json:
            print(f"Wrote a picture to {picture}")


def _paths(options: Namespace) -> dict[str, Path]:
    """By role, demonstrations first. PATH is whichever the flags leave."""
    given = [path for path in (options.path, options.demos, options.play) if path]
    if len(given) not in (1, 2):
        raise ValueError("inspect takes a recording, or two: DEMOS --play PLAY, or PLAY --demos DEMOS.")
    if len(given) == 1:
        return {"recording": given[0]}
    return {"demonstrations": options.demos or options.path, "play": options.play or options.path}


def _show(heading: str, lines: Iterable[tuple[str, str]]) -> None:
    rows = list(lines)
    width = max(len(label) for label, _ in rows)
    print(heading, *(f"  {label:<{width}}  {text}" for label, text in rows), "", sep="\n")
