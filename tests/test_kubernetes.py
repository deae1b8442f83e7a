"""The chart and `epcc serve --kubernetes`, against a real API server. It has no node, so no pod ever runs."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from argparse import ArgumentParser
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
import trustme
import urllib3
import yaml
from conftest import ROOT, STATE
from grpc import StatusCode
from programs import require_program

from epcc.bench.launch import running_server
from epcc.cli import serve, train
from epcc.client import Credentials, Expect, PlannerError, connect
from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.service.routes import Route
from epcc.service.tokens import Rights, issue

INSTALL = "micromamba create -p DIR -c conda-forge kubernetes-server etcd kubernetes-helm, then add DIR/bin to PATH"
CHART = ROOT / "deploy/chart"
NAMESPACE = "robots"
TASKS = f"/apis/epcc.internal/v1alpha1/namespaces/{NAMESPACE}/planningtasks"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
SECURE = {"security": {"tlsSecret": "tls", "tokensSecret": "tokens"}}
EVERYTHING = {
    "security": {"tlsSecret": "tls", "tokensSecret": "tokens", "clientCaSecret": "authority"},
    "image": {"pullSecrets": ["pull"]},
    "models": {"claim": "models", "credentialsSecret": "store"},
    "tasks": {"pusht": {"bundle": "a", "groups": {"lab": "b"}, "trial": {"bundle": "c", "share": 0.1}, "keep": ["d"]}},
    "nodeSelector": {"pool": "planners"},
    "tolerations": [{"key": "planners", "operator": "Exists"}],
    "autoscaling": {"enabled": True},
    "monitoring": {"enabled": True, "labels": {"release": "prometheus"}},
    "training": {"enabled": True, "bundle": "pusht-2", "dataClaim": "recordings"},
}


def eventually(check):
    deadline = time.monotonic() + 180
    while not (result := check()):
        assert time.monotonic() < deadline, "It never came true."
        time.sleep(0.2)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def helm(*arguments, values):
    command = [require_program("helm", INSTALL), *arguments, CHART, "--values=-"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HELM_KUBE")}
    return subprocess.run(command, input=json.dumps(values), env=environment, capture_output=True, text=True)


def render(values):
    result = helm("template", "--kube-version=1.30.0", f"--namespace={NAMESPACE}", "epcc", values=values)
    assert result.returncode == 0, result.stderr
    return {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(result.stdout) if item}


def arguments_of(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]["args"]


def parse(arguments):
    parser = ArgumentParser(allow_abbrev=False)
    {"serve": serve, "train": train}[arguments[0]].configure(parser)
    return parser.parse_args(arguments[1:])


class Cluster:
    """An API server and its etcd, on loopback."""

    def __init__(self, folder, stack):
        self.folder, self._stack, self._admin = folder, stack, secrets.token_hex()
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.crt")
        certificate = authority.issue_cert("127.0.0.1")
        certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
        certificate.private_key_pem.write_to_path(folder / "tls.key")
        (folder / "users.csv").write_text(f"{self._admin},admin,admin,system:masters\n")
        self._http = urllib3.PoolManager(ca_certs=str(folder / "ca.crt"), retries=False, timeout=60)
        self._port, self._etcd, peer = free_port(), *(f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._launch(
            "etcd",
            f"--data-dir={folder / 'etcd'}",
            f"--listen-client-urls={self._etcd}",
            f"--advertise-client-urls={self._etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        self.start()

    def start(self):
        self._server = self._launch(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self._port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--authorization-mode=RBAC",
            "--token-auth-file=users.csv",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--service-account-issuer=epcc-tests",
            "--service-account-key-file=tls.crt",
            "--service-account-signing-key-file=tls.key",
        )
        eventually(self._ready)

    def stop(self):
        self._server.kill()
        self._server.wait()

    def request(self, method, path, body=None, token=None):
        headers = {
            "Authorization": f"Bearer {token or self._admin}",
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
        }
        return self._http.request(method, f"https://127.0.0.1:{self._port}{path}", json=body, headers=headers)

    def call(self, method, path, body=None, token=None):
        response = self.request(method, path, body, token)
        assert response.status < 300, response.data
        return response.json()

    def kubeconfig(self, user, token):
        server = {"server": f"https://127.0.0.1:{self._port}", "certificate-authority": str(self.folder / "ca.crt")}
        settings = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "current-context": "test",
        }
        (path := self.folder / f"{user}.kubeconfig").write_text(json.dumps(settings))
        return path

    def add_namespace(self, name):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        self.call("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})

    def install(self, namespace, values):
        access = f"--kubeconfig={self.kubeconfig('admin', self._admin)}"
        result = helm("upgrade", "--install", access, f"--namespace={namespace}", "epcc", values=values)
        assert result.returncode == 0, result.stderr

    def _launch(self, name, *arguments):
        command = [require_program(name, INSTALL), *arguments]
        with (self.folder / f"{name}.log").open("a") as log:
            process = self._stack.enter_context(subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log))
        self._stack.callback(process.kill)
        return process

    def _ready(self):
        assert self._server.poll() is None, (self.folder / "kube-apiserver.log").read_text()[-2000:]
        try:
            return self.request("GET", "/readyz").status == 200
        except urllib3.exceptions.HTTPError:
            return False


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
    """With the installed Deployment's own arguments, but on loopback and with local files for its volumes."""
    token = issue(cluster.folder / "tokens.toml", Rights(name="arm", tasks=("*",)), None)
    credentials = Credentials(ca=cluster.folder / "ca.crt", token=token)
    arguments = arguments_of(cluster.call("GET", f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/epcc"))[1:]
    for mount, folder in {
        "/etc/epcc/tls": cluster.folder,
        "/etc/epcc/tokens": cluster.folder,
        "/models": models,
    }.items():
        arguments = [argument.replace(f"={mount}", f"={folder}") for argument in arguments]

    @contextmanager
    def start(name):
        with ExitStack() as stack:
            with pytest.MonkeyPatch.context() as patch:
                patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
                patch.setenv("KUBECONFIG", str(cluster.kubeconfig("planner", account_token)))
                patch.setenv("EPCC_POD_NAME", name)
                server = stack.enter_context(
                    running_server(*arguments, "--host=127.0.0.1", "--port=0", "--metrics-port=0")
                )

            def plans(task, digest=""):
                options = {"credentials": credentials, "realtime": False, "expect": Expect(model_digest=digest)}
                try:
                    with connect(server.address, task, **options) as planner:
                        planner.reset()
                        return np.isfinite(planner.act({"state": STATE})).all()
                except PlannerError as error:
                    if error.code != StatusCode.NOT_FOUND:
                        raise
                    return False

            def report(task):
                """Waits for its entry on the task's current generation."""

                def current():
                    resource = cluster.call("GET", f"{TASKS}/{task}")
                    entry = resource.get("status", {}).get("replicas", {}).get(name, {})
                    return entry.get("observedGeneration") == resource["metadata"]["generation"] and entry

                return eventually(current)

            yield SimpleNamespace(plans=plans, report=report, process=server.process)

    return start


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


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({}, "security.insecure=true"),
        ({"security": {"insecure": "false"}}, "security.insecure=true"),
        ({"security": {"tlsSecret": "tls"}}, "security.insecure=true"),
        ({"security": {"tokensSecret": "tokens"}}, "security.insecure=true"),
        (SECURE | {"resources": {"limits": {"cpu": "500m"}}}, "at least 1"),
        (SECURE | {"autoscaling": {"enabled": True, "targetLoad": 0.6}}, "losing a replica"),
        (SECURE | {"training": {"enabled": True, "bundle": "new", "dataClaim": "data"}}, "models.claim"),
    ],
)
def test_the_chart_refuses_unsafe_values(values, advice):
    result = helm("template", "--kube-version=1.30.0", "epcc", values=values)
    assert result.returncode and advice in result.stderr


