"""OGBench's camera on the Cube scene, with geometry simple enough to draw in software."""

import copy

import mujoco
import numpy as np

from epcc.data.frames import Pixels

_CAMERA = "front_pixels"
_HIDDEN = 5  # a geom group that is not drawn
_LEFT_OUT = ("world", "base_mount", "coupler")  # the walls, and small parts: each shape costs time
_TARGET_RADIUS = 0.03  # m


class CubeCamera:
    """Draws the collision shapes in place of the meshes, at the given opacity."""

    def __init__(self, model: mujoco.MjModel, size: int, opacity: float) -> None:
        model = copy.copy(model)  # the simulation's own stays as it is
        arm = model.geom_group == 3
        model.geom_type[model.geom_type == mujoco.mjtGeom.mjGEOM_MESH] = mujoco.mjtGeom.mjGEOM_BOX
        model.geom_rgba[arm] = (0.7, 0.7, 0.75, opacity)
        for index in np.flatnonzero(arm):
            if model.body(model.geom_bodyid[index]).name.endswith(_LEFT_OUT):
                model.geom_group[index] = _HIDDEN
            elif "pad" in model.geom(index).name:
                model.geom_rgba[index] = (0.61, 0.28, 0.82, max(0.5, opacity))
        target = model.geom("target_object_0")
        target.type, target.rgba = mujoco.mjtGeom.mjGEOM_CYLINDER, (0.1, 0.7, 0.25, 1)
        target.size = (_TARGET_RADIUS, 0.0005, 0)
        self._target = target.id

        quality = model.vis.quality
        quality.numslices, quality.numstacks, quality.numquads, quality.shadowsize = 12, 2, 1, 0
        quality.offsamples = 0
        model.vis.global_.offwidth = model.vis.global_.offheight = size
        self._renderer = mujoco.Renderer(model, size, size)
        for flag in (
            mujoco.mjtRndFlag.mjRND_SHADOW,
            mujoco.mjtRndFlag.mjRND_REFLECTION,
            mujoco.mjtRndFlag.mjRND_SKYBOX,
        ):
            self._renderer.scene.flags[flag] = False
        self._options = mujoco.MjvOption()
        self._options.geomgroup[:], self._options.sitegroup[:] = (0, 1, 0, 1, 0, 0), 0

    def capture(self, data: mujoco.MjData) -> Pixels:
        data.geom_xpos[self._target, 2] = 0.001  # a mark on the table; the next step overwrites it
        self._renderer.update_scene(data, _CAMERA, self._options)
        frame: Pixels = self._renderer.render()
        return frame

    def close(self) -> None:
        self._renderer.close()
