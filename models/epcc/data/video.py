"""Reading and writing videos with PyAV."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from epcc.data.frames import Pixels

# Lossless RGB: an encoder locates objects to a fraction of a pixel, which subsampled colours would blur.
CODEC, PIXEL_FORMAT = "h264", "gbrp"
_OPTIONS = {"qp": "0", "preset": "ultrafast", "g": "25", "threads": "1"}
_NEAR = 8  # frames that are cheaper to decode than to seek past


@dataclass(frozen=True)
class Clip:
    """An episode's part of a video."""

    file: Path
    start_s: float = 0.0
    stop_s: float = math.inf


def write_video(file: Path, blocks: Iterable[Pixels], height: int, width: int, rate_hz: float) -> None:
    with av.open(file, "w", format="mp4") as container:
        stream: Any = container.add_stream("libx264rgb", Fraction(rate_hz).limit_denominator(1001), _OPTIONS)
        stream.height, stream.width, stream.pix_fmt = height, width, "rgb24"
        for block in blocks:
            for frame in block:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


class VideoReader:
    """Keeps one file open and its place in it, so that reading in order decodes each frame once."""

    def __init__(self) -> None:
        self._file: Path | None = None
        self._container: Any = None
        self._indices: dict[Path, tuple[NDArray[np.int64], NDArray[np.int64]]] = {}  # all stamps, and keyframes'
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._latest: Any = None  # the frame that was decoded last
        self._reformatter = VideoReformatter()

    def read(self, clip: Clip, times: NDArray[Any], rows: slice) -> Pixels:
        """`times` (s) are those of the whole episode, of which `rows` are read."""
        try:
            self._open(clip.file)
            return np.stack([self._decode(int(stamp)) for stamp in self._stamps(clip, times)[rows]])
        except av.FFmpegError as error:
            self._file = None
            raise ValueError(error.strerror) from None

    def _open(self, file: Path) -> None:
        if file == self._file:
            return
        if self._container:
            self._container.close()
        self._container, self._latest = av.open(file), None
        if not self._container.streams.video:
            raise ValueError("it holds no video")
        self._container.streams.video[0].thread_count = 1  # starting threads costs more than a short clip
        if file not in self._indices:
            packets = (packet for packet in self._container.demux(video=0) if not packet.is_discard)
            marks = np.array(sorted((one.pts, one.is_keyframe) for one in packets if one.pts is not None), np.int64)
            if not len(marks):
                raise ValueError("it holds no frames")
            self._indices[file] = marks[:, 0], marks[marks[:, 1] == 1, 0]
        self._file = file

    def _stamps(self, clip: Clip, times: NDArray[Any]) -> NDArray[np.int64]:
        """A frame a row if there are as many, whatever the rows' times; otherwise the frames nearest in time."""
        stamps = self._indices[clip.file][0]
        tick = float(self._container.streams.video[0].time_base)
        period = (stamps[-1] - stamps[0]) / max(1, len(stamps) - 1) or 1.0
        first, last = np.searchsorted(stamps, stamps[0] + np.array([clip.start_s, clip.stop_s]) / tick - period / 2)
        own = stamps[first:last]
        if len(own) == len(times):
            return own
        wanted = stamps[0] + (clip.start_s + times.astype(np.float64)) / tick
        if not len(own) or not wanted.max() < own[-1] + 1.5 * period:
            raise ValueError(f"it has {len(own)} frames for the episode's {len(times)} rows")
        return np.asarray(own[np.searchsorted((own[1:] + own[:-1]) / 2, wanted)])

    def _decode(self, stamp: int) -> Pixels:
        assert self._file
        keyframes = self._indices[self._file][1]
        before = np.searchsorted(keyframes, stamp, side="right")
        keyframe = int(keyframes[before - 1]) if before else stamp
        if self._latest is None or not keyframe - _NEAR * (self._latest.duration or 0) <= self._latest.pts <= stamp:
            self._container.seek(keyframe, stream=self._container.streams.video[0])
            self._frames, self._latest = self._container.decode(video=0), None
        while self._latest is None or self._latest.pts < stamp:
            self._latest = next(self._frames, None)
            if self._latest is None:
                break
        if self._latest is None or self._latest.pts != stamp:
            raise ValueError("some of its frames do not decode")
        return np.asarray(self._reformatter.reformat(self._latest, format="rgb24").to_ndarray(), np.uint8)
