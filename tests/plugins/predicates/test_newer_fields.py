"""Tolerations that compare, and features that a node must declare."""

import pytest

from shim.model.placement import Taint, Toleration
from shim.sandbox.objects import container, node, pod
from tests.simulation import Simulation


@pytest.mark.parametrize(
    ("taint", "bound", "matching"),
    [
        ("950", "900", ["Gt"]),
        ("1000", "900", ["Gt"]),
        ("-5", "0", ["Lt"]),
        ("900", "900", []),
        (str(2**63 - 1), str(-(2**63)), ["Gt"]),
        *((text, "1", []) for text in (str(2**63), "05", "+5", "5.0", "5 ", "1_0", "-0", "")),
        ("5", "", []),
    ],
)
def test_gt_and_lt_compare_plain_64_bit_integers(taint, bound, matching):
    tainted = Taint("sla", taint, "NoSchedule")
    assert [each for each in ("Gt", "Lt") if Toleration("sla", each, bound).tolerates(tainted)] == matching


def first(**fields):
    return {"initContainers": [container("first", **fields)]}


@pytest.mark.parametrize(
    ("feature", "needs", "does_not"),
    [
        (
            "RestartAllContainersOnContainerExits",
            first(restartPolicyRules=[{"action": "RestartAllContainers"}]),
            first(restartPolicyRules=[{"action": "Restart"}]),
        ),
        ("UserNamespacesHostNetworkSupport", {"hostNetwork": True, "hostUsers": False}, {"hostNetwork": True}),
        (
            "VolumeBindMountOptions",
            first(volumeMounts=[{"name": "v", "bindMountOptions": ["noexec"]}]),
            first(volumeMounts=[{"name": "v"}]),
        ),
    ],
)
def test_a_pod_waits_until_a_node_declares_what_it_needs(feature, needs, does_not):
    sim = Simulation(node("n1"), pod("a", **needs), pod("b", **does_not))
    sim.run(1)
    assert sim.placements() == {"b": "n1"}
    assert f"1 node(s) didn't declare the feature {feature}" in sim.why("a")[1]
    sim.patch("n1", "Node", status={"declaredFeatures": ["Other", feature]})
    sim.run(1)
    assert sim.placements() == {"a": "n1", "b": "n1"}
