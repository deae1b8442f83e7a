"""What the Helm chart and the Compose file say, without a cluster."""

from argparse import ArgumentParser

import pytest
import yaml
from chart import CHART, EVERYTHING, NAMESPACE, SECURE, arguments_of, helm
from conftest import ROOT

from epcc.cli import serve, train


def render(values):
    result = helm("template", "--kube-version=1.30.0", f"--namespace={NAMESPACE}", "epcc", values=values)
    assert result.returncode == 0, result.stderr
    return {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(result.stdout) if item}


def parse(arguments):
    parser = ArgumentParser(allow_abbrev=False)
    {"serve": serve, "train": train}[arguments[0]].configure(parser)
    return parser.parse_args(arguments[1:])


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
