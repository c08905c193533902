"""A real kube-apiserver on etcd, from conda-forge. With no kubelet, tests set pods' states."""

import json
import secrets
import ssl
import subprocess
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.servers.programs import HOST, find_program, free_ports, running
from tests.support.outside import ROOT, require

HOME = ROOT / ".cache" / "kubernetes"
_PLURALS = {"PriorityClass": "priorityclasses"}


@dataclass(frozen=True)
class Kubernetes:
    url: str
    ca_file: Path
    token: str

    def call(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        tls = ssl.create_default_context(cafile=self.ca_file)
        with urllib.request.urlopen(request, context=tls, timeout=30) as reply:
            return json.load(reply)

    def create(self, thing):
        """Gives its path, and the object as it was stored."""
        version, kind, names = thing["apiVersion"], thing["kind"], thing["metadata"]
        path = f"/api/{version}" if version == "v1" else f"/apis/{version}"
        path += f"/namespaces/{names['namespace']}" if "namespace" in names else ""
        path += "/" + _PLURALS.get(kind, f"{kind.lower()}s")
        return f"{path}/{names['name']}", self.call("POST", path, thing)

    def run_pod(self, name, node, limits=None, spec=(), **metadata):
        """One that is bound to its node, and running."""
        container = {"name": "main", "image": "none", "resources": {"limits": limits or {}}}
        pod = {"apiVersion": "v1", "kind": "Pod"}
        pod["metadata"] = {"name": name, "namespace": "default"} | metadata
        path, made = self.create(
            pod | {"spec": {"nodeName": node, "containers": [container], **dict(spec)}}
        )
        self.call("PATCH", f"{path}/status", {"status": {"phase": "Running"}})
        return path, made

    def delete_pods(self):
        self.call("DELETE", "/api/v1/namespaces/default/pods", {"gracePeriodSeconds": 0})

    def access(self, folder):
        """A deployment's `kubernetes` section, for the account of the shipped RBAC."""
        path = "/api/v1/namespaces/wattkeep/serviceaccounts/gateway/token"
        (folder / "token").write_text(self.call("POST", path, {"spec": {}})["status"]["token"])
        return {"url": self.url, "ca_file": str(self.ca_file), "token_file": str(folder / "token")}

    def is_ready(self):
        try:
            return self.call("GET", "/api/v1/namespaces/default")
        except OSError:
            return False


@contextmanager
def kubernetes_cluster(folder):
    _install()
    client, peer, port = free_ports(3)
    store, peers = f"http://{HOST}:{client}", f"http://{HOST}:{peer}"
    cluster = Kubernetes(
        f"https://{HOST}:{port}", folder / "certs/apiserver.crt", secrets.token_hex()
    )
    (folder / "tokens.csv").write_text(f"{cluster.token},admin,1,system:masters\n")
    forms = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    key = rsa.generate_private_key(65537, 2048).private_bytes(*forms, serialization.NoEncryption())
    (folder / "accounts.key").write_bytes(key)
    etcd = {
        "data-dir": "etcd",
        "unsafe-no-fsync": "true",
        **dict.fromkeys(("listen-client-urls", "advertise-client-urls"), store),
        **dict.fromkeys(("listen-peer-urls", "initial-advertise-peer-urls"), peers),
        "initial-cluster": f"default={peers}",
    }
    api = {
        "etcd-servers": store,
        "cert-dir": "certs",
        "secure-port": port,
        **dict.fromkeys(("bind-address", "advertise-address"), HOST),
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "10.0.0.0/24",
        "service-account-issuer": f"https://{HOST}",
        "service-account-key-file": "accounts.key",
        "service-account-signing-key-file": "accounts.key",
        "token-auth-file": "tokens.csv",
        "authorization-mode": "RBAC",
        "disable-admission-plugins": "ServiceAccount",
    }

    def started(name, flags):
        command = [HOME / "bin" / name, *(f"--{key}={value}" for key, value in flags.items())]
        return running(command, folder / f"{name}.log", cwd=folder)

    with started("etcd", etcd), started("kube-apiserver", api) as server:
        server.wait_for(cluster.is_ready, "the API")
        for thing in yaml.safe_load_all((ROOT / "docker/kubernetes-rbac.yaml").read_text()):
            cluster.create(thing)
        yield cluster


def _install():
    if not (complete := HOME / "complete").exists():
        require(micromamba := find_program("micromamba"), "Kubernetes comes through micromamba")
        command = [micromamba, "create", "-qy", "-p", HOME, "-c", "conda-forge"]
        done = subprocess.run(
            [*command, "kubernetes-server=1.34", "etcd"], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-2000:]
        complete.touch()
