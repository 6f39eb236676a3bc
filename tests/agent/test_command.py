"""`shim agent --print` against trees copied from a real kubelet, and the command's refusals."""

import json
import tarfile
from pathlib import Path

import pytest

from shim.model.report import parse_report
from tests.agent.nodes import CONFIG, RECORDED

CASES = Path(__file__).parent.parent / "cases/agent"


@pytest.mark.parametrize("case", sorted(CASES.glob("*.json")), ids=lambda path: path.stem)
def test_a_copied_tree_gives_what_its_kubelet_did(case, root, agent):
    with tarfile.open(case.with_suffix(".tar.xz")) as archive:
        archive.extractall(root, filter="data")
    expected = json.loads(case.read_text())
    expected["devices"] = {name: [d for d in pool if d["healthy"]] for name, pool in expected["devices"].items()}
    expected["allocations"].sort(key=lambda held: (held["pod"], held["container"]))

    code, out, _ = agent("--print")

    assert code == 0
    assert json.loads(out) == expected
    assert parse_report(out).reserved_cpus == expected["reservedCpus"]


def test_the_kubelets_paths_can_be_named(node, agent):
    (node.root / RECORDED).parent.mkdir()
    (node.root / RECORDED).write_bytes(node.answer())
    node.write("etc/extra/a.conf", "kind: KubeletConfiguration\ntopologyManagerScope: pod")
    (node.root / CONFIG).rename(node.root / "etc/kubelet.json")
    (node.root / "data").mkdir()
    for name in ("cpu_manager_state", "memory_manager_state"):  # device-plugins stays, as under a real kubelet
        (node.root / "var/lib/kubelet" / name).rename(node.root / "data" / name)

    paths = ["--kubelet-dir=/data", "--kubelet-config=/etc/kubelet.json", "--kubelet-config-dir=/etc/extra"]
    code, out, _ = agent("--print", *paths)

    assert (code, json.loads(out)["topologyScope"]) == (0, "pod")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--print"], "kubelet.sock: No such file or directory"),
        (["--print", "--kubelet-url", "node:10250"], "https://HOST:10250"),
        (["--print", "--kubelet-reader", "name"], "NAMESPACE/NAME"),
        ([], "--node-name or NODE_NAME"),
        (["--node-name", "a,b"], "not a node's name"),
        (["--node-name", "n1", "--listen", "everywhere"], "HOST:PORT"),
        (["--node-name", "n1", "--kubeconfig", "missing.yaml"], "missing.yaml"),
    ],
)
def test_bad_input_gets_one_line(agent, args, cause):
    code, out, err = agent(*args)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_a_broken_kubeconfig_is_not_quoted(root, agent):
    (root / "kubeconfig").write_text('users: [{user: {token: "s3cret}}]')
    code, _, err = agent("--node-name=n1", f"--kubeconfig={root}/kubeconfig")
    assert code == 2
    assert "kubeconfig: line 1 is not valid YAML" in err
    assert "s3cret" not in err
