"""One small recording, written in each format as other people's tools write it."""

import io
import json
import signal
import threading
from contextlib import contextmanager
from unittest.mock import patch

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from PIL import Image

from epcc.data.recorder import Recorder
from epcc.data.video import write_video

LENGTHS = [3 + episode % 4 for episode in range(12)]  # enough episodes that 10 sorts before 2 as text
ENDS = np.cumsum(LENGTHS)
EPISODE, ROW = np.repeat(np.arange(12), LENGTHS), np.concatenate([np.arange(length) for length in LENGTHS])
STATE = np.stack([EPISODE, ROW, np.full_like(ROW, 7)], axis=1).astype(np.float32)
ACTIONS = STATE[:, :2] + 1
FRAMES = np.random.default_rng(0).integers(256, size=(ENDS[-1], 32, 48, 3), dtype=np.uint8)
SLICES = list(map(slice, ENDS - LENGTHS, ENDS))
CAMERA = "observation.images.top"


def edit_info(path, change):
    info = json.loads((path / "meta/info.json").read_text())
    change(info)
    (path / "meta/info.json").write_text(json.dumps(info))


def edit_column(file, key, change):
    """`change` takes and returns a list of rows; None drops the column."""
    table = pq.read_table(file)
    rest = table.drop_columns(key)
    pq.write_table(rest.append_column(key, pa.array(change(table[key].to_pylist()))) if change else rest, file)


def made(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def png(frame):
    Image.fromarray(frame).save(file := io.BytesIO(), "png")
    return {"bytes": file.getvalue(), "path": None}


def table(rows, camera):
    """Doubles and integers where the info declares float32."""
    columns = {"observation.state": STATE[rows].tolist(), "action": ACTIONS[rows].astype(int).tolist()}
    if camera == "image":
        columns[CAMERA] = [png(frame) for frame in FRAMES[rows]]
    if camera == "float32":
        columns[CAMERA] = (FRAMES[rows].transpose(0, 3, 1, 2) / 255).tolist()
    return pa.table(columns | {"timestamp": ROW[rows] / 10, "episode_index": EPISODE[rows]})


def write_info(path, camera, **fields):
    features = {
        "observation.state": {"dtype": "float32", "shape": [3], "names": {"motors": ["x", "y", "z"]}},
        "action": {"dtype": "float32", "shape": [2], "names": None},
        CAMERA: {"dtype": camera, "shape": [3, 32, 48], "names": ["channels", "height", "width"]},
    }
    made(path / "meta/info.json").write_text(json.dumps({"fps": 10, "features": features, **fields}))


def lerobot_v2(path, camera="video"):
    data = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    video = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
    write_info(path, camera, codebase_version="v2.1", chunks_size=10, data_path=data, video_path=video)
    for number, rows in enumerate(SLICES):
        place = {"episode_chunk": number // 10, "episode_index": number, "video_key": CAMERA}
        pq.write_table(table(rows, camera), made(path / data.format(**place)))
        if camera == "video":
            write_video(made(path / video.format(**place)), [FRAMES[rows]], 32, 48, 10)
    lines = [json.dumps({"episode_index": number, "length": length}) for number, length in enumerate(LENGTHS)]
    (path / "meta/episodes.jsonl").write_text("\n".join(lines))
    return path


def lerobot_v3(path, camera="video"):
    """Four episodes to a table, and six to a video."""
    data = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    video = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    write_info(path, camera, codebase_version="v3.0", data_path=data, video_path=video)
    for file in range(3):
        pq.write_table(table(file == EPISODE // 4, camera), made(path / data.format(chunk_index=0, file_index=file)))
    for file in range(2):
        name = video.format(video_key=CAMERA, chunk_index=0, file_index=file)
        write_video(made(path / name), [FRAMES[file == EPISODE // 6]], 32, 48, 10)
    numbers = np.arange(12)
    stops = (ENDS - ENDS[5] * (numbers // 6)) / 10
    clips = {"chunk_index": 0 * numbers, "file_index": numbers // 6}
    clips |= {"from_timestamp": stops - np.array(LENGTHS) / 10, "to_timestamp": stops}
    episodes = {"episode_index": numbers, "data/chunk_index": 0 * numbers, "data/file_index": numbers // 4}
    episodes |= {f"videos/{CAMERA}/{key}": column for key, column in clips.items()}
    pq.write_table(pa.table(episodes), made(path / "meta/episodes/chunk-000/file-000.parquet"))
    return path


def replay(path, zarr_format=2, **more):
    root = zarr.create_group(path, zarr_format=zarr_format)
    for key, array in {"obs/state": STATE, "obs/top": FRAMES, "action": ACTIONS, **more}.items():
        root.create_array(f"data/{key}", data=array, config={"write_empty_chunks": True})
    root.create_array("meta/episode_ends", data=ENDS)
    return path


def robomimic(path):
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs["env_args"] = json.dumps({"env_kwargs": {"control_freq": 10}})
        file["mask/train"] = [b"demo_0"]
        for number, rows in enumerate(SLICES):
            demo = file.create_group(f"data/demo_{number}")
            demo["actions"], demo["obs/state"] = ACTIONS[rows].astype(float), STATE[rows]
            demo["obs/top"] = FRAMES[rows].transpose(0, 3, 1, 2) / 255
            demo["obs/arm/height"] = np.append(ROW[rows], 99)  # with the observation after the last action
    return path


@contextmanager
def ctrl_c_in_a_write():
    """It comes as `Recorder.add` begins, which goes on only once the main thread has been interrupted."""
    add, interrupted = Recorder.add, threading.Event()

    def interrupt(*_):
        interrupted.set()
        raise KeyboardInterrupt

    def slowly(recorder, episode):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        interrupted.wait(60)
        add(recorder, episode)

    before = signal.signal(signal.SIGINT, interrupt)
    try:
        with patch.object(Recorder, "add", slowly):
            yield
    finally:
        signal.signal(signal.SIGINT, before)
