"""What `epcc inspect` says, as facts for JSON and as lines for people."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from epcc.data.episodes import DataError, Episodes
from epcc.data.recording import Recording
from epcc.data.resample import typical_period
from epcc.models.coverage import BEST_PACE, ENOUGH, compare, speeds
from epcc.models.fit import check_fit
from epcc.models.task import TaskSpec

Facts = dict[str, Any]

_FEW_MOVING = 0.1  # share of the play
_PACE_SLACK = 0.05


def contents(recording: Recording) -> Facts:
    lengths = np.diff(recording.ends, prepend=0)
    problems, constant, measured_hz = [], [], None
    for key, shape in recording.shapes.items():
        try:
            if key in recording.cameras:
                recording.frames(key)
            elif len(shape) <= 2 and key.startswith(("obs", "action", "state")):
                still = np.flatnonzero(np.ptp(recording.column(key), axis=0) == 0)
                constant += [f"{key}[{recording.names[key][at] if key in recording.names else at}]" for at in still]
        except DataError as error:
            problems.append(str(error))
    try:
        if (times := recording.times()) is not None:
            measured_hz = round(1 / typical_period(times, recording.ends), 2)
    except DataError as error:
        problems.append(str(error))
    rate_hz = measured_hz or recording.rate_hz
    return {
        "format": recording.format,
        "episodes": len(lengths),
        "steps": int(lengths.sum()),
        "shortest_episode": int(lengths.min()),
        "longest_episode": int(lengths.max()),
        "rate_hz": recording.rate_hz,
        "measured_rate_hz": measured_hz,
        "duration_s": round(float(lengths.sum() / rate_hz), 1) if rate_hz else None,
        "credit": recording.credit or None,
        "arrays": recording.shapes,
        "names": recording.names,
        "constant": constant,
        "problems": problems,
    }


def pace(task: TaskSpec, episodes: Episodes) -> Facts:
    by_unit = {unit: speed for unit, speed in speeds(task, episodes).items() if len(speed)}
    return {
        "task_rate_hz": task.rate_hz,
        "median_episode_s": float(np.median(episodes.lengths) / task.rate_hz),
        "speed": {
            f"{unit}/s": {"mean": float(speed.mean()), "p95": float(np.quantile(speed, 0.95))}
            for unit, speed in by_unit.items()
        },
    }


def comparison(task: TaskSpec, demonstrations: Episodes, play: Episodes) -> Facts:
    found, advice = compare(task, demonstrations, play), []
    fast_enough = found.pace >= BEST_PACE[0] - _PACE_SLACK
    best = f"The paper found {BEST_PACE[0]} to {BEST_PACE[1]} times the demonstrations' pace best."
    if not fast_enough:
        advice.append(f"The play is too slow, and plans keep within the speeds that it shows. {best}")
    elif found.pace > BEST_PACE[1] + _PACE_SLACK:
        advice.append(f"The play is faster than it needs to be. {best}")
    if found.robot < ENOUGH:
        advice.append("Record more play that takes the robot where the demonstrations do.")
    if found.objects is not None and found.objects < ENOUGH:
        advice.append("Record more play that moves the objects through the places where the demonstrations have them.")
    if outside := [name for name, share in found.in_range.items() if share < ENOUGH]:
        advice.append(f"The demonstrations leave the range of the play in: {', '.join(outside)}.")
    moving_share = None if found.moving_steps is None else found.moving_steps / len(play.actions)
    if moving_share is not None and moving_share < _FEW_MOVING:
        advice.append("Little of the play moves an object, and only that part teaches how objects move.")
    verdicts = {"fast_enough": fast_enough, "covers": found.covered >= ENOUGH, "advice": advice + misfits(task, play)}
    return asdict(found) | {"moving_share": moving_share} | verdicts


def misfits(task: TaskSpec, episodes: Episodes) -> list[str]:
    try:
        check_fit(episodes, task)
    except DataError as error:
        return [f"Training would refuse it: {error}"]
    return []


def recording_lines(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each is a label and its text."""
    for name in ("format", "episodes", "steps", "shortest_episode", "longest_episode", "rate_hz", "credit"):
        yield name, "not recorded" if facts[name] is None else str(facts[name])
    if (measured := facts["measured_rate_hz"]) and measured != facts["rate_hz"]:
        yield "measured_rate_hz", f"{measured:g}"
    if facts["duration_s"]:
        yield "duration", f"{facts['duration_s'] / 60:.1f} min"
    for key, shape in facts["arrays"].items():
        yield key, f"{shape} {', '.join(facts['names'].get(key, ()))}".rstrip()
    if facts["constant"]:
        yield "constant", ", ".join(facts["constant"])
    if "speed" in facts:
        yield "median episode", f"{facts['median_episode_s']:.1f} s at {facts['task_rate_hz']:g} Hz"
        for unit, speed in facts["speed"].items():
            yield "robot's speed", f"{speed['mean']:.3g} {unit} on average, {speed['p95']:.3g} at the 95th percentile"
    yield from (("problem", problem) for problem in facts["problems"])


def comparison_lines(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield "pace", f"{facts['pace']:.2f}× the demonstrations': {'fast enough' if facts['fast_enough'] else 'too slow'}"
    yield "covered", f"{facts['covered']:.0%} of their steps: {'enough' if facts['covers'] else 'not enough'}"
    yield "robot", f"{facts['robot']:.0%}"
    if facts["objects"] is None:
        yield "objects", "unknown: no vector shows one moving"
    else:
        yield "objects", f"{facts['objects']:.0%}"
        yield "an object moves in", f"{facts['moving_steps']} steps, {facts['moving_share']:.0%} of the play"
    yield from (("advice", line) for line in facts["advice"])
