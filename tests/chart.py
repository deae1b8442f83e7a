"""The Helm chart, and values to try it with."""

import json
import os
import subprocess

from conftest import ROOT
from programs import require_program

INSTALL = "micromamba create -p DIR -c conda-forge kubernetes-server etcd kubernetes-helm, then add DIR/bin to PATH"
CHART = ROOT / "deploy/chart"
NAMESPACE = "robots"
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


def helm(*arguments, values):
    command = [require_program("helm", INSTALL), *arguments, CHART, "--values=-"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HELM_KUBE")}
    return subprocess.run(command, input=json.dumps(values), env=environment, capture_output=True, text=True)


def arguments_of(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]["args"]
