"""Volume binding with the real volume controller. The tests play the provisioner."""

import pytest

from e2e.support import wait_for
from shim.plugins.predicates.volumes.binding import NO_VOLUME
from shim.plugins.predicates.volumes.objects import SELECTED_NODE
from shim.sandbox.objects import node, pod
from tests.volumes.builders import DYNAMIC, claim, dynamic_class, ephemeral_user, local_class, reference, user, volume

CLAIM = "PersistentVolumeClaim"


@pytest.fixture(autouse=True)
def _running(cluster, api, scheduler):
    cluster.start_controller_manager(["persistentvolume-binder", "ephemeral-volume"])
    api.create_many([node("n1", cpu=1), node("n2", cpu=1), local_class()])
    scheduler("--no-leader-elect")


def create(api, *objects):
    """A volume's status is left to the controller."""
    for each in objects:
        api.create({key: value for key, value in each.items() if key != "status"})


def node_of(api, name):
    return wait_for(lambda: api.placements().get(name), what=f"the binding of {name}")


def volume_of(api, name):
    return api.get(CLAIM, name)["spec"].get("volumeName")


def selected_node(api, name):
    return api.get(CLAIM, name)["metadata"].get("annotations", {}).get(SELECTED_NODE)


def complaint(api, name):
    conditions = api.get("Pod", name)["status"].get("conditions", [])
    return "".join(each.get("message", "") for each in conditions if each["type"] == "PodScheduled")


def provision(api, name, host):
    claim_ref = reference(name, uid=api.get(CLAIM, name)["metadata"]["uid"])
    create(api, volume(f"for-{name}", host, storage_class=DYNAMIC, claimRef=claim_ref))


def version(body):
    """All of a sandbox's objects share one etcd, so versions give the order of writes."""
    return int(body["metadata"]["resourceVersion"])


def test_claims_are_bound_to_existing_volumes_before_their_pods(api):
    create(api, volume("small", "n1"), volume("large", "n2", size=5), claim("c", size=2), user("a", "c"))
    assert (node_of(api, "a"), volume_of(api, "c")) == ("n2", "large")
    assert version(api.get("PersistentVolume", "large")) < version(api.get("Pod", "a"))

    api.create(ephemeral_user("b"))
    assert (node_of(api, "b"), volume_of(api, "b-scratch")) == ("n1", "small")


def test_one_of_two_pods_gets_the_last_local_volume_and_the_other_the_next(api):
    create(api, claim("a"), claim("b"), user("a", "a"), user("b", "b"))
    wait_for(lambda: all(NO_VOLUME in complaint(api, name) for name in "ab"))
    create(api, volume("last", "n2"))
    [(winner, host)] = wait_for(api.placements).items()
    [loser] = {"a", "b"} - {winner}
    assert (host, volume_of(api, winner), volume_of(api, loser)) == ("n2", "last", None)

    create(api, volume("next", "n1"))
    assert (node_of(api, loser), volume_of(api, loser)) == ("n1", "next")


def test_a_pod_keeps_its_room_while_its_volume_is_provisioned(api):
    create(api, dynamic_class("n2"), claim("c", DYNAMIC), user("a", "c", cpu=1))
    assert wait_for(lambda: selected_node(api, "c")) == "n2"
    assert wait_for(lambda: api.get("Pod", "a")["status"].get("nominatedNodeName")) == "n2"
    create(api, pod("second", cpu=1), pod("third", cpu=1))
    wait_for(lambda: "2 Insufficient cpu" in complaint(api, "third"))
    assert node_of(api, "second") == "n1"
    assert "a" not in api.placements()

    provision(api, "c", "n2")
    assert (node_of(api, "a"), volume_of(api, "c")) == ("n2", "for-c")


def test_a_pod_gives_up_its_room_and_is_planned_again_when_the_provisioner_removes_the_selected_node(api):
    create(api, dynamic_class("n1"), claim("c", DYNAMIC), user("a", "c", cpu=1))
    assert wait_for(lambda: selected_node(api, "c")) == "n1"
    api.patch("StorageClass", DYNAMIC, {"allowedTopologies": dynamic_class("n2")["allowedTopologies"]})

    def refuse_n1():  # more than once, if the class's watch is behind the claim's
        if (host := selected_node(api, "c")) == "n1":
            api.patch(CLAIM, "c", {"metadata": {"annotations": {SELECTED_NODE: None}}})
        return host == "n2"

    wait_for(refuse_n1)

    api.create(pod("next", cpu=1))
    assert node_of(api, "next") == "n1"
    provision(api, "c", "n2")
    assert node_of(api, "a") == "n2"
