"""The dashboard and the alerts, against a real Prometheus that scrapes a real server."""

import itertools
import json
import math
import re
import socket
import subprocess
import time
from contextlib import closing, suppress
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest
import yaml
from conftest import ROOT
from programs import require_program
from prometheus_client.metrics import MetricWrapperBase

from epcc.bench.launch import running_server
from epcc.bench.network import SimulatedNetwork
from epcc.bench.trials import Faults, Rig
from epcc.client import PlannerError, Session, connect
from epcc.client.link import GrpcLink
from epcc.service import metrics
from epcc.sim.tasks import TASKS, Purpose, start_seed

ALERTS = ROOT / "deploy/chart/files/alerts.yml"
RULES = {rule["alert"]: rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]}
PANELS = json.loads((ROOT / "deploy/chart/files/dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", ())]
INSTALL = "apt-get install prometheus"
ROBOT, GROUP, UNKNOWN_TASK = "robot-seven", "night-shift", "task-nobody-serves"


def get(port, path):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        text = response.read().decode()
    assert response.status == 200, text
    return text


def polling():
    """Loop over this until something holds, and fail in the loop's `else`."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        yield
        time.sleep(0.3)


class Prometheus:
    def __init__(self, port):
        self.port = port

    def api(self, path, **parameters):
        return json.loads(get(self.port, f"/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def values(self, query):
        """Without NaN, which is what a share or a quantile of nothing gives."""
        numbers = (float(series["value"][1]) for series in self.api("query", query=query)["result"])
        return [number for number in numbers if math.isfinite(number)]

    def rules(self):
        return {rule["name"]: rule for group in self.api("rules")["groups"] for rule in group["rules"]}

    def wait_for_evaluation(self, alert):
        """Two, because the first may have begun before this call."""
        seen = set()
        for _ in polling():
            seen.add(self.rules()[alert]["lastEvaluation"])
            if len(seen) > 2:
                return
        pytest.fail(f"{alert} is not being evaluated.")


@pytest.fixture(scope="module")
def monitored():
    with running_server("--metrics-port", "0", "--workers", "1") as running:
        yield running


@pytest.fixture(scope="module")
def prometheus(monitored, tmp_path_factory):
    program, folder = require_program("prometheus", INSTALL), tmp_path_factory.mktemp("prometheus")
    (folder / "alerts.yml").write_text(re.sub(r"for: \w+", "for: 1s", ALERTS.read_text()))
    job = {"job_name": "epcc", "static_configs": [{"targets": [f"127.0.0.1:{monitored.metrics_port}"]}]}
    intervals = {"scrape_interval": "1s", "evaluation_interval": "500ms"}
    (folder / "prometheus.yml").write_text(
        yaml.safe_dump({"global": intervals, "rule_files": ["alerts.yml"], "scrape_configs": [job]})
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        running = Prometheus(free.getsockname()[1])
    command = [program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"]
    with subprocess.Popen([*command, f"--web.listen-address=127.0.0.1:{running.port}"], cwd=folder) as process:
        try:
            for _ in polling():
                assert process.poll() is None
                with suppress(OSError, AssertionError):  # it listens before it is ready
                    if running.values('up{job="epcc"} == 1'):
                        break
            else:
                pytest.fail("Prometheus has not scraped the server.")
            yield running
        finally:
            process.kill()


def work_a_cycle(address):
    """A refusal, and a real-time robot on the slippery table, which leaves the `pusht` series to the drift test."""
    with pytest.raises(PlannerError):
        connect(address, UNKNOWN_TASK, robot=ROBOT)
    task, network = TASKS["slippery-pusht"], SimulatedNetwork(GrpcLink([address]), delay_s=0.05)
    with task.make() as table, Session(network, task.name, robot=ROBOT, group=GROUP) as robot:
        observation, _ = table.reset(seed=0)
        for _ in range(40):
            observation, *_ = table.step(robot.act(observation))
            network.tick(1 / task.rate_hz)
        robot.finish(succeeded=True)


def promtool(*arguments, text=None):
    command = [require_program("promtool", INSTALL), *arguments]
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_dashboard_query_has_data(monitored, prometheus):
    empty = [query.replace("$__rate_interval", "5m").replace("$task", ".*") for query in QUERIES]
    for _ in polling():
        work_a_cycle(monitored.address)
        if not (empty := [query for query in empty if not prometheus.values(query)]):
            break
    assert not empty
    # The rules' own unit tests make their series up, so they would not notice a misspelt name.
    used = set(re.findall(r"epcc_\w+", " ".join(rule["expr"] for rule in RULES.values())))
    assert used <= set(prometheus.api("label/__name__/values"))


def test_every_alert_runs(prometheus):
    prometheus.wait_for_evaluation(list(RULES)[-1])
    assert {name: rule["health"] for name, rule in prometheus.rules().items()} == dict.fromkeys(RULES, "ok")


def test_the_drift_alert_tells_the_slippery_table_from_the_plain_one(monitored, prometheus):
    starts = (start_seed(Purpose.REPORT, 0, episode) for episode in itertools.count())

    def push_until(query, table, faults=None):
        # On the wrong table the planner soon holds, and the rest of the episode would show nothing.
        with Rig(replace(TASKS[table], limit_s=11), GrpcLink([monitored.address]), faults, model="pusht") as rig:
            for _ in polling():
                for start in itertools.islice(starts, 3):
                    rig.run(start)
                if prometheus.values(query):
                    return
        pytest.fail(f"This never held: {query}")

    # Enough steps for the alert to judge by, first without noise and then with it.
    judged = 'increase(epcc_prediction_error_ratio_count{task="pusht"}[10m])'
    push_until(f"{judged} > 250", "pusht")
    push_until(f"{judged} > 500", "pusht", Faults(noise=1))
    prometheus.wait_for_evaluation("EpccSceneChanged")
    assert not prometheus.values('count_over_time(ALERTS{alertname="EpccSceneChanged"}[1h])')
    push_until('ALERTS{alertname="EpccSceneChanged", alertstate="firing", task="pusht"}', "slippery-pusht")


def test_what_robots_call_things_never_becomes_a_label(monitored):
    work_a_cycle(monitored.address)
    with connect(monitored.address, "slippery-pusht", robot=ROBOT, group=GROUP):
        for _ in polling():
            if 'epcc_streams{task="slippery-pusht"} 1.0' in (page := get(monitored.metrics_port, "/metrics")):
                break
        else:
            pytest.fail("The stream was never counted.")
    assert 'epcc_refusals_total{reason="not_found"}' in page
    assert not [name for name in (ROBOT, GROUP, UNKNOWN_TASK) if name in page]


def test_promtool_accepts_the_metrics(monitored):
    work_a_cycle(monitored.address)
    promtool("check", "metrics", text=get(monitored.metrics_port, "/metrics"))


def test_promtool_accepts_the_rules_and_their_unit_tests():
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", ROOT / "tests/alerts_test.yml")


def test_no_metric_or_alert_is_left_out():
    runbook = (ROOT / "docs/runbook.md").read_text()
    names = {one.describe()[0].name for one in vars(metrics).values() if isinstance(one, MetricWrapperBase)}
    for text in (" ".join(QUERIES), runbook):
        assert set(re.findall(r"(epcc_\w+?)(?:_total|_bucket|_sum|_count)?\b", text)) == names
    assert set(re.findall(r"^### (\w+)$", runbook, re.MULTILINE)) == RULES.keys()
    cases = yaml.safe_load((ROOT / "tests/alerts_test.yml").read_text())["tests"]
    fired = {check["alertname"] for case in cases for check in case["alert_rule_test"] if "exp_alerts" in check}
    assert fired == RULES.keys()
