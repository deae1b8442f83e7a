"""Has the real LeRobot write a v3.0 set whose values and colours count its episodes and rows.

Run it as `.venv-lerobot/bin/python tests/lerobot_counting.py FOLDER`.
"""

import importlib
import sys
from types import SimpleNamespace

import numpy as np

FRAME = (64, 96, 3)


class Absent:
    def __init__(self, *_, **__):
        raise AssertionError("LeRobot's writer needs torch or accelerate after all.")


def import_lerobot():
    """Without its gigabytes of libraries for training. Writing only names their types, and any other use fails."""
    importlib.import_module("datasets")  # first, so that it sees that there is no torch
    utils = SimpleNamespace(data=SimpleNamespace(Dataset=object))
    stand_ins = {
        "torch": SimpleNamespace(Tensor=Absent, device=Absent, dtype=Absent, utils=utils),
        "torch.utils": utils,
        "torchvision": SimpleNamespace(transforms=None),
        "accelerate": SimpleNamespace(Accelerator=Absent),
    }
    sys.modules.update(stand_ins)
    lerobot = importlib.import_module("lerobot.datasets.lerobot_dataset")
    for name in stand_ins:  # no other library is to find them
        del sys.modules[name]
    return lerobot


def write(folder):
    vectors = {"observation.state": 2, "observation.environment_state": 1, "action": 3}
    features = {key: {"dtype": "float32", "shape": (size,), "names": None} for key, size in vectors.items()}
    cameras = {"observation.images.front": "video", "observation.images.wrist": "image"}
    for key, kind in cameras.items():
        features[key] = {"dtype": kind, "shape": FRAME, "names": ["height", "width", "channels"]}
    dataset = import_lerobot().LeRobotDataset.create("epcc/counting", 10, features, folder, video_backend="pyav")
    # So small that some episodes share a file and others start a new one, as in a large set.
    dataset.meta.update_chunk_settings(data_files_size_in_mb=0.01, video_files_size_in_mb=0.005)
    for episode in range(5):
        for row in range(20 + 7 * episode):
            rows = ([episode, row], [row / 2], [episode + 1, row + 1, episode + row + 1])
            step = {key: np.array(values, np.float32) for key, values in zip(vectors, rows, strict=True)}
            frame = np.full(FRAME, (40 * episode + 30, 4 * row + 20, 128), np.uint8)
            dataset.add_frame(step | dict.fromkeys(cameras, frame) | {"task": "Count."})
        dataset.save_episode()
    dataset.finalize()


if __name__ == "__main__":
    write(sys.argv[1])
