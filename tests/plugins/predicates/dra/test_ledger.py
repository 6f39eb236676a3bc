"""Which claim has which device, as pods are assumed, bound, taken off their nodes and removed."""

from msgspec.structs import replace

from shim.cache.pod_info import NOMINATED
from shim.plugins.predicates.dra import verdicts
from shim.sandbox.devices import DRIVER, claims, device, device_claim, device_slice, request
from shim.sandbox.objects import manifest, node, pod
from tests.plugins.predicates.dra.cluster import CLAIM, DeviceCluster, allocated, claimant, with_uid


def one_gpu(*objects):
    return DeviceCluster(node("n1"), device_slice("n1", 1), *objects)


def user(name, claim, **spec):
    return with_uid(pod(name, resourceClaims=claims(claim), **spec))


def replica(name, *requests):
    """A pod and the claim that the controller has made for it."""
    made, owner = device_claim(f"{name}-x", *requests), {"kind": "Pod", "name": name, "uid": name, "controller": True}
    made["metadata"]["ownerReferences"] = [owner]
    status = {"resourceClaimStatuses": [{"name": "c0", "resourceClaimName": f"{name}-x"}]}
    return with_uid(pod(name, resourceClaims=claims("template", templates=True))) | {"status": status}, made


def test_a_device_counts_once_from_the_choice_to_the_claims_status():
    cluster = one_gpu(device_claim("c"), user("a", "c"), *claimant("b"))
    cluster.assume("a")
    assert (cluster.in_use(), cluster.fits("b")) == ({"n1/gpu-0": 1}, [])
    cluster.add(allocated(device_claim("c"), "n1", "gpu-0", users="a"))
    assert cluster.in_use() == {"n1/gpu-0": 1}
    cluster.bind("a", "n1")
    cluster.delete("a")
    assert (cluster.in_use(), cluster.fits("b")) == ({"n1/gpu-0": 1}, [])
    cluster.add(device_claim("c"))
    assert (cluster.in_use(), cluster.fits("b")) == ({}, ["n1"])
    cluster.check()


def test_pods_that_share_a_claim_follow_the_first_and_keep_its_devices_when_it_is_forgotten():
    cluster = one_gpu(node("n2"), device_slice("n2", 1), device_claim("c"), user("a", "c"), user("b", "c"))
    cluster.assume("a", "n2")
    assert cluster.assume("b") == "n2"
    cluster.forget("a")
    assert cluster.in_use() == {"n2/gpu-0": 1}
    cluster.forget("b")
    assert cluster.in_use() == {}


def test_a_claim_takes_no_more_than_256_pods():
    users = [f"u{i}" for i in range(255)]
    cluster = one_gpu(allocated(device_claim("c"), "n1", "gpu-0", users=users), user("a", "c"), user("b", "c"))
    cluster.assume("a")
    assert 'resourceclaim "c" is in use by 256 pods' in cluster.explain("b").message


def test_victims_free_a_device_on_a_fork_once_the_last_has_gone_and_a_nomination_holds_it():
    shared = allocated(device_claim("c"), "n1", "gpu-0", users="ab")
    users = (user(name, "c", nodeName="n1") for name in "ab")
    cluster = one_gpu(shared, *users, *claimant("urgent"), *claimant("other"))
    fork, select = cluster.state.fork(), cluster.evaluator.select
    fork.unassign([cluster.entry("a")])
    assert not select(fork, cluster.entry("urgent"))
    fork.unassign([cluster.entry("b")])
    nominee = replace(select(fork, cluster.entry("urgent")), status=NOMINATED)
    assert cluster.fits("urgent") == []

    planned = cluster.state.fork()
    planned.put(nominee)
    assert cluster.context.assume(cluster.state, planned)
    cluster.remove([cluster.entry("a"), cluster.entry("b")])
    assert (cluster.in_use(), cluster.fits("other"), cluster.fits("urgent")) == ({"n1/gpu-0": 1}, [], ["n1"])
    cluster.check()


def test_replicas_wait_as_one_group_and_like_nodes_are_searched_once(monkeypatch):
    searches, allocate = [], verdicts.allocate
    monkeypatch.setattr(verdicts, "allocate", lambda *args: searches.append(1) or allocate(*args))
    gpus = {f"n{i}": [device(f"gpu-{j}", {"uuid": f"{i}-{j}"}) for j in range(2)] for i in range(10)}
    cluster = DeviceCluster(*(each for name in gpus for each in (node(name), device_slice(name, gpus[name]))))
    pods, made = zip(*(replica(f"p{i}") for i in range(30)), strict=True)
    cluster.add(*pods)
    assert not cluster.schedule()
    cluster.add(*made)
    assert len(cluster.schedule()) == len(cluster.in_use()) == 20
    assert (len(searches), len(cluster.planner.queue.unschedulable)) == (4, 1)  # one asks if evictions could help
    cluster.check()


