"""Whether play has stopped moving anything. It asks only whether the scene changes, never where things are."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from epcc.arm.arm import Arm
from epcc.arm.holds import Held
from epcc.arm.wiring import Observation
from epcc.data.episodes import Episodes

_STILL = 0.2  # of the objects' spread over the demonstrations
_GRASPING_EPISODES = 3  # a blind hand takes a while to find anything
_CONTRAST = 25  # of 255: less than this is noise
_FEWEST_PIXELS = 5
_NUDGE = 0.4  # of the pixels that change when things have really moved


class Stillness:
    def __init__(self, arm: Arm, demonstrations: Episodes, guided: bool) -> None:
        self._arm = arm
        self._objects = {
            key: picks
            for key, values in arm.task.observations.items()
            if any(picks := [value.role == "object" and not value.angle for value in values])
        }
        self._spreads = {
            key: np.linalg.norm(demonstrations.observations[key][:, picks].std(axis=0))
            for key, picks in self._objects.items()
        }
        self._view: Observation | None = None  # from home
        self._most_changed = self._still_episodes = 0
        self._patience = _GRASPING_EPISODES if arm.task.grips and not guided else 1

    def lasted(self, episode: Sequence[Observation]) -> bool:
        """Call it after each episode."""
        self._still_episodes = self._still_episodes + 1 if self._is_still(episode) else 0
        return self._still_episodes >= self._patience

    def forget(self) -> None:
        """Call at home, after a reset."""
        self._view, self._still_episodes = None, 0
        with suppress(Held):  # which lasts, so play will meet it
            self._view = self._arm.observe()

    def _is_still(self, episode: Sequence[Observation]) -> bool:
        """For tracked objects, through the episode's second half. For cameras, from one visit home to the next."""
        if self._objects:
            late = episode[len(episode) // 2 :]
            return all(
                np.linalg.norm(np.ptp([seen[key][picks] for seen in late], axis=0)) <= _STILL * self._spreads[key]
                for key, picks in self._objects.items()
            )
        if not self._arm.task.cameras:
            return False
        self._arm.home(keep_grips=True)  # where the arm hides the same things each time
        before, self._view = self._view, self._arm.observe()
        if before is None:
            return False
        changed = sum(
            int((np.abs(self._view[key].astype(int) - before[key]).max(axis=2) > _CONTRAST).sum())
            for key in self._arm.task.cameras
        )
        self._most_changed = max(self._most_changed, changed)
        return changed < max(_FEWEST_PIXELS, _NUDGE * self._most_changed)
