"""What we record reads back exactly, and survives a crash at any point."""

import json
import os
import shutil

import numpy as np
import pytest

from epcc.data.episodes import DataError, Episodes
from epcc.data.formats import open_recording
from epcc.data.frames import Frames
from epcc.data.recorder import Recorder

NAMES = {"arm": ["x", "y"], "hand": ["grip"], "action": ["to_x", "to_y"]}


def episode(seed, steps=30, size=(33, 48)):
    random = np.random.default_rng(seed)
    rows = [
        {"arm": random.random(2), "hand": random.random(1), "top": random.integers(256, size=(*size, 3), dtype="u1")}
        for _ in range(steps)
    ]
    return Episodes.single(rows, random.random((steps, 2)))


def assert_holds(path, episodes):
    read, whole = open_recording(path).episodes(["arm", "hand"], ["top"]), Episodes.join(episodes)
    np.testing.assert_equal(
        (read.ends, read.actions, read.observations), (whole.ends, whole.actions, whole.observations)
    )
    np.testing.assert_array_equal(read.frames["top"].stack[:], whole.frames["top"].stack[:])
    return read


def test_a_set_reads_back_exactly_in_any_order_and_grows_when_opened_again(tmp_path):
    episodes = [episode(0, 70), episode(1, 1), episode(2, 40)]
    recorder = Recorder(tmp_path, 12.5, NAMES, "A lab")
    recorder.add(episodes[0])
    recorder.add(episodes[1])
    again = Recorder(tmp_path, 12.5, NAMES)
    again.add(episodes[2])
    read = assert_holds(tmp_path, episodes)
    assert (again.lengths, read.rate_hz, read.credit) == ([70, 1, 40], 12.5, "A lab")
    frames = Episodes.join(episodes).frames["top"].stack[:]
    for start in (100, 3, 60, 27, 26, 68):
        block = next(read.frames["top"].blocks(start, start + 5, 33, 48))
        np.testing.assert_array_equal(block, frames[start : start + 5])


@pytest.mark.parametrize("earlier", [0, 1])
def test_a_crash_at_any_write_loses_only_that_episode(tmp_path, monkeypatch, earlier):
    episodes, crashes = [episode(seed, 3) for seed in range(3)], []
    recorder = Recorder(tmp_path / "live/set", 10, NAMES)
    for one in episodes[:earlier]:
        recorder.add(one)
    with monkeypatch.context() as patch:  # each copy is what a kill at that moment would leave
        patch.setattr(
            os, "fsync", lambda _: crashes.append(shutil.copytree(tmp_path / "live", tmp_path / f"{len(crashes)}"))
        )
        recorder.add(episodes[earlier])
    assert len(crashes) >= 5
    for path in (crash / "set" for crash in crashes):
        kept = len(open_recording(path).ends) if path.exists() else 0
        assert kept in (earlier, earlier + 1)
        Recorder(path, 10, NAMES).add(episodes[2])
        assert_holds(path, [*episodes[:kept], episodes[2]])
        stats = (path / "meta/episodes_stats.jsonl").read_text().splitlines()
        assert [json.loads(line)["episode_index"] for line in stats] == list(range(kept + 1))
        assert json.loads((path / "meta/info.json").read_text())["total_frames"] == 3 * (kept + 1)


def test_a_torn_line_is_dropped_and_two_recorders_take_turns(tmp_path):
    episodes = [episode(seed, 3) for seed in range(3)]
    first, second = Recorder(tmp_path, 10, NAMES), Recorder(tmp_path, 10, NAMES)
    first.add(episodes[0])
    with (tmp_path / "meta/episodes.jsonl").open("a") as listing:
        listing.write('{"episode_index": 1, "ta')
    assert_holds(tmp_path, episodes[:1])
    second.add(episodes[1])
    first.add(episodes[2])
    assert_holds(tmp_path, episodes)


def test_another_layout_and_other_files_are_refused(tmp_path):
    Recorder(tmp_path / "set", 10, NAMES).add(episode(0, 3))
    with pytest.raises(DataError, match="rate 10, not 20"):
        Recorder(tmp_path / "set", 20, NAMES)
    with pytest.raises(DataError, match="with the values"):
        Recorder(tmp_path / "set", 10, NAMES | {"arm": ["y", "x"]})
    with pytest.raises(DataError, match="with the cameras"):
        Recorder(tmp_path / "set", 10, NAMES).add(episode(1, 3, size=(32, 32)))
    with pytest.raises(DataError, match="not a set that EPCC recorded"):
        Recorder(tmp_path, 10, NAMES)
    spoilt = episode(1, 3)
    spoilt.actions[1, 0] = np.nan
    with pytest.raises(DataError, match="non-finite value in action"):
        Recorder(tmp_path / "set", 10, NAMES).add(spoilt)
    assert_holds(tmp_path / "set", [episode(0, 3)])


def test_joined_frames_stay_unread_and_are_resized_once():
    class Unread:
        shape = (10**6, 33, 48, 3)

    small, large = episode(0, 4).frames["top"], episode(1, 4, size=(66, 96)).frames["top"]
    joined = Frames.join([small, large, Frames(Unread())]).take(np.array([1, 1, 3, 5]))
    expected = [*small.stack[[1, 1, 3]], *next(large.blocks(1, 2, 33, 48))]
    np.testing.assert_array_equal(next(joined.blocks(0, 4, 33, 48)), expected)