def test_a_replica_whose_claim_differs_or_is_missing_holds_up_no_other():
    cluster = one_gpu(*replica("a", request(count=2)), replica("b")[0], *replica("c"))
    assert [each.pod.name for each in cluster.schedule()] == ["c"]


def test_a_waiting_pod_is_woken_by_a_slice_and_by_a_deallocation():
    cluster = DeviceCluster(node("n1"), *claimant("a"), *claimant("b"))
    for change, placed in (
        (lambda: None, []),
        (lambda: cluster.add(device_slice("n1", 1)), ["a"]),
        (lambda: cluster.remove([cluster.entry("a")]), ["b"]),
    ):
        change()
        assert [each.pod.name for each in cluster.schedule()] == placed


def test_only_a_pools_newest_generation_counts_and_only_once_it_is_whole_and_valid():
    def part(name, generation, count, *devices):
        pool = {"name": "n1", "generation": generation, "resourceSliceCount": count}
        return device_slice("n1", list(map(device, devices)), pool=pool) | {"metadata": {"name": name}}

    cluster = DeviceCluster(
        node("n1"), part("old", 1, 1, "x"), *claimant("a"), *claimant("all", request(allocationMode="All"))
    )
    assert cluster.fits("a") == cluster.fits("all") == ["n1"]
    cluster.add(part("new-1", 2, 2, "y"))
    assert cluster.fits("a") == []
    cluster.add(device_slice("other", 1, nodeName="n1"))
    assert (cluster.fits("a"), cluster.fits("all")) == (["n1"], [])
    cluster.delete(f"other.{DRIVER}", kind="ResourceSlice")
    cluster.add(part("new-2", 2, 2, "y"))
    assert cluster.fits("a") == []
    cluster.add(part("new-2", 2, 2, "z"))
    cluster.assume("all")
    assert cluster.results("all") == [[("gpu", "y"), ("gpu", "z")]]
    cluster.check()


def test_a_rule_taints_the_devices_that_it_selects():
    def rule(effect, **selection):
        spec = {"deviceSelector": selection, "taint": {"key": "hot", "effect": effect}}
        return manifest("resource.k8s.io/v1", "DeviceTaintRule", "rule", spec=spec)

    tolerant = claimant("tolerant", request(tolerations=[{"key": "hot", "operator": "Exists"}]))
    cluster = one_gpu(node("n2"), device_slice("n2", 1), *claimant("a"), *tolerant)
    for added, fits in ((rule("NoSchedule", pool="n1"), ["n2"]), (rule("None"), ["n1", "n2"]), (rule("NoExecute"), [])):
        cluster.add(added)
        assert (cluster.fits("a"), cluster.fits("tolerant")) == (fits, ["n1", "n2"])


def test_the_node_with_the_earlier_alternative_wins():
    alternatives = [
        {"name": name, "deviceClassName": "gpu", "count": count} for name, count in (("two", 2), ("one", 1))
    ]
    cluster = one_gpu(
        node("n2"), device_slice("n2", 2), *claimant("a", {"name": "gpu", "firstAvailable": alternatives})
    )
    assert cluster.scores("a", "dynamic resources") == {"n2": 200, "n1": 174}


def test_what_is_not_implemented_or_past_a_limit_is_named():
    cluster = one_gpu(*claimant("a", request(derivedAttributes=[{}])), *claimant("b", request(count=33)))
    assert "has derivedAttributes, which this scheduler does not support" in cluster.explain("a").message
    assert "asks for 33 devices; the limit is 32" in cluster.explain("b").message
    cluster.delete("a", kind=CLAIM)
    assert 'could not find ResourceClaim "default/a"' in cluster.explain("a").message


def test_a_pod_that_names_its_claim_as_kubernetes_1_30_does_fits_nowhere():
    cluster = one_gpu(pod("old", resourceClaims=[{"name": "gpu", "source": {"resourceClaimName": "c"}}]), pod("plain"))
    assert (cluster.fits("old"), cluster.fits("plain")) == ([], ["n1"])
