"""A real Kubernetes control plane, from conda-forge. With no kubelet, tests set pods' states."""

import json
import secrets
import ssl
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.servers.programs import HOST, find_program, free_ports, running
from tests.support.outside import ROOT, require

HOME = ROOT / ".cache" / "kubernetes"
MANIFESTS = ROOT / "docker/kubernetes"
_PLURALS = {"PriorityClass": "priorityclasses"}

_RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def pod_spec(limits):
    return {
        "containers": [{"name": "main", "image": "none", "resources": {"limits": limits or {}}}]
    }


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

    def create(self, thing, query=""):
        """Gives its path, and the object as it was stored."""
        version, kind, names = thing["apiVersion"], thing["kind"], thing["metadata"]
        path = f"/api/{version}" if version == "v1" else f"/apis/{version}"
        path += f"/namespaces/{names['namespace']}" if "namespace" in names else ""
        path += "/" + _PLURALS.get(kind, f"{kind.lower()}s")
        return f"{path}/{names['name']}", self.call("POST", path + query, thing)

    def add_node(self, name, gpus=8):
        amounts = {"cpu": "64", "memory": "512Gi", "pods": "110", "nvidia.com/gpu": str(gpus)}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}
        path, _ = self.create(node | {"status": {"allocatable": amounts, "capacity": amounts}})
        self.call("PATCH", path, {"spec": {"taints": None}})

    def taints(self):
        """The keys of each tainted node."""
        nodes = self.call("GET", "/api/v1/nodes")["items"]
        keys = {
            x["metadata"]["name"]: [y["key"] for y in x["spec"].get("taints", ())] for x in nodes
        }
        return {name: own for name, own in keys.items() if own}

    def pods(self):
        pods = self.call("GET", "/api/v1/namespaces/default/pods")["items"]
        return {pod["metadata"]["name"]: pod for pod in pods}

    def add_pod(self, name, limits=None, spec=(), **metadata):
        pod = {"apiVersion": "v1", "kind": "Pod", "spec": pod_spec(limits) | dict(spec)}
        return self.create(pod | {"metadata": {"name": name, "namespace": "default"} | metadata})

    def run_pod(self, name, node, limits=None, spec=(), **metadata):
        """One that is bound to its node, and running."""
        path, made = self.add_pod(name, limits, {"nodeName": node, **dict(spec)}, **metadata)
        self.call("PATCH", f"{path}/status", {"status": _RUNNING})
        return path, made

    def act_as_kubelet(self):
        """Once: start the pods that are bound, and end those that are told to."""
        for name, pod in self.pods().items():
            path = f"/api/v1/namespaces/default/pods/{name}"
            with suppress(urllib.error.HTTPError):
                if "deletionTimestamp" in pod["metadata"]:
                    self.call("PATCH", f"{path}/status", {"status": {"phase": "Failed"}})
                    self.call("DELETE", path, {"gracePeriodSeconds": 0})
                elif pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
                    self.call("PATCH", f"{path}/status", {"status": _RUNNING})

    @contextmanager
    def controllers(self, folder):
        flags = "--secure-port=0", "--leader-elect=false", "--controllers=job,disruption"
        command = HOME / "bin/kube-controller-manager", f"--kubeconfig={self._kubeconfig(folder)}"
        with running([*command, *flags], folder / "controllers.log"):
            yield

    @contextmanager
    def scheduler(self, folder, extender=None):
        """With the URL of an `extender`, it has the shipped configuration."""
        config = yaml.safe_load((MANIFESTS / "scheduler-config.yaml").read_text())
        config["extenders"] = [x | {"urlPrefix": extender} for x in config["extenders"] if extender]
        config["clientConnection"] = {"kubeconfig": str(self._kubeconfig(folder))}
        config |= {"leaderElection": {"leaderElect": False}, "podMaxBackoffSeconds": 1}
        (path := folder / "scheduler.json").write_text(json.dumps(config))
        command = HOME / "bin/kube-scheduler", f"--config={path}", "--secure-port=0"
        with running(command, folder / "scheduler.log"):
            yield

    def _kubeconfig(self, folder):
        server = {"server": self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        if not (path := folder / "kubeconfig").exists():
            path.write_text(json.dumps(config))
        return path

    def clear(self):
        for path in (
            "/apis/batch/v1/namespaces/default/jobs",
            "/apis/policy/v1/namespaces/default/poddisruptionbudgets",
            "/api/v1/namespaces/default/pods",
            "/api/v1/nodes",
        ):
            self.call("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})

    def access(self, folder, account="gateway"):
        """A deployment's `kubernetes` section, for an account of the shipped RBAC."""
        path, file = (
            f"/api/v1/namespaces/wattkeep/serviceaccounts/{account}/token",
            folder / account,
        )
        file.write_text(self.call("POST", path, {"spec": {}})["status"]["token"])
        return {"url": self.url, "ca_file": str(self.ca_file), "token_file": str(file)}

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
        for thing in yaml.safe_load_all((MANIFESTS / "rbac.yaml").read_text()):
            cluster.create(thing)
        protected = {"metadata": {"name": "protected"}, "value": 1000}
        cluster.create({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"} | protected)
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
