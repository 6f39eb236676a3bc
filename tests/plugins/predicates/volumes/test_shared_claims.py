"""A gang's members that share a claim whose volume is being made for one of their nodes."""

import pytest

from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.plugins.predicates.volumes.pre_bind import VolumeBinding
from shim.sandbox.objects import HOST, ZONE, node
from tests.plugins.predicates.volumes.cluster import VolumeCluster
from tests.volumes.builders import DYNAMIC, bound, claim, csi_node, user

MODE = "ReadWriteMany"


def sharing(*objects, **fields):
    nodes = [node(name, labels={ZONE: name[0], "rack": name[:2]}) for name in ("a11", "a12", "a21", "b11")]
    wanted = claim("c", DYNAMIC, mode=MODE, selected="a11")
    return VolumeCluster(*nodes, wanted, user("a", "c", labels={POD_GROUP: "g"}, **fields), *objects, nodes=())


@pytest.mark.parametrize(("keys", "nodes"), [(None, {"a11", "a12", "a21"}), (["rack"], {"a11", "a12"})])
def test_a_member_goes_where_the_driver_will_let_the_volume_reach(keys, nodes):
    selected = csi_node("a11", 10)
    selected["spec"]["drivers"][0]["topologyKeys"] = keys
    cluster = sharing(selected, user("alone", "c"))
    assert (cluster.fits("a"), cluster.fits("alone")) == (nodes, {"a11"})


def test_a_member_on_another_node_waits_for_the_same_volume():
    cluster = sharing(nodeSelector={HOST: "a21"})
    assert cluster.assume("a") == "a21"
    binding = VolumeBinding(cluster.entry("a"))
    assert binding.checks(cluster.state) == []
    assert binding.awaited(cluster.state) == 'persistentvolumeclaim "c" to be bound'
    cluster.add(bound("c", mode=MODE)[1])
    cluster.complete("c", "c")
    assert binding.awaited(cluster.state) == ""
