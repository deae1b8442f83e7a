"""A real Kubernetes API server. It has no node, so no pod ever runs."""

import json
import secrets
import socket
import subprocess
from functools import partial

import conftest
import trustme
import urllib3
from chart import INSTALL, helm
from programs import require_program

eventually = partial(conftest.eventually, seconds=180)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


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
