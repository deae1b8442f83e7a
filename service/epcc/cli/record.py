"""Record play on your arm, inside the task file's limits. Not safety-rated."""

import json
import logging
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path

from epcc.cli.arguments import add_json, add_seed, between
from epcc.cli.on_arm import add_arm, connect_arm, read_task, say


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_arm(parser, "a planner that keeps leading the arm back to the objects (default: play blind)")
    add("--demos", type=Path, required=True, metavar="PATH", help="play follows their paths")
    add("--out", type=Path, required=True, metavar="PATH", help="a LeRobot set; an earlier one is added to")
    add("--minutes", type=between(float, 0.01), default=30.0, metavar="M", help="resets included (default: 30)")
    add("--pace", type=between(float, 0.1, 10), default=3.0, metavar="P", help="to ramp up to (default: 3)")
    add_seed(parser, "of the play")
    add_json(parser)


def run(options: Namespace) -> None:
    from epcc.arm.arm import Arm
    from epcc.arm.log import EpisodeLog
    from epcc.arm.player import GUIDE_PACE, Player
    from epcc.arm.recording import record

    task, tell = read_task(options), partial(say, options=options)
    demonstrations = task.read(options.demos, cameras=False)
    with ExitStack() as stack:
        log = stack.enter_context(EpisodeLog(options.out, task))
        recorder = log.recorder
        arm = stack.enter_context(Arm(task, options.task.parent, options.simulated_time))
        logging.getLogger("epcc.client").setLevel(logging.ERROR)  # a guide is expected to predict badly
        stack.callback(logging.getLogger("epcc.client").setLevel, logging.NOTSET)
        calm = GUIDE_PACE * arm.settings.pace
        planner = stack.enter_context(connect_arm(arm, options, calm)) if options.server else None
        if planner and planner.pace_cap == 0:  # it would only ever hold, and leave the play blind
            raise ValueError("Training found this model unfit to move an arm, so it cannot guide play.")
        # A later session must not repeat an earlier one's moves.
        player = Player(arm, demonstrations, options.pace, (options.seed, len(recorder.lengths)), planner, tell)
        tell(f"Playing for {options.minutes:g} min, from {player.pace:g}× up to {options.pace:g}× their pace.")
        progress = None
        try:
            for progress in record(arm, player, log, demonstrations, options.minutes):
                tell(progress.summary())
            if not (planner or (progress and progress.enough)):
                tell("Blind play seldom meets an object. Go on with a guide (--server): see docs/own-robot.md.")
        finally:  # a session that is cut short still counts
            log.write()  # waits for an episode that Ctrl-C came in the middle of writing
            totals = {"episodes": len(recorder.lengths), "steps": sum(recorder.lengths)}
            totals |= {"resets": player.resets, "holds": player.holds}
            tell("{out} has {episodes} episodes, {steps} steps. Resets: {resets}.".format(out=options.out, **totals))
            if options.json:
                print(json.dumps((asdict(progress) | {"enough": progress.enough} if progress else {}) | totals))
