"""Run a task on your arm, inside the task file's limits, and time its cycles. Not safety-rated."""

import json
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from epcc.cli.arguments import add_json, between
from epcc.cli.on_arm import add_arm, connect_arm, read_task, say

if TYPE_CHECKING:
    from epcc.arm.cycles import Cycle
    from epcc.arm.rehearsal import Rehearsal
    from epcc.arm.view import View
    from epcc.models.task import TaskSpec


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_arm(parser, "repeat it for each replica", needs_server=True)
    add("--cycles", type=between(int, 1), default=1, metavar="N", help="(default: 1)")
    add("--pace", type=between(float, 0.01), metavar="P", help="times the demonstrations' (default: robot.pace, or 1)")
    add("--dry-run", action="store_true", help="read the sensors and print a plan for each cycle; move nothing")
    add("--view", type=Path, nargs="?", const=True, metavar="FILE.rrd", help="show the plans in Rerun, or save them")
    add("--record", type=Path, metavar="PATH", help="add the cycles to this LeRobot set, as play")
    add_json(parser)


def run(options: Namespace) -> None:
    from epcc.arm.arm import Arm
    from epcc.arm.cycles import default_timeout_s, demonstration_s, run_cycles
    from epcc.arm.log import EpisodeLog
    from epcc.arm.rehearsal import rehearse

    if options.dry_run and options.record:
        raise ValueError("A dry run moves nothing, so there is nothing to --record.")
    task = read_task(options)
    with ExitStack() as stack:
        log = stack.enter_context(EpisodeLog(options.record, task)) if options.record else None
        show = stack.enter_context(_view(task, options.view)).show if options.view else None
        arm = stack.enter_context(Arm(task, options.task.parent, options.simulated_time, options.dry_run))
        pace = options.pace or arm.settings.pace
        session = stack.enter_context(connect_arm(arm, options, pace, bool(show)))
        report = {"pace": pace, "pace_cap": session.pace_cap, "fitness": session.fitness}
        if session.pace_cap is None and session.fitness:  # with a cap, the session has said it
            say(_plain(session.fitness), options)
        if options.dry_run:
            say(f"It would home to: {_listed(arm.settings.home) or 'where it is'}", options)
            _report_plans(rehearse(arm, session, options.cycles, show), report, options)
            return
        if session.pace_cap == 0:
            raise ValueError("Training found this model unfit to move an arm. --dry-run still checks the rest.")
        pace = min(pace, session.pace_cap or pace)
        timeout_s = arm.settings.timeout_s or default_timeout_s(session, pace)
        say(f"Running at up to {pace:g}× the demonstrations' pace, with a timeout of {timeout_s:.3g} s.", options)
        cycles = run_cycles(arm, session, options.cycles, timeout_s, log, show)
        _report_cycles(cycles, demonstration_s(session), report, options)


def _view(task: "TaskSpec", target: Path | bool) -> "View":
    try:
        from epcc.arm.view import View
    except ModuleNotFoundError as error:
        raise ValueError(f"--view needs {error.name}. In the project's folder, run: pip install '.[view]'") from None
    return View(task, target if isinstance(target, Path) else None)


def _report_cycles(
    coming: Iterable["Cycle"], demonstration_s: float | None, report: dict[str, Any], options: Namespace
) -> None:
    cycles = []
    try:
        for cycle in coming:
            cycles.append(cycle)
            say(
                f"Cycle {len(cycles)}: {cycle.outcome} after {cycle.seconds:.2f} s, {cycle.held_steps} held steps",
                options,
            )
    finally:  # a run that is cut short still counts
        finished = [cycle.seconds for cycle in cycles if cycle.outcome in ("success", "end")]
        median_s = median(finished) if finished else None
        speedup = demonstration_s / median_s if demonstration_s and median_s else None
        summary = ", ".join(f"{outcome}: {n}" for outcome, n in Counter(cycle.outcome for cycle in cycles).items())
        if median_s is not None:
            summary += f". Finished cycles took a median of {median_s:.2f} s"
        if speedup:
            summary += f", {speedup:.2f}× as fast as the demonstrations' {demonstration_s:.2f} s"
        say(f"{summary or 'No cycle ended'}.", options)
        if options.json:
            totals = {"median_s": median_s, "demonstration_s": demonstration_s, "speedup": speedup}
            print(json.dumps({"cycles": list(map(asdict, cycles))} | totals | report))


def _report_plans(coming: Iterable["Rehearsal"], report: dict[str, Any], options: Namespace) -> None:
    plans = []
    for plan in coming:
        plans.append(asdict(plan))
        say(f"It sees: {_listed(plan.observed)}", options)
        verb = f"hold still ({_plain(plan.hold_reason)})" if plan.hold_reason else "do this, step by step"
        say(f"After {1e3 * plan.round_trip_s:.0f} ms it would {verb}:", options)
        width = max(map(len, plan.actions))
        for name, (now, *steps) in plan.actions.items():
            say(f"  {name:{width}} {now:9.4g} → {' '.join(f'{step:9.4g}' for step in steps)}", options)
    if options.json:
        print(json.dumps({"plans": plans} | report))


def _listed(values: dict[str, float]) -> str:
    return ", ".join(f"{name} = {value:.4g}" for name, value in values.items())


def _plain(text: str) -> str:
    """A server's words must not steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
