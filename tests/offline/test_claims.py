"""The claims that new pods bring, as the scheduler would find them."""

from shim.sandbox.objects import manifest, pod
from tests.offline.builders import claim_spec, ephemeral_volume, owned, storage_class, template, workload

CLAIM = "PersistentVolumeClaim"


def database(replicas=1, **spec):
    pods = template("db", volumes=[{"name": "data", "emptyDir": {}}])
    claims = [{"metadata": {"name": "data"}, "spec": claim_spec(**spec)}]
    return workload("StatefulSet", "db", pods, replicas=replicas, volumeClaimTemplates=claims)


def volume(name, size, **spec):
    spec |= {"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"]}
    return manifest("v1", "PersistentVolume", name, spec=spec)


def test_each_replica_of_a_stateful_set_mounts_its_own_claim(apply):
    workloads, inventory = apply(database(2), live=[storage_class("other", default=False), storage_class()])
    assert [(each.name, each.names, each.template["spec"]["volumes"]) for each in workloads] == [
        ("db", [f"db-{n}"], [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-db-{n}"}}]) for n in (0, 1)
    ]
    claims = [(each["spec"]["storageClassName"], each["status"]["phase"]) for each in inventory.objects(CLAIM)]
    assert (claims, inventory.warnings) == ([("standard", "Pending")] * 2, [])


def test_claims_that_exist_stay_bound(apply):
    bound = manifest("v1", CLAIM, "data-db-0", spec=claim_spec(volumeName="disk"))
    for objects in ([database()], [pod("a"), manifest("v1", CLAIM, "data-db-0", spec=claim_spec())]):
        assert apply(*objects, live=[bound])[1].get(CLAIM, "data-db-0")["spec"]["volumeName"] == "disk"


def test_an_immediate_class_provisions_within_its_topologies(apply):
    zones = [{"matchLabelExpressions": [{"key": "zone", "values": ["a"]}]}]
    _, inventory = apply(database(), storage_class(mode="Immediate", allowedTopologies=zones))
    claim = inventory.get(CLAIM, "data-db-0")
    made = inventory.get("PersistentVolume", claim["spec"]["volumeName"])
    assert claim["metadata"]["annotations"] == {"pv.kubernetes.io/bind-completed": "yes"}
    assert made["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"] == [
        {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
    ]
    assert "provisions volumes before pods are placed" in inventory.warnings[0]


def test_claims_of_no_class_take_the_smallest_free_volumes_that_suit(apply):
    reserved = volume("reserved", "2Gi", claimRef={"namespace": "default", "name": "other"})
    volumes = volume("tiny", "1Gi"), volume("huge", "9Gi"), volume("snug", "2Gi"), reserved
    _, inventory = apply(database(3, size="2Gi"), *volumes)
    assert [each["spec"].get("volumeName") for each in inventory.objects(CLAIM)] == ["snug", "huge", None]
    assert inventory.warnings == [
        "new claims stay unbound: no default StorageClass applies, and no free volume suits them"
    ]


def test_a_claim_that_names_its_volume_gets_it(apply):
    claim = manifest("v1", CLAIM, "c", spec=claim_spec(volumeName="disk"))
    _, inventory = apply(pod("a"), claim, volume("disk", "1Gi"))
    assert inventory.get("PersistentVolume", "disk")["spec"]["claimRef"]["name"] == "c"


def test_an_ephemeral_claim_is_owned_by_the_new_pod_and_the_old_pods_claim_goes(apply):
    old = owned(pod("old", volumes=[ephemeral_volume()]), "Job", "web")
    old_claim = owned(manifest("v1", CLAIM, "old-scratch", spec=claim_spec()), "Pod", "old")
    job = workload("Job", pods=template(volumes=[ephemeral_volume()]), parallelism=2)
    workloads, inventory = apply(job, live=[storage_class(), old, old_claim])
    owners = {
        each["metadata"]["name"]: each["metadata"]["ownerReferences"][0]["uid"] for each in inventory.objects(CLAIM)
    }
    assert owners == {f"{each.names[0]}-scratch": each.template["metadata"]["uid"] for each in workloads}
    assert len(set(owners.values())) == 2
