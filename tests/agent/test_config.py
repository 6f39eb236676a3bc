"""The kubelet's configuration reads as the kubelet reads it."""

import json
from pathlib import Path

import pytest

from shim.agent.sources import SourceError
from tests.agent.nodes import CONFIG, CPU_STATE

DROP_INS = "etc/kubernetes/kubelet.conf.d"
KIND = "kind: KubeletConfiguration\n"
YAML = KIND + 'cpuManagerPolicy: static\ncpuManagerPolicyOptions:\n  full-pcpus-only: "true"\n'
JSON = {
    "kind": "KubeletConfiguration",
    "cpuManagerPolicy": "static",
    "cpuManagerPolicyOptions": {"full-pcpus-only": "true"},
}
SAVED_AS = {
    "Windows": b"\xef\xbb\xbf" + YAML.replace("\n", "\r\n").encode(),
    "UTF-16": YAML.encode("utf-16"),
    "unquoted boolean": YAML.replace('"', "").encode(),
    "document markers": f"# mine\n---\n{YAML}---\n".encode(),
    "empty and null settings": f'{YAML}topologyManagerPolicy: ""\ntopologyManagerPolicyOptions:\n'.encode(),
    "tab after a colon": YAML.replace(": ", ":\t").encode(),
    "JSON on one line": json.dumps(JSON, separators=(",", ":")).encode(),
    "JSON with tabs": json.dumps(JSON, indent="\t").encode(),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(node, content):
    node.write(CONFIG, YAML)
    clean = node.report()
    (node.root / CONFIG).write_bytes(content)
    assert node.report() == clean
    assert clean["cpuOptions"] == {"full-pcpus-only": "true"}


def test_settings_default_as_in_the_kubelet(node):
    node.write(CONFIG, KIND)
    node.write(CPU_STATE, {"policyName": "none", "defaultCpuSet": ""})
    node.allocatable = []
    report = node.report()
    names = ("topologyPolicy", "topologyScope", "cpuPolicy", "memoryPolicy", "reservedCpus")
    assert [report[name] for name in names] == ["none", "container", "none", "None", ""]


def test_drop_ins_merge_in_the_order_of_their_names(node):
    node.configure(cpuManagerPolicyOptions={"full-pcpus-only": "true", "align-by-socket": "true"})
    node.write(f"{DROP_INS}/10-a.conf", KIND + "topologyManagerPolicy: best-effort\ntopologyManagerScope: pod")
    node.write(f"{DROP_INS}/20/b.conf", KIND + "cpuManagerPolicyOptions: {align-by-socket: null}")
    node.write(f"{DROP_INS}/9-c.conf", KIND + "topologyManagerPolicy: restricted")
    node.write(f"{DROP_INS}/99.conf.bak", KIND + "topologyManagerPolicy: none")
    report = node.report()
    assert (report["topologyPolicy"], report["topologyScope"]) == ("restricted", "pod")
    assert report["cpuOptions"] == {"full-pcpus-only": "true"}


def test_a_named_file_must_exist_but_a_named_drop_in_directory_need_not(node):
    assert node.report(kubelet_config_dir=Path("/nowhere")) == node.report()
    with pytest.raises(SourceError, match="nowhere: No such file"):
        node.report(kubelet_config=Path("/nowhere"))


@pytest.mark.parametrize(
    "flags",
    [
        'KUBELET_KUBEADM_ARGS="--v=2 --topology-manager-policy=restricted --cpu-manager-policy-options=a=1,b=0"',
        "\ufeff--rotate-certificates --topology-manager-policy 'restricted'\r\n--cpu-manager-policy-options=a=1,b=0",
        "--topology-manager-policy   restricted --cpu-manager-policy-options=a=1,b=0\n# --topology-manager-policy=x",
    ],
)
def test_flags_win_over_the_files(node, flags):
    node.configure(topologyManagerPolicy="best-effort")
    node.write("var/lib/kubelet/kubeadm-flags.env", flags)
    report = node.report()
    assert (report["topologyPolicy"], report["cpuOptions"]) == ("restricted", {"a": "1", "b": "0"})


def test_drop_ins_alone_do_not_show_that_a_policy_is_off(node):
    (node.root / CONFIG).unlink()
    node.write("var/lib/rancher/k3s/agent/etc/kubelet.conf.d/00-k3s-defaults.conf", YAML)
    assert node.report()["topologyPolicy"] == "unknown"


def test_drop_ins_that_are_out_of_sight_leave_the_settings_unknown(node):
    node.write("var/lib/kubelet/kubeadm-flags.env", 'KUBELET_KUBEADM_ARGS="--config-dir=/etc/more"')
    report = node.report()
    assert (report["topologyPolicy"], "/etc/more" in report["problem"]) == ("unknown", True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "lacks 'kind: KubeletConfiguration'"),
        ("kind: Config\nclusters: []", "lacks 'kind: KubeletConfiguration'"),
        (KIND + "a: [", "neither YAML nor JSON.*line 2"),
        (KIND + "cpuManagerPolicyOptions: [a]", "bad cpuManagerPolicyOptions"),
        (YAML + "reservedSystemCPUs: first", "reservedSystemCPUs: 'first' is not a cpulist"),
        (KIND, "cpuManagerPolicy is 'none', but cpu_manager_state says 'static'"),
        (YAML + "memoryManagerPolicy: Static", "memoryManagerPolicy is 'Static', but"),
        (YAML + "reservedSystemCPUs: 0", "reservedSystemCPUs is '0', but the kubelet reserves '0-1'"),
    ],
)
def test_a_broken_file_or_one_that_the_kubelet_does_not_follow_is_refused(node, content, cause):
    node.write(CONFIG, content)
    with pytest.raises(SourceError, match=cause):
        node.report()


def test_an_edit_counts_once_the_kubelet_has_restarted(node, caplog):
    collector = node.collector()
    with node.kubelet():
        collector.collect()
        node.configure(topologyManagerPolicy="restricted")
        assert [collector.collect()["topologyPolicy"] for _ in range(2)] == ["none", "none"]
    assert caplog.text.count("follows when the kubelet restarts") == 1
    with node.kubelet():
        assert collector.collect()["topologyPolicy"] == "restricted"
