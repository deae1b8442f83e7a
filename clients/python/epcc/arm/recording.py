"""A session of play: keeping its episodes, and saying how far they cover the demonstrations."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from epcc.arm.arm import Arm
from epcc.arm.log import EpisodeLog
from epcc.arm.player import Player
from epcc.data.episodes import Episodes
from epcc.models.coverage import ENOUGH, Coverage, compare

_REVIEW_S = 120.0
_REVIEW_SHARE = 0.05  # of the session so far, if that is longer: a review reads all the play again
_FAST_ENOUGH = 1.5  # on average; the calm turns of a guide count too
_MOVING_STEPS = 15_000  # in which an object moves; on the stand-ins, half as many gave an unfit model


@dataclass(frozen=True)
class Progress:
    minutes: float  # of this session, resets included
    episodes: int  # of the whole recording, like the rest
    steps: int
    coverage: Coverage

    @property
    def enough(self) -> bool | None:
        """None if it is enough of the robot's own motion, and nothing tells about any objects."""
        if self.coverage.covered < ENOUGH or self.coverage.pace < _FAST_ENOUGH:
            return False
        return None if self.coverage.moving_steps is None else self.coverage.moving_steps >= _MOVING_STEPS

    def summary(self) -> str:
        words = f"{self.minutes:.0f} min: at {self.coverage.pace:.1f}× their pace, play covers "
        words += f"{self.coverage.covered:.0%} of the demonstrations"
        if self.coverage.moving_steps is None:
            enough = " That is enough of the arm's own motion; only `epcc train` can tell about objects."
            return f"{words}.{enough * (self.enough is None)}"
        words += f", and has moved an object in {self.coverage.moving_steps:,} of the {_MOVING_STEPS:,} steps needed."
        return words + " That is enough to train on." * bool(self.enough)


def record(arm: Arm, player: Player, log: EpisodeLog, demonstrations: Episodes, minutes: float) -> Iterator[Progress]:
    """Plays until the time is up, and reports every few minutes and at the end."""
    task, started = arm.task, arm.now()
    kept = [task.read(log.recorder.path, cameras=False)] if log.recorder.lengths else []
    reviewed = started
    for episode in player.episodes(started + 60 * minutes):
        log.write(episode)
        kept.append(replace(episode, frames={}))
        if arm.now() - reviewed >= max(_REVIEW_S, _REVIEW_SHARE * (reviewed - started)):
            reviewed = arm.now()
            yield _review(arm, demonstrations, kept, started)
    if kept:
        yield _review(arm, demonstrations, kept, started)


def _review(arm: Arm, demonstrations: Episodes, kept: list[Episodes], started: float) -> Progress:
    play = Episodes.join(kept)
    coverage = compare(arm.task, demonstrations, play)
    return Progress((arm.now() - started) / 60, len(play.ends), len(play.actions), coverage)
