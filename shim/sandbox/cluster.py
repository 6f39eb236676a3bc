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

import trustme

from shim.kube.errors import ApiError, UnreachableError
from shim.sandbox.api import Api
from shim.sandbox.binaries import binary
from shim.sandbox.objects import Object
from shim.sandbox.process import Process, free_port, is_listening

SYSTEM_NAMESPACES = {"default", "kube-system", "kube-public", "kube-node-lease"}


class Sandbox:
    """A context manager; on exit it ends every process that it started and removes its folder."""

    process_class = Process
    host, port = "127.0.0.1", 0
    """Where the API server listens. Port 0 is any free one."""
    skipped_admission: Sequence[str] = ("ServiceAccount", "TaintNodesByCondition")
    """No controller runs to create default accounts, or to remove a new node's not-ready taint."""

    def __init__(self, apiserver_flags: Sequence[str] = ()) -> None:
        self._apiserver_flags = apiserver_flags
        self._control_plane: dict[str, Process] = {}
        self._extras: list[Process] = []
        self._serial = itertools.count(1)
        self.token = secrets.token_hex(16)
        """The administrator's token."""

    def __enter__(self) -> Self:
        etcd, self._apiserver = binary("etcd"), binary("kube-apiserver")
        self.ca = trustme.CA()
        self.folder = Path(tempfile.mkdtemp(prefix="shim-sandbox-"))
        self.port = self.port or free_port()
        self.server = f"https://{self.host}:{self.port}"
        self._write_credentials()
        self.api = Api(self.server, self.folder / "ca.crt", self.token)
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
        certificate, key = self.serving_certificate
        flags = [
            f"--etcd-servers={self.etcd}",
            f"--bind-address={self.host}",
            f"--advertise-address={self.host}",
            f"--secure-port={self.port}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--client-ca-file={self.folder}/ca.crt",
            f"--token-auth-file={self.folder}/tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://localhost",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.96.0.0/16",  # so that the API server never dials off the machine
            "--allow-privileged",
            f"--disable-admission-plugins={','.join(self.skipped_admission)}",
            *self._apiserver_flags,
        ]
        self._control_plane["apiserver"] = Process([self._apiserver, *flags], self.folder / "kube-apiserver.log")
        self._control_plane["apiserver"].wait_until(self._ready)

    def start_controller_manager(self, controllers: Iterable[str] | str, *more: str) -> Process:
        """Run the named controllers, such as "replicaset", "job", "disruption" or "persistentvolume-binder"."""
        names = controllers if isinstance(controllers, str) else ",".join(controllers)
        flags = [f"--kubeconfig={self.kubeconfig}", f"--controllers={names}", "--leader-elect=false", "--secure-port=0"]
        return self.spawn(
            [binary("kube-controller-manager"), *flags, "--kube-api-qps=500", "--kube-api-burst=500", *more]
        )

    def spawn(self, argv: Sequence[str | Path], env: dict[str, str] | None = None) -> Process:
        """Start a program that ends with the sandbox."""
        log = self.folder / f"{Path(argv[0]).name}-{next(self._serial)}.log"
        self._extras.append(self.process_class(argv, log, env))
        return self._extras[-1]

    def stop_extras(self) -> None:
        """End everything but etcd and the API server."""
        while self._extras:
            self._extras.pop().kill()

    def _kubeconfig(self, server: str, user: Object, namespace: str = "default") -> Object:
        cluster = {"server": server, "certificate-authority": f"{self.folder}/ca.crt"}
        context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user}],
            "contexts": [{"name": "sandbox", "context": context}],
        }

    def _write_credentials(self) -> None:
        self.ca.cert_pem.write_to_path(self.folder / "ca.crt")
        certificate, key = self.serving_certificate = self.folder / "apiserver.crt", self.folder / "apiserver.key"
        issued = self.ca.issue_cert(self.host, "localhost")
        issued.cert_chain_pems[0].write_to_path(certificate)
        issued.private_key_pem.write_to_path(key)
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.kubeconfig = self.folder / "kubeconfig"
        self.kubeconfig.touch(mode=0o600)
        self.kubeconfig.write_text(json.dumps(self._kubeconfig(self.server, {"token": self.token}), indent=2))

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
