"""Cameras, through OpenCV."""

import re
import time
from pathlib import Path

import cv2
import numpy as np

from epcc.arm.drivers.background import Poller
from epcc.arm.robot import Sensor
from epcc.data.frames import Pixels


class Camera(Sensor):
    """Frames are taken as they come, wanted or not: left alone, OpenCV queues them and hands out the oldest."""

    def __init__(
        self,
        source: int | str,
        *,
        width: int | None = None,
        height: int | None = None,
        fps: float | None = None,
        fourcc: str | None = None,
    ) -> None:
        if fourcc is not None and len(fourcc) != 4:
            raise ValueError(f"fourcc needs four letters, such as 'MJPG', not {fourcc!r}")
        self._name = re.sub(r"//.*@", "//", f"Camera {source!r}")  # without a stream's password
        self._capture = cv2.VideoCapture(source)
        try:
            if not self._capture.isOpened():
                raise OSError(f"{self._name} cannot be opened. Is it there, readable, and not in use?")
            settings = {
                cv2.CAP_PROP_FOURCC: fourcc and cv2.VideoWriter.fourcc(*fourcc),  # first: sizes depend on it
                cv2.CAP_PROP_FRAME_WIDTH: width,
                cv2.CAP_PROP_FRAME_HEIGHT: height,
                cv2.CAP_PROP_FPS: fps,
            }
            for setting, value in settings.items():
                if value:
                    self._capture.set(setting, value)
            self._is_file = isinstance(source, str) and Path(source).is_file()
            self._period_s = 1 / self._capture.get(cv2.CAP_PROP_FPS) if self._is_file else 0.0
            self._due = time.monotonic()
            rows, columns = self._take().shape[:2]
            if (width or columns, height or rows) != (columns, rows):  # a camera takes its nearest size in silence
                raise ValueError(f"{self._name} gives {columns}x{rows}, not {width or columns}x{height or rows}")
            self._poller = Poller(self._take)
        except BaseException:
            self._capture.release()
            raise

    def read(self) -> Pixels:
        return np.asarray(cv2.cvtColor(self._poller.wait(), cv2.COLOR_BGR2RGB), np.uint8)

    def close(self) -> None:
        if self._poller.close():
            self._capture.release()

    def _take(self) -> cv2.typing.MatLike:
        time.sleep(max(0.0, self._due - time.monotonic()))
        self._due += self._period_s
        found, frame = self._capture.read()
        if not found:
            raise OSError(f"{self._name} {'has no more frames' if self._is_file else 'gives no frames'}")
        return frame
