"""What is taken from the kubelet's /configz, and what is shown to it."""

import json

import pytest

from shim.agent.collector import Collector
from shim.agent.config import KubeletConfig
from shim.agent.config_files import StaleMountError
from shim.agent.configz import configz_url
from shim.agent.settings import Settings
from shim.agent.sources import SourceError, Sources
from tests.agent.configz import CLUSTER, OWN_TOKEN, READER_TOKEN, SELF_SIGNED, Server, write_kubeconfig
from tests.agent.nodes import CONFIG

IN_FORCE = {"topologyManagerPolicy": "restricted", "cpuManagerPolicy": "static"}
READER = "--kubelet-reader=shim-system/reader"


@pytest.mark.parametrize(
    ("authority", "flags", "shown"),
    [
        (None, [READER], [None]),
        (CLUSTER, [READER], [f"Bearer {OWN_TOKEN}"]),
        (SELF_SIGNED, [READER], [f"Bearer {READER_TOKEN}"]),
        (SELF_SIGNED, [], []),
    ],
    ids=["plain HTTP", "verified", "self-signed", "self-signed, with no reader"],
)
def test_the_agents_own_token_goes_only_to_a_verified_kubelet(node, agent, tmp_path, authority, flags, shown):
    with Server(CLUSTER) as api, Server(authority, IN_FORCE) as kubelet, node.kubelet():
        _, out, _ = agent("--print", f"--kubelet-url={kubelet.url}", write_kubeconfig(tmp_path, api), *flags)
    assert kubelet.shown == shown
    assert json.loads(out)["topologyPolicy"] == ("restricted" if shown else "none")


def test_a_kubeconfig_that_verifies_nothing_vouches_for_no_kubelet(node, agent, tmp_path):
    with Server(CLUSTER) as kubelet, node.kubelet():
        kubeconfig = write_kubeconfig(tmp_path, kubelet, **{"insecure-skip-tls-verify": True})
        agent("--print", f"--kubelet-url={kubelet.url}", kubeconfig)
    assert kubelet.shown == []


@pytest.mark.parametrize(
    ("status", "body"), [(200, {}), (200, []), (200, {"kubeletconfig": {}}), (200, {"kubeletconfig": 1}), (302, {})]
)
def test_any_other_answer_leaves_the_settings_unknown(node, agent, status, body):
    (node.root / CONFIG).unlink()
    with Server(status=status) as kubelet, node.kubelet():
        kubelet.body = body
        code, out, err = agent("--print", f"--kubelet-url={kubelet.url}")
    assert (code, json.loads(out)["topologyPolicy"], len(kubelet.shown)) == (2, "unknown", 1)
    assert f"settings are unknown: {kubelet.url}/configz" in err


@pytest.mark.parametrize(
    "given", ["https://fd00::1:10250", "https://[fd00::1]:10250/", "https://[fd00::1]:10250/configz"]
)
def test_an_ipv6_address_needs_no_brackets(given):
    assert configz_url(given) == "https://[fd00::1]:10250/configz"


def test_files_serve_only_until_configz_first_answers(node):
    now, answers = [0], [None, "restricted", None, "best-effort"]

    def ask():
        if policy := answers.pop(0):
            return KubeletConfig.model_validate(IN_FORCE | {"topologyManagerPolicy": policy})
        raise SourceError("no answer")

    def policy_later():
        now[0] += 1
        return collector.collect()["topologyPolicy"]

    sources = Sources(node.root)
    collector = Collector(sources, Settings(sources, ask, lambda: now[0]), lambda seconds: None)
    with node.kubelet():
        assert [policy_later() for _ in range(3)] == ["none", "restricted", "restricted"]
    with node.kubelet():
        with pytest.raises(SourceError, match="no answer"):
            policy_later()
        assert policy_later() == "best-effort"


def test_a_mounted_file_that_the_node_has_replaced_ends_the_agent(node):
    """Like a bind mount, an open file's link leads to the old content."""
    with (node.root / CONFIG).open() as old:
        (node.root / "mounted").symlink_to(f"/proc/self/fd/{old.fileno()}")
        (node.root / CONFIG).unlink()
        with pytest.raises(StaleMountError):
            node.report(kubelet_config="/mounted")


@pytest.mark.parametrize(
    ("gates", "reported"), [(None, False), ({"PodLevelResourceManagers": True}, True), ({"AllBeta": True}, None)]
)
def test_the_gate_for_pod_level_managers_is_reported_if_it_is_known(node, agent, gates, reported):
    with Server(settings=IN_FORCE | {"featureGates": gates}) as kubelet, node.kubelet():
        _, out, _ = agent("--print", f"--kubelet-url={kubelet.url}")
    assert json.loads(out).get("podLevelManagers") is reported
