"""A real, throw-away control plane: etcd and kube-apiserver on loopback, with RBAC and service-account tokens."""

import itertools
import json
import platform
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from shim.kube.errors import ApiError, UnreachableError
from shim.sandbox.api import Api
from shim.sandbox.binaries import binary
from shim.sandbox.objects import Object
from shim.sandbox.pki import Authority, write_key
from shim.sandbox.process import Process, free_port, is_listening

SYSTEM_NAMESPACES = {"default", "kube-system", "kube-public", "kube-node-lease"}


class Sandbox:
    """A context manager; every process that it starts ends with it, and its folder goes."""

    def __init__(self, apiserver_flags: Sequence[str] = ()) -> None:
        self._apiserver_flags = apiserver_flags
        self._control_plane: dict[str, Process] = {}
        self._extras: list[Process] = []
        self._serial = itertools.count(1)
        self.token = secrets.token_hex(16)
        """The administrator's token."""

    def __enter__(self) -> Self:
        etcd, self._apiserver = binary("etcd"), binary("kube-apiserver")
        self.folder = Path(tempfile.mkdtemp(prefix="shim-sandbox-"))
        self._port = free_port()
        self.server = f"https://127.0.0.1:{self._port}"
        self._write_credentials()
        self.api = Api(self.server, self.authority.certificate, self.token)
        try:
            self._start_etcd(etcd)
            self.start_apiserver()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_extras()
        for process in reversed(self._control_plane.values()):
            process.kill()
        self.api.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start_apiserver(self) -> None:
        """Start the API server, unless it is running, and wait until it is ready."""
        if "apiserver" in self._control_plane and self._control_plane["apiserver"].running():
            return
        certificate, key = self.serving_certificate
        flags = [
            f"--etcd-servers={self.etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self._port}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--client-ca-file={self.authority.certificate}",
            f"--token-auth-file={self.folder}/tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={self.folder}/accounts.key",
            f"--service-account-signing-key-file={self.folder}/accounts.key",
            "--service-account-issuer=https://localhost",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.96.0.0/16",  # so that the API server never dials off the machine
            "--allow-privileged",
            # No controller runs to create default accounts, or to lift a new node's not-ready taint.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *self._apiserver_flags,
        ]
        self._control_plane["apiserver"] = Process([self._apiserver, *flags], self.folder / "kube-apiserver.log")
        self._control_plane["apiserver"].wait_until(self._ready)

    def stop_apiserver(self) -> None:
        self._control_plane.pop("apiserver").kill()
        self.api.close()

    def restart_apiserver(self) -> None:
        """Kill the API server and start it again on the same port and data."""
        self.stop_apiserver()
        self.start_apiserver()

    def start_controller_manager(self, controllers: Iterable[str] | str) -> Process:
        """Run the named controllers, such as "replicaset", "job", "disruption" or "persistentvolume-binder"."""
        names = controllers if isinstance(controllers, str) else ",".join(controllers)
        flags = [f"--kubeconfig={self.kubeconfig}", f"--controllers={names}", "--leader-elect=false", "--secure-port=0"]
        return self.spawn([binary("kube-controller-manager"), *flags, "--kube-api-qps=500", "--kube-api-burst=500"])

    def start_kube_scheduler(self, scheduler_name: str = "default-scheduler") -> Process:
        """Run kube-scheduler with its rate limit lifted."""
        configuration = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": False},
            "profiles": [{"schedulerName": scheduler_name}],
        }
        path = self._write("kube-scheduler", configuration)
        return self.spawn([binary("kube-scheduler"), f"--config={path}", "--secure-port=0"])

    def spawn(self, argv: Sequence[str | Path], env: dict[str, str] | None = None) -> Process:
        """Start a program that ends with the sandbox."""
        self._extras.append(Process(argv, self.folder / f"{Path(argv[0]).name}-{next(self._serial)}.log", env))
        return self._extras[-1]

    def stop_extras(self) -> None:
        """End everything but etcd and the API server."""
        while self._extras:
            self._extras.pop().kill()

    def write_kubeconfig(
        self, *, token: str = "", server: str = "", namespace: str = "default", user: Object | None = None
    ) -> Path:
        """A new kubeconfig: the administrator's, but for what is given. `user` replaces the whole user entry."""
        cluster = {"server": server or self.server, "certificate-authority": str(self.authority.certificate)}
        context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user or {"token": token or self.token}}],
            "contexts": [{"name": "sandbox", "context": context}],
        }
        return self._write("kubeconfig", kubeconfig)

    def service_account_token(self, name: str, namespace: str = "default", pod: str = "") -> str:
        """A token of an existing account; bound to `pod`, it also carries that pod's node."""
        spec = {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod}} if pod else {}
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return str(self.api.json("POST", path, {"spec": spec})["status"]["token"])

    def _write(self, stem: str, content: object) -> Path:
        path = self.folder / f"{stem}-{next(self._serial)}"
        path.touch(mode=0o600)
        path.write_text(json.dumps(content, indent=2))
        return path

    def _write_credentials(self) -> None:
        self.authority = Authority(self.folder)
        self.serving_certificate = self.authority.issue("apiserver", hosts=("127.0.0.1", "localhost"))
        write_key(self.folder / "accounts.key")
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.kubeconfig = self.write_kubeconfig().rename(self.folder / "kubeconfig")

    def _start_etcd(self, program: Path) -> None:
        port = free_port()
        self.etcd = f"http://127.0.0.1:{port}"
        peer = f"http://127.0.0.1:{free_port()}"
        flags = [
            f"--data-dir={self.folder}/etcd",
            "--unsafe-no-fsync",
            "--heartbeat-interval=20",  # a lone member elects itself only after this timeout
            "--election-timeout=100",
            f"--listen-client-urls={self.etcd}",
            f"--advertise-client-urls={self.etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]
        arm = {"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() in ("arm64", "aarch64") else {}  # etcd 3.4
        self._control_plane["etcd"] = Process([program, *flags], self.folder / "etcd.log", arm)
        self._control_plane["etcd"].wait_until(lambda: is_listening(port))

    def _ready(self) -> bool:
        """The API server makes its own namespaces and Service just after it calls itself ready."""
        try:
            self.api.request("GET", "/readyz")
            self.api.get("Service", "kubernetes")
            return {entry["metadata"]["name"] for entry in self.api.list("Namespace")} >= SYSTEM_NAMESPACES
        except (ApiError, UnreachableError):
            return False
