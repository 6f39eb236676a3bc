"""What an assumed pod takes is taken for every other pod, until it is forgotten."""

import pytest

from shim.plugins.predicates.volumes.binding import NO_VOLUME
from shim.plugins.predicates.volumes.limits import TOO_MANY
from shim.plugins.predicates.volumes.objects import SELECTED_NODE
from shim.plugins.predicates.volumes.restrictions import CLAIM_IN_USE, DISK_IN_USE
from shim.plugins.predicates.volumes.state import Storage
from shim.sandbox.objects import HOST, pod
from tests.plugins.predicates.volumes.cluster import CLAIM, VOLUME, VolumeCluster
from tests.volumes.builders import DYNAMIC, attachment, bound, claim, csi_node, reference, user, volume


@pytest.fixture
def rivals():
    """Pod `a` is assumed with the last local volume, which `b` wants too."""
    cluster = VolumeCluster(volume("last", "n2"), claim("a"), claim("b"), user("a", "a"), user("b", "b"))
    assert cluster.fits("b") == {"n2"}
    assert (cluster.assume("a"), cluster.chosen("a")) == ("n2", {"a": "last"})
    return cluster


def test_only_one_of_two_pods_gets_the_last_local_volume(rivals):
    assert rivals.assume("b") is None
    assert rivals.explain("b").message == f"0/2 nodes are available: 2 {NO_VOLUME}."


@pytest.mark.parametrize("leave", [VolumeCluster.forget, VolumeCluster.delete])
def test_a_volume_is_free_again_once_its_pod_has_left(rivals, leave):
    leave(rivals, "a")
    assert (rivals.assume("b"), rivals.chosen("b")) == ("n2", {"b": "last"})


def test_an_update_of_an_assumed_volume_or_its_pod_does_not_free_it(rivals):
    rivals.patch("last", VOLUME, metadata={"labels": {"tier": "fast"}})
    rivals.patch("a", metadata={"labels": {"tier": "fast"}})
    assert rivals.fits("b") == set()


def test_a_volume_stays_taken_from_assume_to_bind(rivals):
    rivals.complete("a", "last")
    assert rivals.fits("b") == set()
    rivals.patch("a", spec={"nodeName": "n2"})
    assert rivals.fits("b") == set()
    assert not rivals.state.of(Storage).taken


def test_a_written_choice_outlasts_forgetting_and_rules_out_other_volumes(rivals):
    rivals.patch("last", VOLUME, spec={"claimRef": reference("a", uid=rivals.uid("a", CLAIM))})
    rivals.forget("a")
    rivals.add(volume("other", "n1"))
    assert (rivals.fits("a"), rivals.fits("b")) == ({"n2"}, {"n1"})


def test_a_claim_whose_assumed_volume_went_to_another_waits_until_its_pod_is_forgotten(rivals):
    rivals.add(user("sharer", "a"), volume("other", "n1"))
    rivals.complete("b", "last")
    assert rivals.fits("sharer") == set()
    rivals.forget("a")
    assert rivals.fits("sharer") == {"n1"}


def test_pods_that_share_a_claim_share_its_volume_until_the_last_is_forgotten(rivals):
    rivals.add(user("sharer", "a"))
    assert (rivals.assume("sharer"), rivals.chosen("sharer")) == ("n2", {"a": "last"})
    rivals.forget("a")
    assert rivals.fits("b") == set()
    rivals.forget("sharer")
    assert rivals.fits("b") == {"n2"}


def test_of_two_plans_for_one_volume_on_different_nodes_the_second_is_refused():
    cluster = VolumeCluster(volume("last"), claim("a"), claim("b"), user("a", "a"), user("b", "b"))
    plans = cluster.plan("a", "n1"), cluster.plan("b", "n2")
    assert [cluster.context.assume(*plan) for plan in plans] == [True, False]


def test_a_plan_that_is_dropped_takes_nothing():
    cluster = VolumeCluster(volume("last", "n2"), claim("a"), claim("b"), user("a", "a"), user("b", "b"))
    _, fork = cluster.plan("a")
    assert cluster.evaluator.select(fork, cluster.entry("b")) is None
    assert cluster.fits("b") == {"n2"}


def test_pods_that_share_a_claim_follow_the_node_that_it_is_to_be_provisioned_for():
    cluster = VolumeCluster(claim("c", DYNAMIC), user("a", "c"), user("b", "c"))
    assert (cluster.assume("a"), cluster.chosen("a")) == ("n1", {"c": ""})
    assert cluster.fits("b") == {"n1"}
    cluster.patch("c", CLAIM, metadata={"annotations": {SELECTED_NODE: "n1"}})
    cluster.forget("a")
    assert cluster.fits("b") == {"n1"}
    cluster.patch("c", CLAIM, metadata={"annotations": {SELECTED_NODE: None}})
    assert cluster.fits("b") == {"n1", "n2"}


def test_an_assumed_pod_holds_a_read_write_once_pod_claim_against_all_nodes():
    cluster = VolumeCluster(*bound("c", mode="ReadWriteOncePod"), user("a", "c"), user("b", "c"))
    cluster.assume("a")
    assert cluster.explain("b").rejected == {"n1": [CLAIM_IN_USE], "n2": [CLAIM_IN_USE]}
    assert cluster.fits("a") == {"n1", "n2"}, "a pod is not its own rival"
    cluster.forget("a")
    assert cluster.fits("b") == {"n1", "n2"}


@pytest.mark.parametrize(("first", "second"), [(True, True), (True, False), (False, True), (False, False)])
def test_only_readers_share_an_inline_disk_with_an_assumed_pod(first, second):
    def reader(name, read_only):
        source = {"monitors": [name, "shared"], "image": "disk", "readOnly": read_only}
        return pod(name, volumes=[{"name": "v", "rbd": source}])

    cluster = VolumeCluster(reader("a", first), reader("b", second))
    cluster.assume("a")
    assert cluster.explain("b").rejected == ({} if first and second else {"n1": [DISK_IN_USE]})


def test_assumed_pods_fill_the_attach_limit_with_bound_and_unbound_claims():
    cluster = VolumeCluster(csi_node("n1", 2), *bound("a"), claim("b", DYNAMIC), *bound("c"), nodes=["n1"])
    cluster.add(*(user(name, name) for name in "abc"), user("sharer", "a"))
    assert [cluster.assume(name) for name in ("a", "b", "c", "sharer")] == ["n1", "n1", None, "n1"]
    assert cluster.explain("c").rejected == {"n1": [TOO_MANY]}
    cluster.forget("a")
    assert cluster.fits("c") == set(), "the sharer still uses that volume"
    cluster.forget("b")
    assert cluster.fits("c") == {"n1"}


def test_a_claim_counts_once_against_the_limit_while_it_is_provisioned_and_attached():
    cluster = VolumeCluster(csi_node("n1", 2), claim("a", DYNAMIC), user("a", "a", nodeSelector={HOST: "n1"}))
    cluster.add(*bound("b"), *bound("c"), user("one", "b"), user("two", "b", "c"))
    cluster.assume("a")
    for step in (
        lambda: cluster.add(volume("new", storage_class=DYNAMIC, claimRef=reference("a"))),
        lambda: cluster.complete("a", "new"),
        lambda: cluster.patch("a", spec={"nodeName": "n1"}),
        lambda: cluster.add(attachment("new", "n1")),
        lambda: cluster.delete("a"),
    ):
        step()
        assert (cluster.fits("one"), cluster.fits("two")) == ({"n1", "n2"}, {"n2"})
    cluster.delete("new-n1", kind="VolumeAttachment")
    assert cluster.fits("two") == {"n1", "n2"}
