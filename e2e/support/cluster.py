"""The sandbox, with what only tests need: restarts, Kubernetes' own controllers and more credentials."""

import json
from pathlib import Path
from typing import Self

from e2e.support.api import Api
from e2e.support.process import Process
from shim.sandbox import cluster
from shim.sandbox.binaries import binary
from shim.sandbox.objects import Object
from tests.kube.authority import Authority


class Sandbox(cluster.Sandbox):
    process_class = Process

    def __enter__(self) -> Self:
        super().__enter__()
        self.api.close()
        self.authority = Authority(self.folder, self.ca)
        self.api = Api(self.server, self.authority.certificate, self.token)
        return self

    def start_apiserver(self) -> None:
        """Start the API server, unless it is running, and wait until it is ready."""
        if not ("apiserver" in self._control_plane and self._control_plane["apiserver"].running()):
            super().start_apiserver()

    def stop_apiserver(self) -> None:
        self._control_plane.pop("apiserver").kill()
        self.api.close()

    def restart_apiserver(self) -> None:
        """Kill the API server and start it again on the same port and data."""
        self.stop_apiserver()
        self.start_apiserver()

    def start_kube_scheduler(
        self, scheduler_name: str = "default-scheduler", *flags: str, **settings: object
    ) -> Process:
        """Run kube-scheduler with its rate limit lifted. `settings` replace fields of its configuration."""
        configuration = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": False},
            "profiles": [{"schedulerName": scheduler_name}],
        }
        path = self._write("kube-scheduler", configuration | settings)
        return self.spawn([binary("kube-scheduler"), f"--config={path}", "--secure-port=0", *flags])

    def write_kubeconfig(
        self, *, token: str = "", server: str = "", namespace: str = "default", user: Object | None = None
    ) -> Path:
        """A new kubeconfig: the administrator's, but for what is given. `user` replaces the whole user entry."""
        user = user or {"token": token or self.token}
        return self._write("kubeconfig", self._kubeconfig(server or self.server, user, namespace))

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
