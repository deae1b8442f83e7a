import time
from contextlib import closing

import cv2
import numpy as np
import pytest
from conftest import eventually

from epcc.arm.drivers.opencv import Camera
from epcc.arm.loading import load_sensor
from epcc.models.robot import Driver


def film(path, frames, fps):
    """Red, with the frame's number in green."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), fps, (64, 48))
    for number in range(frames):
        writer.write(np.full((48, 64, 3), (0, min(number, 255), 200), np.uint8))
    writer.release()
    return str(path)


def test_a_file_gives_rgb_at_its_own_rate_and_never_a_queued_frame(tmp_path):
    driver = Driver(driver="opencv", options={"source": film(tmp_path / "red.avi", 1000, 25), "width": 64})
    start = time.monotonic()
    with closing(load_sensor(driver, "top")) as camera:
        first = camera.read()
        assert first.shape == (48, 64, 3) and first.dtype == np.uint8 and first[0, 0, ::2].tolist() == [200, 0]
        eventually(lambda: camera._poller.newest[0, 0, 1] > first[0, 0, 1] + 5)
        number = camera.read()[0, 0, 1]
        assert first[0, 0, 1] + 5 < number <= 25 * (time.monotonic() - start)


def test_the_end_of_a_file_is_an_error(tmp_path):
    with (
        closing(Camera(film(tmp_path / "short.avi", 5, 100))) as camera,
        pytest.raises(OSError, match="no more frames"),
    ):
        for _ in range(6):
            camera.read()


def test_a_missing_source_and_a_wrong_size_are_named(tmp_path):
    with pytest.raises(OSError, match=r"absent\.avi' cannot be opened"):
        Camera(str(tmp_path / "absent.avi"))
    with pytest.raises(ValueError, match="gives 64x48, not 640x48"):
        Camera(film(tmp_path / "small.avi", 5, 25), width=640)
