"""Servers that follow the test cluster, as the chart's pods would."""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from chart import NAMESPACE, arguments_of
from conftest import STATE
from grpc import StatusCode
from kube_cluster import eventually

from epcc.bench.launch import running_server
from epcc.client import Credentials, Expect, PlannerError, connect
from epcc.service.tokens import Rights, issue

TASKS = f"/apis/epcc.internal/v1alpha1/namespaces/{NAMESPACE}/planningtasks"


def replica_starter(cluster, account_token, models):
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