def test_the_commands_accept_the_flags_of_the_chart():
    objects = render(EVERYTHING)
    options = parse(arguments_of(objects["Deployment", "epcc"]))
    assert options.tls_cert and options.tls_client_ca and options.tokens and options.redis and not options.insecure
    assert (options.kubernetes, options.workers) == (NAMESPACE, 2)
    assert parse(arguments_of(objects["Job", "epcc-train-pusht-2"])).out.parent.as_posix() == options.models

    values = {"security": {"insecure": True}, "models": {"url": "s3://b/m"}, "resources": {"limits": {"cpu": "3500m"}}}
    options = parse(arguments_of(render(values)["Deployment", "epcc"]))
    assert (options.insecure, options.models, options.workers) == (True, "s3://b/m", 3)


def test_a_network_policy_with_no_peers_admits_nobody():
    objects = render(SECURE | {"networkPolicy": {"robots": [], "scrapers": []}})
    assert not objects["NetworkPolicy", "epcc"]["spec"]["ingress"]


def test_the_chart_ships_the_alerts_and_the_dashboard():
    objects = render(EVERYTHING)
    assert objects["PrometheusRule", "epcc"]["spec"] == yaml.safe_load((CHART / "files/alerts.yml").read_text())
    assert objects["ConfigMap", "epcc-dashboard"]["data"]["epcc.json"] == (CHART / "files/dashboard.json").read_text()


def test_compose_passes_real_flags_and_publishes_on_loopback_alone():
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
    options = parse(services["planner"]["command"])
    assert services["planner"]["ports"] == [f"127.0.0.1:{options.port}:{options.port}"]
    assert all(port.startswith("127.0.0.1:") for service in services.values() for port in service.get("ports", []))
