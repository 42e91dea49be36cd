"""A real kube-apiserver with its audit log and, where wanted, the scheduler and controller manager."""

from __future__ import annotations

import base64
import contextlib
import json
import secrets
import signal
from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml

from .api import Api, Json
from .etcd import Etcd
from .pki import Authority
from .processes import Server, free_port, until
from .programs import CHECKOUT, program

ACCOUNT = "system:serviceaccount:edgeops-maintenance:"
# The product runs as "operator" or "viewer", which hold the shipped RBAC rules and nothing else.
USERS = {
    "admin": ("lab", "system:masters"),
    "operator": (ACCOUNT + "operator", "operators"),
    "viewer": (ACCOUNT + "viewer", "operators"),
    "nobody": ("nobody", "operators"),
    "peer": ("peer", "system:masters"),
}
CONTROLLERS = "deployment,replicaset,statefulset,daemonset,disruption,garbagecollector,taint-eviction-controller"
_FOR_REAL_NODES = ("--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction")
_FOR_STAND_INS = ("--authorization-mode=RBAC", "--disable-admission-plugins=TaintNodesByCondition")


class ControlPlane:
    """With `etcd_urls` it uses that etcd instead of its own. `workloads` adds the scheduler and controllers.

    `real_nodes` adds what a kubelet meets in a real cluster: the Node authorizer, the admission of nodes, and the
    controller that taints them and notices their silence. What kubelets write is then audited too.
    """

    def __init__(
        self, folder: Path, *, workloads: bool = True, etcd_urls: Iterable[str] = (), real_nodes: bool = False
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._real_nodes = real_nodes
        self.authority = Authority(folder / "pki")
        self.serving = self.authority.issue("server")
        self.tokens = {user: secrets.token_hex(16) for user in USERS}
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.api = Api(self.url, self.tokens["admin"], self.authority.cert)
        self.etcd = None if etcd_urls else Etcd(folder)
        self.etcd_urls = list(etcd_urls) or [self.etcd.url]
        self.api_server: Server | None = None
        self._audit_log = folder / "audit.log"
        self._audit_from = 0
        self._others = self._workload_servers() if workloads else []
        self.kubeconfig = self.kubeconfig_for("operator")

    def __enter__(self) -> ControlPlane:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> ControlPlane:
        try:
            if self.etcd:
                self.etcd.start()
            self.start_api_server()
            self.install_rbac()
            for server in self._others:
                server.start()
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self) -> None:
        for server in filter(None, [*self._others, self.api_server, self.etcd]):
            server.stop()

    def start_api_server(self) -> None:
        """On the same address each time, and on whatever `etcd_urls` now names."""
        tokens, policy = self.folder / "tokens.csv", self.folder / "audit-policy.json"
        tokens.write_text("".join(f"{self.tokens[u]},{name},{u},{group}\n" for u, (name, group) in USERS.items()))
        audited = [name for user, (name, _) in USERS.items() if user != "admin"]
        rules = [
            {"level": "Request", "users": audited, "verbs": ["create", "update", "patch", "delete"]},
            {"level": "Metadata", "users": audited},
            {"level": "Request", "userGroups": ["system:nodes"], "verbs": ["create", "update", "patch", "delete"]},
        ]
        policy.write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))
        command = [
            program("kube-apiserver"),
            f"--etcd-servers={','.join(self.etcd_urls)}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={self.serving.cert}",
            f"--tls-private-key-file={self.serving.key}",
            f"--client-ca-file={self.authority.cert}",
            f"--token-auth-file={tokens}",
            "--service-account-issuer=https://lab.invalid",
            f"--service-account-key-file={self.serving.cert}",
            f"--service-account-signing-key-file={self.serving.key}",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection",
            *(_FOR_REAL_NODES if self._real_nodes else _FOR_STAND_INS),
            f"--audit-policy-file={policy}",
            f"--audit-log-path={self._audit_log}",
            "--audit-log-maxsize=100000",
            "--allow-privileged",
            "--profiling=false",
        ]
        self.api_server = Server(command, self.folder / "kube-apiserver.log", {"GOGC": "200"}).start()
        self.api_server.wait_until(lambda: self.api.answers("/readyz") and self.api.get("/api/v1/namespaces/default"))

    def install_rbac(self) -> None:
        for file in sorted(CHECKOUT.glob("rbac/*/*.yaml"), key=lambda path: path.name):
            for obj in filter(None, yaml.safe_load_all(file.read_text())):
                if obj["kind"] != "Namespace" and (namespace := obj["metadata"].get("namespace")):
                    self.namespace(namespace)
                self.api.apply(obj)

    def install_crds(self, crds: Iterable[Json]) -> None:
        crds = [self.api.apply(crd) for crd in crds]
        for spec in (crd["spec"] for crd in crds):
            version = next(item["name"] for item in spec["versions"] if item["served"])
            path = f"/apis/{spec['group']}/{version}/{spec['names']['plural']}"
            until(lambda path=path: self.api.answers(path), path)
            until(lambda group=spec["group"]: group in [g["name"] for g in self.api.get("/apis")["groups"]], path)

    def namespace(self, name: str) -> None:
        self.api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})

    def kubeconfig_for(self, user: str, url: str | None = None) -> str:
        """`url` is for a proxy in front of the API server."""
        ca = base64.b64encode(self.authority.cert.read_bytes()).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": url or self.url, "certificate-authority-data": ca}}],
            "users": [{"name": user, "user": {"token": self.tokens[user]}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user}}],
        }
        path = self.folder / f"{user}-{(url or self.url).rpartition(':')[2]}.kubeconfig"
        path.write_text(yaml.safe_dump(config))
        return str(path)

    def forget_requests(self) -> None:
        self._audit_from = self._audit_log.stat().st_size if self._audit_log.exists() else 0

    def requests(self) -> list[Json]:
        """The audit events of everyone but the lab since `forget_requests`, one for each request, oldest first."""
        if not self._audit_log.exists():
            return []
        with self._audit_log.open("rb") as log:
            log.seek(self._audit_from)
            events = [json.loads(line) for line in log if line.startswith(b'{"kind"') and line.endswith(b"}\n")]
        begun = {event["auditID"] for event in events if event["stage"] == "RequestReceived"}
        latest = {event["auditID"]: event for event in events if event["auditID"] in begun}
        # Kubernetes 1.30 logs the start of a watch's response once more, after its end.
        ends = {e["auditID"]: e for e in events if e["auditID"] in begun and e["stage"] == "ResponseComplete"}
        return list((latest | ends).values())

    def writes(self) -> list[Json]:
        """The requests that tried to change something. Events count only where they have no other write to tell of."""
        reads = ("get", "list", "watch")
        writes = [e for e in self.requests() if e["verb"] not in reads and "dryRun=" not in e["requestURI"]]
        return [e for e in writes if e.get("objectRef", {}).get("resource") != "events"] or writes

    def controllers_paused(self) -> contextlib.AbstractContextManager[None]:
        """As on a busy cluster, where a status lags behind what has happened."""
        return _paused(self._others[-1])

    def scheduler_paused(self) -> contextlib.AbstractContextManager[None]:
        """For a lab that binds pods itself."""
        return _paused(self._others[0])

    def _workload_servers(self) -> list[Server]:
        common = [
            f"--kubeconfig={self.kubeconfig_for('admin')}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        ]
        controllers = CONTROLLERS + (",nodelifecycle" if self._real_nodes else "")
        extras = {"kube-scheduler": [], "kube-controller-manager": [f"--controllers={controllers}"]}
        return [Server([program(name), *common, *more], self.folder / f"{name}.log") for name, more in extras.items()]


@contextlib.contextmanager
def _paused(server: Server) -> Iterator[None]:
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)
