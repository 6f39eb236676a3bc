"""Which volume a claim gets, and verdicts that change as storage objects come and go."""

import pytest

from shim.model.mounts import CSI_SUCCESSORS, EBS
from shim.plugins.predicates.volumes.binding import NO_SPACE, NO_VOLUME, OUT_OF_REACH
from shim.plugins.predicates.volumes.claims import UNBOUND_IMMEDIATE
from shim.plugins.predicates.volumes.limits import TOO_MANY
from shim.sandbox.objects import ZONE, node, pod
from tests.offline.builders import owned
from tests.plugins.predicates.volumes.cluster import VolumeCluster
from tests.volumes.builders import (
    DRIVER,
    DYNAMIC,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    dynamic_class,
    ephemeral_user,
    storage_class,
    user,
    volume,
)


def test_each_claim_gets_the_smallest_volume_on_the_node_that_holds_it():
    sizes = {"tiny": 1, "small": 2, "twin": 2, "medium": 5, "large": 9}
    cluster = VolumeCluster(
        *(volume(name, "n2", size=size) for name, size in sizes.items()), volume("far", "n1", size=4)
    )
    cluster.add(claim("x", size=4), claim("y", size=2), claim("z", size=2), user("a", "x", "y", "z"))
    assert (cluster.assume("a"), cluster.chosen("a")) == ("n2", {"x": "medium", "y": "small", "z": "twin"})


def test_an_existing_volume_comes_before_a_new_one():
    cluster = VolumeCluster(
        volume("old", storage_class=DYNAMIC), claim("x", DYNAMIC), claim("y", DYNAMIC, 2), user("a", "x", "y")
    )
    cluster.assume("a")
    assert cluster.chosen("a") == {"x": "old", "y": ""}


def test_a_claim_that_is_mounted_twice_takes_one_volume():
    cluster = VolumeCluster(volume("v1"), volume("v2"), claim("x"), claim("y"), user("a", "x", "x"), user("b", "y"))
    assert cluster.assume("a") and cluster.assume("b")
    assert (cluster.chosen("a"), cluster.chosen("b")) == ({"x": "v1"}, {"y": "v2"})


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        ([claim("c", DYNAMIC, selected="n2")], NO_VOLUME),
        ([claim("c", DYNAMIC), dynamic_class("n2")], NO_VOLUME),
        (bound("c", "n2"), OUT_OF_REACH),
    ],
    ids=["selected node", "allowed topologies", "node affinity"],
)
def test_only_the_nodes_that_a_claim_allows_are_considered(objects, reason):
    cluster = VolumeCluster(*objects, user("a", "c"))
    assert cluster.explain("a").rejected == {"n1": [reason]}
    assert cluster.assume("a") == "n2"


def test_a_pod_waits_for_the_controller_to_bind_an_immediate_claim():
    cluster = VolumeCluster(
        storage_class("now", DRIVER, volumeBindingMode="Immediate"), claim("c", "now"), user("a", "c")
    )
    cluster.add(volume("v", "n2", storage_class="now"))
    assert cluster.explain("a").message == f"0/2 nodes are available: {UNBOUND_IMMEDIATE}."
    cluster.complete("c", "v")
    assert (cluster.assume("a"), cluster.chosen("a")) == ("n2", {})


def test_capacity_counts_only_while_the_driver_publishes_it():
    cluster = VolumeCluster(capacity("one", "n1", 4), capacity("two", "n2", 5), claim("c", DYNAMIC, 5), user("a", "c"))
    assert cluster.fits("a") == {"n1", "n2"}
    cluster.add(csi_driver())
    assert cluster.explain("a").rejected == {"n1": [NO_SPACE]}
    cluster.add(capacity("one", "n1", 5), capacity("two", "n2", 100, maximumVolumeSize="4Gi"))
    assert cluster.fits("a") == {"n1"}
    cluster.delete("one", kind="CSIStorageCapacity")
    assert cluster.fits("a") == set()
    cluster.add(csi_driver(publishes_capacity=False))
    assert cluster.fits("a") == {"n1", "n2"}


