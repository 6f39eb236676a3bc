"""Inside the guest: a control plane, and one node with containerd, a kubelet and a device plugin."""

import json
import shutil
import subprocess
import time
from pathlib import Path

from e2e.record.kubelet.fakes import PLUGINS, Plugin
from e2e.record.kubelet.qemu import require_guest
from e2e.record.kubelet.runs import GPU, devices
from e2e.support.cluster import Sandbox
from e2e.vm.machine import PAUSE
from shim.sandbox.binaries import binary

NODE, ADDRESS = "node", "127.0.0.2"
PATIENCE = 90  # seconds of the guest's clock, which stands still while the host is busy
ROOT = Path("/var/lib/kubelet")
SNAPSHOTS = Path("/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots")
GPUS = devices(GPU, "0 0 1 1")[GPU]
CONTROLLERS = "daemonset,deployment,replicaset,garbagecollector,serviceaccount,root-ca-cert-publisher"
CNI = {"cniVersion": "0.3.1", "name": "pods", "type": "veth"}
CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
cni.bin_dir = "/opt/cni/bin"
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cpuManagerPolicy": "static",
    "reservedSystemCPUs": "0",
    "memoryManagerPolicy": "Static",
    "systemReserved": {"memory": "512Mi"},
    "reservedMemory": [{"numaNode": 0, "limits": {"memory": "512Mi"}}],
    "evictionHard": {"nodefs.available": "0%"},
    "address": ADDRESS,
    "makeIPTablesUtilChains": False,
}


def wait_for(condition, seconds=PATIENCE):
    """Polls only once a second, because each look takes time from what it waits for."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(1)
    return value


class Cluster(Sandbox):
    host, port = "127.96.0.1", 443  # the address of the API server's Service, so pods need no kube-proxy
    skipped_admission = ("TaintNodesByCondition",)

    def __init__(self):
        require_guest()
        self._plugin = None
        super().__init__(["--authorization-mode=Node", "--enable-admission-plugins=NodeRestriction"])

    def __enter__(self):
        super().__enter__()
        try:
            self._start_the_rest()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _start_the_rest(self):
        flags = [f"--kubeconfig={self.kubeconfig}", f"--controllers={CONTROLLERS}", "--leader-elect=false"]
        authority = f"--root-ca-file={self.authority.certificate}"
        self.spawn([binary("kube-controller-manager"), *flags, authority, "--secure-port=0"])
        self.start_kube_scheduler()
        self._start_containerd()
        self.start_kubelet()
        # The part of a cloud's controller. A kubelet would not give itself a loopback address.
        addresses = [{"type": "InternalIP", "address": ADDRESS}]
        self.api.patch("Node", NODE, {"status": {"addresses": addresses}}, subresource="status")
        self.api.patch("Node", NODE, {"spec": {"taints": None}})

    def __exit__(self, *_):
        if self._plugin:
            self._plugin.again.put(False)  # or its thread would keep Python from ending
        for log in self.folder.glob("*.log"):
            shutil.copy(log, "/var/log")
        super().__exit__()

    def node(self):
        return self.api.get("Node", NODE)

    def start_kubelet(self, *, signed=False):
        """Its serving certificate is its own, as under kubeadm, or else `signed` by the cluster's authority.

        No file that the agent can see has its settings, and the topology policy is in no file at all.
        """
        certificate, key = self.authority.issue(f"system:node:{NODE}", "system:nodes", [ADDRESS])
        kubeconfig = self.write_kubeconfig(user={"client-certificate": str(certificate), "client-key": str(key)})
        serving = {"tlsCertFile": str(certificate), "tlsPrivateKeyFile": str(key)} if signed else {}
        flags = [f"--config={self._write('kubelet', KUBELET | serving)}", f"--kubeconfig={kubeconfig}"]
        flags += ["--topology-manager-policy=single-numa-node", "--cloud-provider=external"]
        self._kubelet = self.spawn(["kubelet", *flags])
        wait_for(Path(PLUGINS, "kubelet.sock").exists)
        self._plugin = Plugin(GPU, GPUS)
        wait_for(self._offers_gpus)

    def stop_kubelet(self):
        self._kubelet.stop()
        self._plugin.again.put(False)
        self._plugin.server.stop(0).wait()
        Path(PLUGINS, "kubelet.sock").unlink(missing_ok=True)
        self.api.patch("Node", NODE, {"status": {"allocatable": {GPU: "0"}}}, subresource="status")

    def _offers_gpus(self):
        node = self.api.find("Node", NODE)
        return node and node["status"]["allocatable"].get(GPU) == str(len(GPUS))

    def _start_containerd(self):
        for path, text in (("/etc/containerd/config.toml", CONTAINERD), ("/etc/cni/net.d/pods.conf", json.dumps(CNI))):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(text)
        (plugins := Path("/opt/cni/bin")).mkdir(parents=True)
        for name in (CNI["type"], "loopback"):
            (plugins / name).symlink_to(Path(__file__).with_name("cni.sh"))
        self.spawn(["containerd"])
        wait_for(Path("/run/containerd/containerd.sock").exists)
        for image in Path("/images").iterdir():  # as Image.save wrote them
            subprocess.run(
                ["ctr", "-n=k8s.io", "images", "import", image / "image.tar"], check=True, stdout=subprocess.DEVNULL
            )
            (mark,) = SNAPSHOTS.glob(f"*/fs/.{image.name}")
            mark.unlink()
            (image / "root").rename(mark.parent)
