"""Simulated tasks: Gymnasium environments, play policies and drawing."""

import os
import sys

import gymnasium

if sys.platform == "linux":
    os.environ.setdefault("MUJOCO_GL", "egl")  # read when MuJoCo is imported; the other default needs a screen

gymnasium.register("epcc/PushT-v0", "epcc.sim.pusht:PushT")
gymnasium.register("epcc/SlipperyPushT-v0", "epcc.sim.pusht:PushT", kwargs={"coasting_s": 0.75})
gymnasium.register("epcc/Cube-v0", "epcc.sim.cube:Cube")
