"""The commands, as users type them."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile

import pytest
from conftest import ROOT, require
from PIL import Image

from epcc.cli.main import main
from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.training.task_file import read_task_file

EPCC = [sys.executable, "-m", "epcc.cli"]


@pytest.fixture
def epcc(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def epcc(line, status=0):
        assert main(line.split()) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in line else out

    return epcc


def test_collect_inspect_train_and_eval_need_no_human_data(epcc, tmp_path):
    epcc("collect pusht --out play.zarr --steps 3000")
    epcc("collect pusht --out demos.zarr --demos 4")
    play, demonstrations = epcc("inspect play.zarr --json"), epcc("inspect demos.zarr --json")
    assert (play["steps"], play["rate_hz"], play["arrays"]["state"]) == (3000, 10, [3000, 5])
    assert demonstrations["episodes"] == 4
    assert "imitation policy" in demonstrations["credit"]

    assert "block_angle" in epcc("train pusht --demos demos.zarr --play play.zarr --out models/mine --effort 0.005")
    assert load_bundle(tmp_path / "models/mine").manifest.data["demonstrations"].episodes == 4
    assert epcc("eval pusht --bundle models/mine --cost paper --episodes 1 --json")["episodes"] == 1
    epcc("train pusht --method dp --demos demos.zarr --out dp --effort 0.002")
    assert epcc("eval pusht --method dp --bundle dp --episodes 1 --json")["method"] == "dp"


def test_inspect_reads_the_human_recording(epcc, human_recording):
    facts = epcc(f"inspect {human_recording} --json")
    assert (facts["episodes"], facts["steps"], facts["rate_hz"]) == (206, 25650, None)


def test_eval_is_repeatable_and_the_seed_picks_the_starts(epcc, server):
    first, again, other = (
        epcc(f"eval pusht --server {server.address} --episodes 5 --delay-ms 100 --jitter-ms 80 --seed {seed} --json")
        for seed in (7, 7, 8)
    )
    assert first["throughput"] == again["throughput"] != other["throughput"]
    assert first["success_rate"] >= 0.8
    assert first["median_ttc_s"] < 5


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("eval push-t", "the built-in tasks are: pusht, pusht-pixels, slippery-pusht"),
        ("eval pusht --method dp --cost paper", "--cost"),
        ("serve --models nowhere", "no folder nowhere"),
        ("serve --models .", "holds no bundle"),
        (f"serve --models {PRETRAINED / 'pusht'}", "is itself a bundle"),
        ("serve --task door", "holds: any-table, cube, cube-pixels, pusht,"),
        ("serve --host 0.0.0.0 --models nowhere", "add --insecure"),
        ("collect pusht --out .", "never overwritten"),
        ("inspect nowhere", "no recording at nowhere"),
        ("train pusht --demos nowhere --out out", "needs --play"),
        ("train nowhere.toml --demos a --play b --out out", "nowhere.toml"),
        ("train pusht --demos a --play b --out ..", "left alone"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(epcc, line, words):
    message = epcc(line, status=1)
    assert words in message
    assert message.count("\n") == 1


@pytest.mark.parametrize("line", ["eval pusht --episodes 0", "eval pusht --noise nan", "serve --port 70000"])
def test_a_number_out_of_range_is_refused(capsys, line):
    with pytest.raises(SystemExit):
        main(line.split())
    assert "expected" in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_training_leaves_the_earlier_bundle(toy_files, tmp_path, bundle, number):
    out = shutil.copytree(PRETRAINED / "pusht", tmp_path / "model")
    command = [*EPCC, "train", "tow.toml", "--demos", "demos.zarr", "--play", "play.zarr", "--out", out]
    with subprocess.Popen(command, cwd=toy_files, stderr=subprocess.PIPE, text=True) as training:
        assert training.stderr.read(5)  # the progress bar
        training.send_signal(number)
        assert training.communicate(timeout=60)[1].endswith("epcc: interrupted\n")
    assert load_bundle(out).digest == bundle.digest
    assert list(tmp_path.iterdir()) == [out]


def test_the_demo_runs_from_a_built_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        assert "epcc/__init__.py" not in wheel.namelist()
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    table = subprocess.check_output([*EPCC, "demo", "--episodes", "3"], cwd=tmp_path, env=environment, text=True)
    times = {
        row[0]: float(row[2]) for row in map(str.split, table.splitlines()) if row[:1] in (["EPCC"], ["Imitation"])
    }
    assert 2 * times["EPCC"] < times["Imitation"]
    with Image.open(tmp_path / "epcc-demo.gif") as animation:
        assert animation.n_frames > 40


@pytest.fixture
def light_environment():
    return require(ROOT / ".venv-gym-pusht/bin", "Run: make gym-pusht")


def test_the_light_client_drives_the_real_gym_pusht(light_environment, server):
    command = [light_environment / "python", ROOT / "examples/gym_pusht_client.py", "--server", server.address]
    scores = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    assert scores["success_rate"] >= 0.9
    assert scores["median_ttc_s"] < 3


@pytest.mark.parametrize(("line", "extra"), [("demo", "all"), ("serve", "serve"), ("eval pusht", "sim")])
def test_a_command_without_its_extra_names_the_install_line(light_environment, line, extra):
    result = subprocess.run([light_environment / "epcc", *line.split()], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.endswith(f"pip install '.[{extra}]'\n")


def code_block(page, language):
    return (ROOT / "docs" / page).read_text().split(f"```{language}\n")[1].split("```")[0]


def test_the_docs_first_example_runs(light_environment, server):
    code = code_block("client.md", "python").replace("127.0.0.1:50051", server.address)
    printed = subprocess.check_output([light_environment / "python", "-c", code], text=True)
    assert int(re.search(r"covers (\d+)%", printed)[1]) > 70


def test_the_docs_task_file_reads(tmp_path):
    (tmp_path / "task.toml").write_text(code_block("training.md", "toml"))
    assert [value.role for value in read_task_file(tmp_path / "task.toml").observed][-2:] == ["object", "goal"]


@pytest.mark.parametrize("task", ["cube", "cube-pixels", "slippery-pusht-pixels"])
def test_the_demo_animates_other_tasks(epcc, tmp_path, task):
    assert "Imitation" in epcc(f"demo {task} --episodes 1 --out race.gif")
    assert Image.open(tmp_path / "race.gif").n_frames > 20


def test_a_camera_fault_changes_what_the_planner_sees_and_needs_a_camera(epcc, server):
    clean, spoiled = (
        epcc(f"eval pusht-pixels --server {server.address} --episodes 6 --json {flags}")
        for flags in ("", "--camera-fault arm --camera-fault noise --camera-fault shift")
    )
    assert clean["throughput"] != spoiled["throughput"] > 0.8 * clean["throughput"]
    assert "Try pusht-pixels" in epcc("eval pusht --camera-fault noise", status=1)
    assert "Only the Push-T tables" in epcc("eval cube --coasting 1", status=1)
