"""Each distribution's node, of which the agent gets only what the rendered chart would show it."""

import json
import os
import shutil
from functools import cache
from typing import NamedTuple

import pytest

from tests.agent.configz import CLUSTER, SELF_SIGNED, Server, write_kubeconfig
from tests.agent.nodes import CONFIG, Node
from tests.chart.rendering import CHART, IMAGE, args_of, by_name, helm, pod_spec

ALIGNING = {"topologyManagerPolicy": "single-numa-node", "topologyManagerScope": "pod"}
PINNING = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1"}
KIND = {"kind": "KubeletConfiguration"}
WHOLE = KIND | PINNING | ALIGNING
FLAGS = "--topology-manager-policy=single-numa-node --topology-manager-scope pod --cpu-manager-policy=static"
ROOT, SNAP_ROOT = "var/lib/kubelet", "var/snap/microk8s/common/var/lib/kubelet"
PKI, SECRET = f"{ROOT}/pki/kubelet-client-current.pem", "a credential"
BOOTSTRAP = f"{ROOT}/bootstrap-kubeconfig"


class Distribution(NamedTuple):
    settings: dict
    credentials: tuple[str, ...]
    authority: object = CLUSTER
    root: str = ROOT


EKS, OPENSHIFT = "etc/kubernetes/kubelet/config.json", "etc/kubernetes/kubelet.conf"
DISTRIBUTIONS = {
    "kubeadm": Distribution({CONFIG: WHOLE}, (PKI, "etc/kubernetes/kubelet.conf"), SELF_SIGNED),
    "kubeadm with flags": Distribution(
        {CONFIG: KIND, f"{ROOT}/kubeadm-flags.env": f'KUBELET_KUBEADM_ARGS="{FLAGS}"'}, (PKI,), SELF_SIGNED
    ),
    "EKS": Distribution({EKS: WHOLE}, (PKI,)),
    "EKS with drop-ins": Distribution({EKS: KIND | PINNING, f"{EKS}.d/40-nodeadm.conf": KIND | ALIGNING}, (PKI,)),
    "Bottlerocket": Distribution({"etc/kubernetes/kubelet/config": WHOLE}, (PKI, "etc/kubernetes/kubelet/kubeconfig")),
    "GKE": Distribution({"home/kubernetes/kubelet-config.yaml": WHOLE}, (PKI, BOOTSTRAP, "home/kubernetes/kube-env")),
    "AKS": Distribution(
        {"etc/default/kubeletconfig.json": WHOLE}, (PKI, BOOTSTRAP, "etc/kubernetes/azure.json"), SELF_SIGNED
    ),
    "AKS with flags": Distribution({"etc/default/kubelet": f"KUBELET_FLAGS={FLAGS}"}, (PKI, BOOTSTRAP), SELF_SIGNED),
    **{
        name: Distribution(
            {f"var/lib/rancher/{name}/agent/etc/kubelet.conf.d/00-{name}-defaults.conf": WHOLE},
            (f"var/lib/rancher/{name}/agent/client-kubelet.key",),
        )
        for name in ("k3s", "rke2")
    },
    "Talos": Distribution(
        {"etc/kubernetes/kubelet.yaml": WHOLE}, (PKI, "etc/kubernetes/bootstrap-kubeconfig"), SELF_SIGNED
    ),
    "OpenShift": Distribution(
        {OPENSHIFT: KIND | PINNING, "etc/openshift/kubelet.conf.d/50-numa.conf": KIND | ALIGNING},
        (PKI, "etc/kubernetes/kubeconfig", f"{ROOT}/config.json"),
        SELF_SIGNED,  # its signer is not in a pod's ca.crt
    ),
    "MicroK8s": Distribution(
        {"var/snap/microk8s/current/args/kubelet": FLAGS.replace(" --", "\n--")},
        ("var/snap/microk8s/current/certs/kubelet.key",),
        root=SNAP_ROOT,
    ),
}
each_distribution = pytest.mark.parametrize("name", DISTRIBUTIONS)


