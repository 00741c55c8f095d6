"""Start and stop the control plane."""

import contextlib
import json
import os
import random
import secrets
import shutil
import socket
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from knative_stack.cluster.client import Client
from knative_stack.errors import StackError
from knative_stack.kube.objects import Obj
from knative_stack.sandbox.processes import Processes
from knative_stack.sandbox.tools import EVENTING_PROGRAMS, SERVING_PROGRAMS, Tools, run

CONTEXT = "sandbox"

_MARKER = ".knative-stack-sandbox"
_PORTS = range(15_000, 30_000)
_PORTS_TO_TRY = 100


class Sandbox:
    def __init__(self, folder: Path | None = None, progress: Callable[[str], None] = lambda _: None) -> None:
        self.folder = (folder or Path(os.environ.get("KNATIVE_STACK_SANDBOX") or ".sandbox")).absolute()
        self.kubeconfig = self.folder / "kubeconfig"
        self.processes = Processes(self.folder)
        self.tools = Tools(progress)
        self.progress = progress

    def env(self) -> dict[str, str]:
        """Return the environment variables that point kubectl and Pulumi at the sandbox's cluster and state only."""
        return {
            "KUBECONFIG": str(self.kubeconfig),
            "PATH": os.pathsep.join(dict.fromkeys([*map(str, self.tools.path()), *os.get_exec_path()])),
            "PULUMI_BACKEND_URL": f"file://{self.folder}",
            "PULUMI_CONFIG_PASSPHRASE": "",
            "PULUMI_HOME": str(self.tools.pulumi_home),
            "PULUMI_SKIP_UPDATE_CHECK": "true",
        }

    def client(self) -> Client:
        return Client(CONTEXT, str(self.kubeconfig))

    def uid(self) -> str:
        return str(self.client().request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"])

    def up(self, *, nodes: int = 1, kwok: bool = True, knative: bool = False, eventing: bool = False) -> None:
        """Start the sandbox.

        Without `kwok`, which is built with Go and simulates kubelets, pods are scheduled but never become Running.
        `eventing` requires `knative`.
        """
        if self.processes.find("kube-apiserver"):
            raise StackError(f"A sandbox is running in {self.folder}. To start afresh: knative-stack sandbox down")
        programs = [*SERVING_PROGRAMS, *(EVENTING_PROGRAMS if eventing else ())] if knative else []
        for name in ["etcd", *(["kwok"] if kwok else []), *programs]:
            self.tools.program(name)
        self.down()
        self.progress(f"Starting the control plane in {self.folder}")
        self.folder.mkdir(parents=True, mode=0o700, exist_ok=True)
        (self.folder / _MARKER).touch()
        (self.folder / ".gitignore").write_text("*\n")
        try:
            self._start(nodes, kwok, programs)
        except BaseException:
            self._stop()
            raise

    def down(self) -> None:
        """Stop the sandbox's processes and remove its folder, including the cluster's data and Pulumi's state."""
        if (self.folder / _MARKER).exists():
            self._stop()
            shutil.rmtree(self.folder)
        elif self.folder.exists() and any(self.folder.iterdir()):
            raise StackError(f"{self.folder} is not a sandbox's folder. Set KNATIVE_STACK_SANDBOX to another folder.")

    def add_node(self, name: str, labels: Mapping[str, str] = {}, taints: Sequence[Obj] = (), cpu: str = "4") -> None:
        room = {"cpu": cpu, "memory": "16Gi", "pods": "10000"}
        metadata = {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **labels}}
        client = self.client()
        client.request(
            "POST", "/api/v1/nodes", {"metadata": metadata, "status": {"allocatable": room, "capacity": room}}
        )
        # This also removes the not-ready taint that a new node is given.
        client.request("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": list(taints)}})

    def _stop(self) -> None:
        self.processes.stop("stand-in")  # Stop it first, because it starts other processes.
        for name in self.processes.names():
            self.processes.stop(name)

    def _start(self, nodes: int, kwok: bool, programs: list[str]) -> None:
        etcd, peer, api, tunnel = free_ports(4)
        self._write_credentials(api)
        urls = {"client": f"http://127.0.0.1:{etcd}", "peer": f"http://127.0.0.1:{peer}"}
        self._launch(
            "etcd",
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls={urls['client']}",
            f"--advertise-client-urls={urls['client']}",
            f"--listen-peer-urls={urls['peer']}",
            "--unsafe-no-fsync",
        )
        self._launch(
            "kube-apiserver",
            f"--etcd-servers={urls['client']}",
            f"--secure-port={api}",
            f"--tls-cert-file={self.folder}/server.crt",
            f"--tls-private-key-file={self.folder}/server.key",
            f"--token-auth-file={self.folder}/tokens.csv",
            f"--service-account-key-file={self.folder}/server.key",
            f"--service-account-signing-key-file={self.folder}/server.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--authorization-mode=RBAC",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            # Loopback addresses, so that no webhook call can leave the machine.
            "--service-cluster-ip-range=127.88.0.0/16",
            "--feature-gates=WatchList=false,MutatingAdmissionPolicy=true",  # This etcd is too old for WatchList.
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
            env={"HTTPS_PROXY": f"http://127.0.0.1:{tunnel}", "NO_PROXY": "127.0.0.1"},
        )
        self._await("/apis/rbac.authorization.k8s.io/v1/clusterroles/system:kube-scheduler")
        login = f"--kubeconfig={self.kubeconfig}"
        alone = (login, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000")
        self._launch("kube-controller-manager", *alone, "--controllers=*,-node-lifecycle-controller")
        self._launch("kube-scheduler", *alone)
        for number in range(1, nodes + 1):
            self.add_node(f"node-{number}")
        if kwok:
            self._launch("kwok", login, "--manage-all-nodes", "--cidr=10.244.0.1/16", env={"HOME": str(self.folder)})
        if kwok or programs:
            module = "knative_stack.sandbox.stand_in"
            self.processes.start("stand-in", [sys.executable, "-m", module, self.folder, str(tunnel), *programs])
        self._await("/api/v1/namespaces/default/serviceaccounts/default")

    def _launch(self, name: str, *arguments: str, env: Mapping[str, str] | None = None) -> None:
        self.processes.start(name, [self.tools.program(name), *arguments], env)

    def _write_credentials(self, port: int) -> None:
        key, certificate, token = self.folder / "server.key", self.folder / "server.crt", secrets.token_hex()
        request = "req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=sandbox -addext subjectAltName=IP:127.0.0.1"
        run([str(self.tools.program("openssl")), *request.split(), "-keyout", str(key), "-out", str(certificate)])
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(certificate)}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": CONTEXT, "cluster": cluster}],
            "users": [{"name": CONTEXT, "user": {"token": token}}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
            "current-context": CONTEXT,
        }
        self.kubeconfig.write_text(json.dumps(kubeconfig, indent=2))

    def _await(self, path: str) -> None:
        client, deadline = self.client(), time.monotonic() + 120
        while time.monotonic() < deadline:
            for name in self.processes.names():
                if not self.processes.find(name):
                    raise StackError(f"The sandbox's {name} stopped. See {self.processes.log(name)}")
            with contextlib.suppress(StackError):
                if client.find(path):
                    return
            time.sleep(0.1)
        raise StackError(f"The sandbox did not start in two minutes. See the logs in {self.folder}")


def free_ports(number: int) -> list[int]:
    """Return ports that are free now.

    They are below the kernel's ephemeral range, so it will not assign them to another program in the meantime.
    """
    found = []
    for port in random.SystemRandom().sample(_PORTS, _PORTS_TO_TRY):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            found.append(port)
        if len(found) == number:
            return found
    raise StackError(f"The sandbox found no free ports on 127.0.0.1, from {_PORTS.start} to {_PORTS.stop}.")
