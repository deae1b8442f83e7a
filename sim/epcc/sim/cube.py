"""OGBench's cube-single: a UR5e with a parallel gripper moves a 4 cm cube to a target. Lengths are in metres."""

import math
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium import spaces
from ogbench.manipspace.envs.cube_env import CubeEnv

from epcc.data.episodes import Floats
from epcc.data.frames import Pixels
from epcc.sim.cube_camera import CubeCamera
from epcc.sim.cube_layout import ACTION_RANGE, CUBE, GOAL_DISTANCE, RATE_HZ, ROBOT, TARGET
from epcc.sim.observation import FRAME_SIZE, Observation, frame_space, vector_space

START_DISTANCE = 0.14
_ARM_OPACITY = 0.1  # as in OGBench's visual tasks
_SUBSTEPS = 25  # of 2 ms
_CONTACT_SUBSTEPS = 5  # between looks for contact: a knock is over well within a step
_STROKE = 0.8  # rad that the gripper's driver turns from open to shut


class Cube(gymnasium.Env[Observation, Floats]):
    """The action is OGBench's in real units: a move of the effector (x, y, z, yaw) and of the gripper, +1 to shut it.

    `state` is effector x, y, z and yaw, how far the gripper is shut, cube x, y, z, and target x, y. With `pixels`,
    there is also a camera's view, in which the target is a green disc, and `robot`, the first five of those values.
    An episode never ends by itself: `is_success` in the info says whether the cube is at the target now, and
    `contact` whether the robot touched it during the step.
    """

    def __init__(self, pixels: bool = False) -> None:
        self.metadata, self.render_mode = {"render_modes": ["rgb_array"], "render_fps": RATE_HZ}, "rgb_array"
        self._pixels = pixels
        self._cameras: dict[int, CubeCamera] = {}  # by size
        self._arm = CubeEnv("single", mode="data_collection", visualize_info=False)
        self._arm.reset(seed=0)  # compiles the model
        self._model, self._data = self._arm.model, self._arm.data
        self._pinch = self._data.site("ur5e/robotiq/pinch")
        self._driver = self._data.joint("ur5e/robotiq/right_driver_joint")
        self._cube = self._data.joint("object_joint_0")
        self._cube_body = int(self._model.joint("object_joint_0").bodyid[0])
        self.action_space = spaces.Box(-ACTION_RANGE, ACTION_RANGE, dtype=np.float32)
        seen = {"pixels": frame_space(), "robot": vector_space(ROBOT.stop)} if pixels else {}
        self.observation_space = spaces.Dict({"state": vector_space(TARGET.stop), **seen})  # type: ignore[assignment]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._arm.np_random = self.np_random
        self._arm.reset()
        while math.dist(self._cube.qpos[:3], self._data.mocap_pos[0]) < START_DISTANCE:
            self._arm.set_new_target(return_info=False)
        mujoco.mj_forward(self._model, self._data)
        return self._observe()

    def step(self, action: Floats) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        # Not OGBench's `step`, which spends a fifth of its time on records that go unused.
        self._arm.set_control(np.clip(action / ACTION_RANGE, -1, 1))
        # Carry the arm's weight, as a real UR does. Otherwise a zero action would let it sink by 4 cm a second.
        self._data.ctrl[:6] += self._data.qfrc_bias[:6] / self._model.actuator_gainprm[:6, 0]
        touched = False
        for _ in range(_SUBSTEPS // _CONTACT_SUBSTEPS):
            mujoco.mj_step(self._model, self._data, nstep=_CONTACT_SUBSTEPS)
            touched = touched or self._touches_cube()
        observation, info = self._observe()
        return observation, float(info["is_success"]), False, False, info | {"contact": touched}

    def render(self) -> Any:
        """The camera's view for people: larger, and with a solid arm."""
        return self._capture(4 * FRAME_SIZE, opacity=1.0)

    def close(self) -> None:
        while self._cameras:
            self._cameras.popitem()[1].close()

    def _touches_cube(self) -> bool:
        """The floor is welded to the world, which is body 0. All else that can touch the cube is the robot."""
        pairs = self._model.body_weldid[self._model.geom_bodyid[self._data.contact.geom]].tolist()
        return any(self._cube_body in pair and 0 not in pair for pair in pairs)

    def _capture(self, size: int, opacity: float) -> Pixels:
        if size not in self._cameras:
            self._cameras[size] = CubeCamera(self._model, size, opacity)
        return self._cameras[size].capture(self._data)

    def _observe(self) -> tuple[Observation, dict[str, Any]]:
        turn, target = self._pinch.xmat, self._data.mocap_pos[0]
        robot = [*self._pinch.xpos, math.atan2(turn[3], turn[0]), self._driver.qpos[0] / _STROKE]
        state = np.array([*robot, *self._cube.qpos[:3], *target[:2]], np.float32)
        observation: Observation = {"state": state}
        if self._pixels:
            observation |= {"pixels": self._capture(FRAME_SIZE, _ARM_OPACITY), "robot": state[ROBOT]}
        return observation, {"is_success": math.dist(state[CUBE], target) <= GOAL_DISTANCE}