def test_assumed_pods_do_not_use_up_published_capacity():
    cluster = VolumeCluster(csi_driver(), capacity("one", "n2", 1))
    cluster.add(claim("a", DYNAMIC), claim("b", DYNAMIC), user("a", "a"), user("b", "b"))
    assert [cluster.assume("a"), cluster.assume("b")] == ["n2", "n2"]


def scratch_claim(cluster, name, owner):
    made = owned(claim(f"{name}-scratch"), "Pod", owner)
    made["metadata"]["ownerReferences"][0]["uid"] = cluster.uid(owner)
    return made


def test_an_ephemeral_volume_waits_for_a_claim_that_its_pod_owns():
    cluster = VolumeCluster(volume("v", "n2"), ephemeral_user("a"), pod("other"))
    assert 'controller to create the persistentvolumeclaim "a-scratch"' in cluster.explain("a").message
    cluster.add(scratch_claim(cluster, "a", owner="other"))
    assert "PVC default/a-scratch was not created for pod default/a" in cluster.explain("a").message
    cluster.add(scratch_claim(cluster, "a", owner="a"))
    assert (cluster.assume("a"), cluster.chosen("a")) == ("n2", {"a-scratch": "v"})


def test_replicas_of_one_signature_each_need_an_ephemeral_volume_of_their_own():
    cluster = VolumeCluster(volume("v1", "n1"), volume("v2", "n2"), *map(ephemeral_user, "abc"))
    cluster.add(*(scratch_claim(cluster, name, owner=name) for name in "abc"))
    assert cluster.entry("a").pod.signature is cluster.entry("b").pod.signature
    assert [cluster.assume(name) for name in "abc"] == ["n1", "n2", None]


def test_an_in_tree_volume_goes_by_the_drivers_zone_label_on_nodes_that_have_migrated():
    cluster = VolumeCluster(
        node("old", labels={ZONE: "a"}), node("new", labels={"topology.ebs.csi.aws.com/zone": "a"}), nodes=()
    )
    cluster.add(*bound("c", "a", key=ZONE, awsElasticBlockStore={"volumeID": "vol-1"}), user("a", "c"))
    assert cluster.fits("a") == {"old"}
    cluster.add(csi_node("new", 9, annotations={"storage.alpha.kubernetes.io/migrated-plugins": EBS}))
    assert cluster.fits("a") == {"old", "new"}


def test_in_tree_disks_count_against_the_limit_of_their_csi_driver():
    inline = [{"name": "v", "awsElasticBlockStore": {"volumeID": "aws://zone-a/vol-1"}}]
    cluster = VolumeCluster(csi_node("n1", 1, CSI_SUCCESSORS[EBS]), pod("resident", volumes=inline, nodeName="n1"))
    for name in ("vol-1", "vol-2"):
        cluster.add(*bound(name, awsElasticBlockStore={"volumeID": name}), user(name, name))
    assert (cluster.explain("vol-1").rejected, cluster.explain("vol-2").rejected) == ({}, {"n1": [TOO_MANY]})


def test_a_driver_can_keep_its_volumes_off_the_nodes_where_it_has_not_registered():
    cluster = VolumeCluster(csi_driver(False), csi_node("n2", 5, "other"), *bound("c"), user("a", "c"), pod("b"))
    assert cluster.fits("a") == {"n1", "n2"}
    cluster.patch(DRIVER, "CSIDriver", spec={"preventPodSchedulingIfMissing": True})
    assert f"2 node(s) didn't have the CSI driver {DRIVER}" in cluster.explain("a").message
    assert cluster.fits("b") == {"n1", "n2"}
    cluster.add(csi_node("n1", None))
    assert cluster.fits("a") == {"n1"}
    cluster.patch("n1", "CSINode", spec={"drivers": []})
    assert cluster.fits("a") == set()
