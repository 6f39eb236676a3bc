"""How large a pod is, and what that leaves of its node."""

import pytest

from shim.sandbox.objects import GPU, container, node, pod
from tests.evaluating import EvaluatedCluster
from tests.queues.files import file, queue


def sidecar(cpu):
    return container("sidecar", cpu, restartPolicy="Always")


def cpu_charged(manifest, **status):
    cluster = EvaluatedCluster(node("n1", 100), manifest | {"status": status})
    cluster.bind("a", "n1")
    cluster.check()
    return cluster.used("n1")


def test_a_large_init_container_counts_also_after_it_has_finished():
    manifest = pod("a", 1, initContainers=[container("init", 6)])
    ended = {"name": "init", "resources": {}, "state": {"terminated": {"exitCode": 0}}}
    assert cpu_charged(manifest) == cpu_charged(manifest, phase="Running", initContainerStatuses=[ended]) == 6000


@pytest.mark.parametrize(("overhead", "extra"), [(None, 0), ({"cpu": "250m"}, 250)])
@pytest.mark.parametrize(
    ("first", "expected"), [([sidecar(1), container("init", 3)], 4000), ([container("init", 3), sidecar(1)], 3000)]
)
def test_an_init_container_joins_only_the_sidecars_before_it(first, expected, overhead, extra):
    assert cpu_charged(pod("a", 2, initContainers=first, overhead=overhead)) == expected + extra


def test_pod_level_requests_replace_only_cpu_memory_and_huge_pages():
    own = {"hugepages-2Mi": 2, GPU: 1, "ephemeral-storage": 1}
    whole = {"requests": dict.fromkeys(("cpu", "memory", *own), "4")}
    cluster = EvaluatedCluster(node("n1"), pod("a", 1, 1, requests=own, resources=whole, nodeName="n1"))
    assert cluster.state.nodes.by_name["n1"].used == {**own, "cpu": 4000, "memory": 4, "hugepages-2Mi": 4, "pods": 1}
    cluster.check()


@pytest.mark.parametrize(
    ("spec", "allocated", "actual", "reason", "expected"),
    [(1, 4, 2, "Deferred", 4000), (64, 2, 2, "Deferred", 64000), (64, 2, 2, "Infeasible", 2000)],
)
def test_a_resize_counts_the_most_that_the_pod_may_hold(spec, allocated, actual, reason, expected):
    held = {"name": "main", "allocatedResources": {"cpu": allocated}, "resources": {"requests": {"cpu": actual}}}
    pending = {"type": "PodResizePending", "status": "True", "reason": reason}
    assert cpu_charged(pod("a", spec), containerStatuses=[held], conditions=[pending]) == expected


def test_requests_are_added_exactly_and_rounded_up_once():
    assert cpu_charged(pod("a", containers=[container(name, "0.1m") for name in "xyz"])) == 1


def test_a_pod_without_requests_still_needs_a_slot():
    cluster = EvaluatedCluster(node("n1", pods=3), *(pod(name, nodeName="n1") for name in "xyz"), pod("a"))
    assert (cluster.best("a"), cluster.explain("a").rejected) == (None, {"n1": ["Too many pods"]})
    cluster.check()


@pytest.mark.parametrize("phase", ["Succeeded", "Failed", None])
def test_a_terminating_pod_counts_until_it_is_gone_or_terminal(phase):
    cluster = EvaluatedCluster(node("n1"), pod("old", 8, nodeName="n1"), pod("a", 1))
    cluster.patch("old", metadata={"deletionTimestamp": "2027-01-01T00:00:00Z"})
    assert cluster.best("a") is None
    if phase:
        cluster.patch("old", status={"phase": phase})
    else:
        cluster.delete("old")
    assert cluster.best("a") == "n1"
    cluster.check()


def test_a_bad_quantity_stops_only_its_own_pod_or_node():
    cluster = EvaluatedCluster(node("bad", memory="1K"), node("good"), pod("typo", memory="1K"), pod("a"))
    assert "the pod cannot be read: '1K' is not a quantity" in cluster.explain("typo").message
    assert (cluster.best("typo"), cluster.best("a")) == (None, "good")
    assert cluster.explain("a").rejected == {"bad": ["node(s) had allocatable resources that cannot be read"]}
    cluster.check()


@pytest.mark.parametrize("resource", ["cpu", "memory", GPU])
def test_a_vast_request_waits_and_no_total_wraps(resource):
    def asking(name, amount, **spec):
        return pod(name, requests={"cpu": 1, "memory": 1, resource: amount}, guaranteed=True, **spec)

    cluster = EvaluatedCluster(node("n1", resources={GPU: 1}), asking("vast", "50E"), asking("small", 1))
    assert (cluster.best("vast"), cluster.explain("vast").rejected) == (None, {"n1": [f"Insufficient {resource}"]})
    for name in "xyz":
        cluster.add(asking(name, "50E", nodeName="n1"))
        assert cluster.best("small") is None
        cluster.check()
    cluster.delete(*"xyz")
    assert cluster.best("small") == "n1"
    cluster.check()


def test_a_vast_queue_limit_is_kept_exactly():
    queues = file(queue("team", max={"memory": "1E"}))
    cluster = EvaluatedCluster(node("n1"), pod("a", memory="1Gi", labels={"queue": "root.team"}), queues=queues)
    cluster.assume("a")
    accounts = cluster.state.quotas
    assert accounts.queues["root.team"].max["memory"] - accounts.usage_of("root.team").used["memory"] == 10**18 - 2**30
    cluster.check()


def test_a_request_of_zero_takes_no_room_but_reaches_the_kubelets_managers():
    signature = (
        EvaluatedCluster(pod("a", 1, 1, requests={GPU: 0, "hugepages-2Mi": 0}, guaranteed=True))
        .entry("a")
        .pod.signature
    )
    assert dict(signature.requests) == {"cpu": 1000, "memory": 1, "pods": 1}
    (main,) = signature.numa_request.containers
    assert (main.devices, main.memory) == (((GPU, 0),), (("hugepages-2Mi", 0), ("memory", 1)))


@pytest.mark.parametrize(
    ("spec", "allocated", "actual", "reason", "expected"),
    [(1, 4, 2, "Deferred", 4000), (1, 2, 3, "", 3000), (64, 2, 2, "Deferred", 64000), (64, 2, 2, "Infeasible", 2000)],
)
def test_a_resize_at_pod_level_counts_likewise(spec, allocated, actual, reason, expected):
    held = {"allocatedResources": {"cpu": allocated}, "resources": {"requests": {"cpu": actual}}}
    pending = {"type": "PodResizePending", "status": "True", "reason": reason}
    assert cpu_charged(pod("a", 1, resources={"requests": {"cpu": spec}}), conditions=[pending], **held) == expected


def test_before_1_33_an_infeasible_resize_is_a_field_of_the_status():
    held = {"name": "main", "resources": {"requests": {"cpu": 2}}}
    assert cpu_charged(pod("a", 64), containerStatuses=[held], resize="Infeasible") == 2000


def test_what_claims_take_of_the_node_is_added_unless_pod_level_requests_cover_it():
    overhead = [{"name": "cpu", "perPod": "100m", "perContainer": "10m"}]
    newer = {"containers": ["x", "y"], "mapping": [{"name": "cpu", "quantity": "4"}], "overhead": overhead}
    status = {"nodeAllocatableResourceClaimStatuses": [{"resources": {"cpu": "2"}}, newer]}
    assert cpu_charged(pod("a", 1), **status) == 7120
    assert cpu_charged(pod("a", 1, resources={"requests": {"cpu": 8}}), **status) == 8000
