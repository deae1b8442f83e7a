"""A task that shares nothing with Push-T: a drone tows a load to a goal that differs by episode.

Three relative actions in millimetres, an absolute valve, positions in metres over two keys, an angle in degrees, 20 Hz.
"""

import numpy as np

from epcc.data.episodes import Episodes

TASK_FILE = """
name = "tow"
rate_hz = 20
action = [
    { name = "dx", unit = "mm", low = -40, high = 40, relative = true },
    { name = "dy", unit = "mm", low = -40, high = 40, relative = true },
    { name = "dz", unit = "mm", low = -40, high = 40, relative = true },
    { name = "valve", unit = "share", low = 0, high = 1, initial = 0.5 },
]

[observations]
drone = [
    { name = "x", unit = "m", role = "robot" },
    { name = "y", unit = "m", role = "robot" },
    { name = "z", unit = "m", role = "robot" },
    { name = "opening", unit = "share", role = "robot" },
]
scene = [
    { name = "load_x", unit = "m" },
    { name = "load_y", unit = "m" },
    { name = "dial", unit = "deg", angle = true },
    { name = "goal_x", unit = "m", role = "goal" },
    { name = "goal_y", unit = "m", role = "goal" },
]

[shape]
world = { history = 3, width = 32, depth = 2 }
generator = { width = 64, blocks = 2 }
proposal = { width = 32, depth = 2 }
"""
HEIGHT, OPENING = 0.1, 0.8  # where demonstrations end


class Tow:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.drone = self.random.uniform(-0.2, 0.2, 3)
        self.load = self.drone[:2].copy()
        self.opening = 0.5
        self.goal = self.random.uniform(-0.2, 0.2, 2)

    def observe(self):
        dial = 300 * self.load[0] % 360  # wraps in the middle of the workspace
        return {"drone": np.array([*self.drone, self.opening]), "scene": np.array([*self.load, dial, *self.goal])}

    def step(self, action):
        self.drone = self.drone + np.asarray(action[:3]) / 1000
        self.load = self.load + 0.6 * (self.drone[:2] - self.load)
        self.opening = float(action[3])

    @property
    def done(self):
        return np.linalg.norm([*(self.load - self.goal), self.drone[2] - HEIGHT]) < 0.025

    def expert(self, _):
        heading = 1000 * (np.array([*self.goal, HEIGHT]) - self.drone)
        return [*heading * min(1, 4 / (np.linalg.norm(heading) + 1e-9)), min(OPENING, self.opening + 0.01)]

    def play(self, last):
        motion = 0.7 * np.asarray(last[:3]) + self.random.normal(0, 8, 3) - 15 * self.drone
        return [*motion.clip(-40, 40), np.clip(self.opening + self.random.normal(0, 0.05), 0, 1)]


def record(policy, seeds, steps, kind=Tow):
    episodes = []
    for seed in seeds:
        scene, observations, actions = kind(seed), [], [[0, 0, 0, 0.5]]
        for _ in range(steps):
            observations.append(scene.observe())
            actions.append(policy(scene, actions[-1]))
            scene.step(actions[-1])
        episodes.append(Episodes.single(observations, actions[1:]))
    return Episodes.join(episodes)


def steps_to_finish(seed, act, limit=150, kind=Tow):
    scene = kind(seed)
    for step in range(limit):
        if scene.done:
            return step
        scene.step(act(scene))
    return limit
