"""What the drivers' tests share. The limits in time are for failing, so they are far longer than any test needs."""

import time

import numpy as np


LONG_S = 60.0


def values(robot, names):
    measured = robot.read().values
    return np.array([measured[name] for name in names])


def send_until(robot, targets, test):
    deadline = time.monotonic() + LONG_S
    while not test():
        assert time.monotonic() < deadline, f"it never happened: {robot.read()}"
        robot.send(np.array(targets, float))
        time.sleep(1 / robot.rate_hz)