def lay_out(folder, name):
    distribution, host = DISTRIBUTIONS[name], Node(folder)
    host.assign_cpus({"a": "2-3"})
    host.write("dev/null", "")
    (folder / CONFIG).unlink()
    for path, content in distribution.settings.items():
        host.write(path, content)
    volumes = (f"{ROOT}/{each}/token" for each in ("pods", "plugins", "plugins_registry"))
    for path in (*distribution.credentials, *volumes):
        host.write(path, SECRET)
    if distribution.root != ROOT:  # MicroK8s links the usual path to its own
        (folder / distribution.root).parent.mkdir(parents=True)
        (folder / ROOT).rename(folder / distribution.root)
        (folder / ROOT).symlink_to(folder / distribution.root)
    return host


@cache
def daemon_set(openshift, **kubelet):
    apis = [f"--api-versions={group}.openshift.io/v1" for group in ("security", "machineconfiguration") if openshift]
    text = helm("template", "shim-scheduler", CHART, *apis, values=IMAGE | {"agent": {"kubelet": kubelet}})
    return by_name(text)["DaemonSet", "shim-scheduler-agent"]


def mount(workload, host, container):
    """As a kubelet and a runtime do. A mount inside a read-only one needs its mount point to exist."""
    spec = pod_spec(workload)
    sources = {each["name"]: each.get("hostPath") for each in spec["volumes"]}
    used = {each["name"] for it in (*spec["initContainers"], *spec["containers"]) for each in it["volumeMounts"]}
    for source in filter(None, map(sources.get, used)):
        path = host / source["path"][1:]
        if source["type"] == "DirectoryOrCreate":
            path.mkdir(parents=True, exist_ok=True)
        elif source["type"] == "FileOrCreate":
            path.touch()
        assert path.is_dir() if source["type"].startswith("Directory") else path.is_file()
    for folder in ("sys", "proc"):
        shutil.copytree(host / folder, container / folder)
    made = []
    for each in sorted(spec["containers"][0]["volumeMounts"], key=lambda each: each["mountPath"]):
        assert each["readOnly"]
        target, source = container / each["mountPath"][1:], sources[each["name"]]
        if any(map(target.is_relative_to, made)):
            (shutil.rmtree if target.is_dir() else os.remove)(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        if source is None:
            target.mkdir()
        else:
            (shutil.copytree if source["type"].startswith("Directory") else shutil.copy)(
                host / source["path"][1:], target
            )
        made.append(target)


@pytest.fixture
def in_pod(root, tmp_path, agent):
    def report(name, configz_status, **kubelet):
        workload, host = daemon_set(name == "OpenShift", **kubelet), lay_out(tmp_path / "host", name)
        mount(workload, host.root, root)
        assert not [path for path in root.rglob("*") if path.is_file() and path.read_text() == SECRET]
        host.root = root
        configz = Server(DISTRIBUTIONS[name].authority, PINNING | ALIGNING, configz_status)
        with Server(CLUSTER) as api, configz, host.kubelet():
            args = [arg.replace("$(HOST_IP):10250", f"127.0.0.1:{configz.port}") for arg in args_of(workload)[1:]]
            return json.loads(agent(*args, "--print", write_kubeconfig(tmp_path, api))[1])

    return report


def assert_right(report, policy="single-numa-node", scope="pod"):
    assert (report["topologyPolicy"], report["topologyScope"]) == (policy, scope)
    assert (report["cpuPolicy"], report["reservedCpus"]) == ("static", "0-1")
    assert report["allocations"] == [{"pod": "a", "container": "main", "cpus": "2-3"}]
    assert len(report["devices"]["example.com/gpu"]) == 2


@each_distribution
def test_the_default_values_give_the_right_report(in_pod, name):
    assert_right(in_pod(name, 200))


@each_distribution
def test_a_kubelet_that_refuses_configz_is_reported_rightly_or_as_unknown(in_pod, name):
    report = in_pod(name, 403)
    if name.startswith("kubeadm"):
        assert_right(report)
    else:
        assert_right(report, "unknown", "unknown")
        assert "answered 403" in report["problem"]


@pytest.mark.parametrize(
    ("name", "config"),
    [("EKS", EKS), ("EKS with drop-ins", EKS), ("OpenShift", OPENSHIFT), ("Talos", "etc/kubernetes/kubelet.yaml")],
)
def test_a_named_file_brings_its_drop_ins_and_none_of_its_neighbours(in_pod, name, config):
    assert_right(in_pod(name, 403, config=f"/{config}"))


@each_distribution
def test_on_the_node_itself_the_known_paths_are_enough(root, name):
    assert_right(lay_out(root, name).report())
