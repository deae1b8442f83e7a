"""What the stand-ins share: a UR5e whose physics keeps to a clock, and the hooks that play the operator's part."""

import logging
import math
import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

import mujoco
import numpy as np

from epcc.arm.robot import Reading, Simulated, Vector
from epcc.sim.stand_in.ur5e import JOINTS, TOOL
from epcc.sim.tasks import Purpose, start_seed

if TYPE_CHECKING:
    from epcc.arm.arm import Arm

_log = logging.getLogger("epcc.arm")
_REMEMBERED_TICKS = 40  # for sensors that lag


class Cell(Simulated):
    """`starts` names a `Purpose`, and with `seed` picks the scenes. A person takes `reset_s` to set one up."""

    rate_hz = 125.0
    hold_s = 0.0  # success must last this long

    def __init__(self, spec: mujoco.MjSpec, joints: list[float], starts: str, seed: int, reset_s: float) -> None:
        if starts.upper() not in Purpose.__members__:
            raise ValueError(f"starts is {starts!r}; expected one of: {', '.join(Purpose.__members__).lower()}.")
        self.model = spec.compile()
        self.data = mujoco.MjData(self.model)
        self.data.qpos[:6] = self.data.ctrl[:6] = joints
        mujoco.mj_forward(self.model, self.data)
        self._home = self.data.qpos.copy(), self.data.ctrl.copy()
        self.reset_s, self.resets = reset_s, 0
        self.rescued = False  # since the last new scene
        self.realtime = True
        self.now: Callable[[], float] = time.monotonic
        self.lock = threading.Lock()  # the servo loop, the sensors and the hooks have a thread each
        self._purpose, self._seed = Purpose[starts.upper()], seed
        self._began = self.now()
        self._past = deque([(0.0, self.data.qpos.copy())], _REMEMBERED_TICKS)
        self._tip = self.data.site("tip").xpos
        # The tool's parts come after the arm's, and the object's last.
        self._tool_forces = self.data.cfrc_ext[self.model.body("tool").id : -1, 3:]
        self._succeeding_since: float | None = None

    def use_clock(self, now: Callable[[], float]) -> None:
        self.now, self._began, self.realtime = now, now(), False

    def read(self) -> Reading:
        with self.lock:
            self._advance()
            values = dict(zip(JOINTS + TOOL, self.data.qpos[:6].tolist() + self._tip.tolist(), strict=True))
            return Reading(values | self.own_values(), force_n=math.hypot(*self._tool_forces.sum(axis=0)))

    def stop(self) -> None:
        """Its servos keep their last targets."""

    def positions(self, ago_s: float = 0.0) -> Vector:
        """Of every joint and object, at a moment in the recent past."""
        with self.lock:
            self._advance()
            then, later = self.data.time - ago_s, self._past[-1]
            for earlier in reversed(self._past):
                if earlier[0] <= then:
                    break
                later = earlier
        share = (then - earlier[0]) / (later[0] - earlier[0]) if later[0] > earlier[0] else 0.0
        return np.asarray(earlier[1] + share * (later[1] - earlier[1]))

    def new_scene(self) -> None:
        with self.lock:
            self._advance()
            self.data.qvel[6:] = 0
            self.arrange(np.random.default_rng(start_seed(self._purpose, self._seed, self.resets)))
            mujoco.mj_forward(self.model, self.data)
            self.resets += 1
            self._succeeding_since, self.rescued = None, False

    def rescue(self) -> None:
        """Put the arm back at home by hand, and the object where a cycle might start."""
        with self.lock:
            self._advance()
            self.data.qpos[:], self.data.ctrl[:] = self._home
            self.data.qvel[:] = 0
            mujoco.mj_forward(self.model, self.data)
            self.arrange(np.random.default_rng(round(1000 * self.data.time)))
            self.rescued = True

    def has_succeeded(self) -> bool:
        """Call it once a control step."""
        if not self.at_goal(self.positions()):
            self._succeeding_since = None
            return False
        if self._succeeding_since is None:
            self._succeeding_since = self.now()
        return self.now() - self._succeeding_since > self.hold_s - 0.02

    def own_values(self) -> dict[str, float]:
        """Beside the joints and the tool's place."""
        return {}

    @abstractmethod
    def arrange(self, random: np.random.Generator) -> None: ...

    @abstractmethod
    def at_goal(self, positions: Vector) -> bool: ...

    def _advance(self) -> None:
        if (steps := round((self.now() - self._began - self.data.time) / self.model.opt.timestep)) > 0:
            mujoco.mj_step(self.model, self.data, steps)
            mujoco.mj_rnePostConstraint(self.model, self.data)
            self._past.append((self.data.time, self.data.qpos.copy()))


def reset(arm: "Arm") -> None:
    """The task files' `reset` hook."""
    assert isinstance(arm.robot, Cell)
    arm.wait(arm.robot.reset_s)
    arm.robot.new_scene()
    arm.wait(0.3)  # for the scene to settle, and the sensors to show it


def done(arm: "Arm") -> bool | None:
    """The task files' `done` hook. It ends cycles; the planner never hears of it."""
    assert isinstance(arm.robot, Cell)
    return False if arm.robot.rescued else arm.robot.has_succeeded() or None


def operator(arm: "Arm", request: str) -> None:
    """The task files' `operator` hook. A cycle that needed it has failed."""
    assert isinstance(arm.robot, Cell)
    _log.warning("The operator is called: %s", request)
    arm.wait(arm.robot.reset_s)
    arm.robot.rescue()
    arm.wait(0.3)
