"""One model of several tables: training measures each, and the planner tells them apart from the stream."""

from functools import partial

import numpy as np
import pytest
import toy

from epcc.bench.methods import method_link
from epcc.bench.trials import Rig
from epcc.cli.main import main
from epcc.client import Session
from epcc.data.replay import write_replay
from epcc.models.bundle import load_bundle
from epcc.service.local import LocalLink
from epcc.service.registry import load_planners, shelf_routes
from epcc.service.resume import read_table_evidence
from epcc.service.shelf import Shelf
from epcc.sim.tasks import TASKS, Purpose, find_task
from epcc.v1 import planner_pb2 as pb
from epcc.v1.errors import PlannerError

RETENTIONS = (0.1, 0.5, 0.85)


class Slide(toy.Tow):
    """The load is towed only while the valve is open, and otherwise coasts."""

    def __init__(self, seed, retention):
        super().__init__(seed)
        self.retention, self.velocity = retention, np.zeros(2)

    def step(self, action):
        before = self.load
        super().step(action)
        self.velocity = self.retention * self.velocity + 0.1 * (self.drone[:2] - before) * (self.opening >= 0.5)
        self.load = before + self.velocity

    def play(self, last):
        return [*super().play(last)[:3], self.random.uniform(0.2, 0.8)]


def train(folder, toy_files, plays, *flags):
    recordings = [f"--play={folder / f'{play}.zarr'}" for play in plays]
    given = [str(toy_files / "tow.toml"), f"--demos={toy_files / 'demos.zarr'}", f"--out={folder / 'models/tow'}"]
    return main(["train", *given, *recordings, "--tables", *flags])


@pytest.fixture(scope="module")
def folder(tmp_path_factory, toy_files):
    folder = tmp_path_factory.mktemp("tables")
    for number, retention in enumerate((*RETENTIONS, RETENTIONS[0])):
        seeds = range(100 * number, 100 * number + 100)
        play = toy.record(Slide.play, seeds, 50, partial(Slide, retention=retention))
        write_replay([play], folder / f"{number}.zarr")
    assert train(folder, toy_files, [2, 0, 1], "--effort=0.02") == 0
    return folder


@pytest.fixture(scope="module")
def adaptive(folder):
    return load_planners(folder / "models")


def test_the_pretrained_one_is_served_on_request_and_masters_tables_that_it_never_saw():
    shelf = Shelf()
    assert "any-table" not in shelf_routes(shelf, None)
    assert list(shelf_routes(shelf, "any-table")) == ["any-table"]
    link = method_link("any-table", TASKS["slippery-pusht"])
    for coasting_s in (0.25, 0.9):
        with Rig(find_task("slippery-pusht", coasting_s), link) as rig:
            assert rig.evaluate(5, Purpose.TUNE).scores.median_ttc_s < 10  # imitation takes 19 s at 0.75


def test_the_kinds_of_table_span_those_of_the_play(folder):
    tables = load_bundle(folder / "models/tow").manifest.tables
    assert (tables[0].retention, tables[-1].retention) == pytest.approx((0.1, 0.85), abs=0.01)
    coasting = [table.planner.cost.coasting_steps for table in tables]
    assert coasting == sorted(set(coasting))


@pytest.mark.parametrize("retention", [0.15, 0.4, 0.7])
def test_the_planner_finds_a_table_that_it_never_saw(folder, adaptive, retention):
    tables, scene = load_bundle(folder / "models/tow").manifest.tables, Slide(3, retention)
    with Session(LocalLink(adaptive), "tow", realtime=False) as session:
        session.reset(0)
        for _ in range(14):
            scene.step(session.act(scene.observe()))
        believed = tables[np.argmin(session.chunk.resume.table_evidence)]
    assert believed.retention == pytest.approx(retention, abs=0.15)


@pytest.mark.parametrize("evidence", [[0.0], [np.nan] * 8, [-1.0] * 8])
def test_damaged_evidence_is_refused(adaptive, evidence):
    with pytest.raises(PlannerError, match="table_evidence is damaged"):
        read_table_evidence(pb.Resume(table_evidence=evidence), adaptive["tow"].profile)


@pytest.mark.parametrize(("plays", "cause"), [([0], "two or more tables"), ([0, 3], "these are one table")])
def test_one_table_is_not_several(folder, toy_files, capsys, plays, cause):
    assert train(folder, toy_files, plays) != 0
    assert cause in capsys.readouterr().err
