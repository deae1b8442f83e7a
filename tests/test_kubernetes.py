"""The chart and `epcc serve --kubernetes`, against a real API server. They are in one file so that they share it."""

import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from copy import deepcopy
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from chart import CHART, EVERYTHING, NAMESPACE, SECURE
from kube_cluster import Cluster, eventually
from kube_replicas import TASKS, replica_starter

from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.service.routes import Route

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


@pytest.fixture(scope="module")
def account_token(cluster):
    """Of the service account of a release that serves `pusht`."""
    cluster.add_namespace(NAMESPACE)
    values = {"models": {"claim": "models"}, "redis": {"enabled": False}, "tasks": {"pusht": {"bundle": "pusht"}}}
    cluster.install(NAMESPACE, SECURE | values)
    path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/epcc/token"
    return cluster.call("POST", path, {"spec": {}})["status"]["token"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in ("pusht", "slippery-pusht"):
        shutil.copytree(PRETRAINED / name, folder / name)
    return folder


@pytest.fixture(scope="module")
def digests(models):
    return {name: load_bundle(models / name).digest for name in ("pusht", "slippery-pusht")}


@pytest.fixture(scope="module")
def start_replica(cluster, account_token, models):
    return replica_starter(cluster, account_token, models)


@pytest.fixture(scope="module")
def replica(start_replica):
    with start_replica("first") as running:
        yield running


@pytest.fixture
def add_task(cluster, account_token):
    names = []

    def add(name, **spec):
        names.append(name)
        task = {"apiVersion": "epcc.internal/v1alpha1", "kind": "PlanningTask", "metadata": {"name": name}}
        return cluster.request("POST", TASKS, task | {"spec": spec}).status

    yield add
    for name in names:
        cluster.request("DELETE", f"{TASKS}/{name}")


def served(entry):
    return {item["bundle"]: item["digest"] for item in entry["digests"]}


def test_a_task_of_the_chart_is_served_from_the_start_and_reported(replica, digests):
    assert replica.plans("pusht", digests["pusht"])
    entry = replica.report("pusht")
    assert entry["ready"] and "error" not in entry
    assert served(entry) == {"pusht": digests["pusht"]}
    assert not replica.plans("slippery-pusht")


def test_a_task_is_added_replaced_kept_through_a_bad_bundle_and_deleted(cluster, replica, digests, add_task):
    def change(bundle):
        cluster.call("PATCH", f"{TASKS}/table", {"spec": {"bundle": bundle}})
        return replica.report("table")

    add_task("table", bundle="pusht")
    assert replica.report("table")["ready"] and replica.plans("table", digests["pusht"])

    slippery = {"slippery-pusht": digests["slippery-pusht"]}
    assert served(change("slippery-pusht")) == slippery
    assert replica.plans("table", digests["slippery-pusht"])

    entry = change("absent")
    assert not entry["ready"] and "absent" in entry["error"] and served(entry) == slippery
    assert replica.plans("table", digests["slippery-pusht"])

    entry = change("pusht")
    assert entry["ready"] and "error" not in entry

    cluster.call("DELETE", f"{TASKS}/table")
    eventually(lambda: not replica.plans("table"))
    assert replica.plans("pusht")


def test_a_task_that_is_made_again_unseen_forgets_its_earlier_version(cluster, replica, add_task):
    add_task("again", bundle="pusht")
    assert replica.report("again")["ready"]
    replica.process.send_signal(signal.SIGSTOP)
    try:
        cluster.call("DELETE", f"{TASKS}/again")
        add_task("again", bundle="absent")
    finally:
        replica.process.send_signal(signal.SIGCONT)
    eventually(lambda: not replica.report("again")["ready"])
    assert not replica.plans("again")


def test_a_bundle_that_is_repaired_in_place_is_noticed(replica, models, add_task):
    shutil.copytree(models / "pusht", models / "damaged")
    (models / "damaged/weights.safetensors").write_bytes(b"cut short")
    add_task("repaired", bundle="damaged")
    assert "checksum" in replica.report("repaired")["error"] and not replica.plans("repaired")
    shutil.copy(models / "pusht/weights.safetensors", models / "damaged")
    eventually(lambda: replica.report("repaired")["ready"])
    assert replica.plans("repaired")


def test_a_fault_in_loading_is_reported_and_passes_with_its_cause(cluster, replica, add_task):
    add_task("unreadable", bundle="x" * 5000)
    assert not replica.report("unreadable")["ready"] and replica.plans("pusht")
    cluster.call("PATCH", f"{TASKS}/unreadable", {"spec": {"bundle": "pusht"}})
    assert replica.report("unreadable")["ready"]
    eventually(lambda: replica.report("pusht")["ready"])


def test_the_definition_has_the_fields_of_a_route_and_refuses_bad_values(add_task):
    definition = yaml.safe_load((CHART / "crds/planningtask.yaml").read_text())
    spec = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert spec["properties"].keys() == Route.model_fields.keys()
    assert add_task("no-bundle", keep=["pusht"]) == 422
    assert add_task("large-share", bundle="pusht", trial={"bundle": "pusht", "share": 2}) == 422


def test_a_spec_from_a_newer_definition_leaves_the_earlier_version_serving(
    cluster, replica, digests, add_task, request
):
    add_task("newer", bundle="pusht")
    assert replica.report("newer")["ready"]
    path = f"{DEFINITIONS}/planningtasks.epcc.internal"
    installed = cluster.call("GET", path)["spec"]["versions"]
    request.addfinalizer(lambda: cluster.call("PATCH", path, {"spec": {"versions": installed}}))
    versions = deepcopy(installed)
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["shadow"] = {"type": "string"}
    cluster.call("PATCH", path, {"spec": {"versions": versions}})
    eventually(lambda: "shadow" in cluster.call("PATCH", f"{TASKS}/newer", {"spec": {"shadow": "pusht"}})["spec"])
    entry = replica.report("newer")
    assert not entry["ready"] and "shadow" in entry["error"]
    assert replica.plans("newer", digests["pusht"])


def test_replicas_report_side_by_side_and_outlast_the_api_server(
    cluster, account_token, replica, start_replica, add_task, capfd
):
    def replicas():
        return cluster.call("GET", f"{TASKS}/pusht")["status"]["replicas"]

    logged = []

    def log():
        logged.append(capfd.readouterr().err)
        return "".join(logged)

    replica.report("pusht")
    now = datetime.now(UTC)
    others = {"gone": {"reportedAt": (now - timedelta(hours=1)).isoformat()}, "quiet": {"reportedAt": now.isoformat()}}
    cluster.call("PATCH", f"{TASKS}/pusht/status", {"status": {"replicas": others}})
    with start_replica("second") as second:
        assert second.report("pusht")["ready"]
        assert replicas().keys() == {"first", "second", "quiet"}

        cluster.stop()
        try:
            eventually(lambda: "Cannot follow the cluster" in log())
            assert second.plans("pusht")
        finally:
            cluster.start()
        assert add_task("later", bundle="pusht") == 201
        assert replica.report("later")["ready"] and second.report("later")["ready"]
    assert account_token not in log() and "Traceback" not in log()


def test_a_broken_kubeconfig_is_refused_without_being_quoted(tmp_path, monkeypatch):
    (tmp_path / "config").write_text("users: [{token: hunter2")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    command = [sys.executable, "-m", "epcc.cli", "serve", "--port=0", f"--kubernetes={NAMESPACE}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert result.returncode == 1 and "KUBECONFIG" in result.stderr
    assert "hunter2" not in result.stderr and "Traceback" not in result.stderr


def test_the_service_account_can_only_follow_tasks_and_report(cluster, account_token):
    def rights(namespace):
        path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
        rules = cluster.call("POST", path, {"spec": {"namespace": namespace}}, account_token)["status"]["resourceRules"]
        granted = {(resource, verb) for rule in rules for resource in rule["resources"] for verb in rule["verbs"]}
        return {right for right in granted if not right[0].startswith("selfsubject")}  # everyone has those

    assert rights(NAMESPACE) == {
        ("planningtasks", "list"),
        ("planningtasks", "watch"),
        ("planningtasks/status", "patch"),
    }
    assert not rights("default")
    assert cluster.request("PATCH", f"{TASKS}/pusht", {"spec": {"bundle": "other"}}, account_token).status == 403
    assert cluster.request("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets", token=account_token).status == 403


def test_the_api_server_accepts_every_object_and_its_pods_as_restricted(cluster):
    for kind in ("ServiceMonitor", "PrometheusRule"):  # without the Prometheus Operator's schemas
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        cluster.call("POST", DEFINITIONS, {"metadata": {"name": f"{kind.lower()}s.{spec['group']}"}, "spec": spec})
        eventually(lambda kind=kind: kind.encode() in cluster.request("GET", "/apis/monitoring.coreos.com/v1").data)
    cluster.add_namespace("full")
    cluster.install("full", EVERYTHING)

    workloads = [
        *cluster.call("GET", "/apis/apps/v1/namespaces/full/deployments")["items"],
        *cluster.call("GET", "/apis/batch/v1/namespaces/full/jobs")["items"],
    ]
    assert len(workloads) == 3
    for workload in workloads:
        pod = {"metadata": {"name": "trial"}, "spec": workload["spec"]["template"]["spec"]}
        cluster.call("POST", "/api/v1/namespaces/full/pods?dryRun=All", pod)
        del pod["spec"]["securityContext"]
        assert b"PodSecurity" in cluster.request("POST", "/api/v1/namespaces/full/pods?dryRun=All", pod).data

    password = cluster.call("GET", "/api/v1/namespaces/full/secrets/epcc-redis")["data"]
    cluster.install("full", EVERYTHING)
    assert cluster.call("GET", "/api/v1/namespaces/full/secrets/epcc-redis")["data"] == password
