"""A robot with the methods, features and habits of lerobot 0.4.4's SO-101, and one wheel like a LeKiwi's."""

import threading
from types import SimpleNamespace

import numpy as np

PART_AT = 30.0  # where the closing jaw meets it; 0 is shut


class Follower:
    is_calibrated = True

    def __init__(self):
        self.config = SimpleNamespace(disable_torque_on_disconnect=True)
        self.goal = {"shoulder_pan.pos": 10.0, "gripper.pos": 80.0, "x.vel": 0.0}
        self.frame, self.frozen = None, False
        self.connected, self.torque, self.failure, self.sent = False, True, None, []
        self.camera_ready, self.kept_waiting, self._bus = threading.Event(), threading.Event(), threading.Lock()
        self.camera_ready.set()

    @property
    def action_features(self):
        return dict.fromkeys(self.goal, float)

    @property
    def observation_features(self):
        return self.action_features | {"wrist": (48, 64, 3)}

    @property
    def is_connected(self):
        return self.connected

    def connect(self, calibrate=True):
        assert not self.connected and not calibrate
        self.connected = True

    def get_observation(self):
        assert self.connected and self._bus.acquire(blocking=False)
        try:
            if not self.camera_ready.is_set():
                self.kept_waiting.set()
                self.camera_ready.wait()
            if self.failure:
                raise ConnectionError(self.failure)
            self.frame = self.frame if self.frozen else np.full((48, 64, 3), 7, np.uint8)
            return self.goal | {"gripper.pos": max(self.goal["gripper.pos"], PART_AT), "wrist": self.frame}
        finally:
            self._bus.release()

    def send_action(self, action):
        assert self.connected and not self._bus.locked() and action.keys() == self.goal.keys()
        self.goal = dict(action)
        self.sent.append(self.goal)
        return action

    def disconnect(self):
        assert self.connected
        self.connected, self.torque = False, not self.config.disable_torque_on_disconnect


made = []


def make():
    made.append(Follower())
    return made[-1]


ready_made = Follower()
