"""Dynamic Resource Allocation, with the real claim controller and the optional feature gates."""

import pytest

from e2e.record.parity.dra import GATES, SERVER_FLAGS
from e2e.support import wait_for
from e2e.support.checks import devices_held_for_nobody, misallocated_devices, why_waiting
from e2e.support.cluster import Sandbox
from e2e.support.proxy import Fault
from e2e.support.scheduler import ALONE
from e2e.support.wipe import Baseline
from e2e.support.workloads import gang, queues
from shim.plugins.predicates.dra.claims import FINALIZER
from shim.sandbox.devices import (
    API,
    DRIVER,
    claim_template,
    claims,
    device,
    device_claim,
    device_class,
    device_slice,
    request,
)
from shim.sandbox.objects import GPU, HOST, node, pod

CLAIM = "ResourceClaim"


@pytest.fixture(scope="module")
def _control_plane(_control_plane):
    if not _control_plane[0].api.serves(API):
        pytest.skip(f"the server lacks {API}")
    with Sandbox(SERVER_FLAGS) as sandbox:
        yield sandbox, Baseline(sandbox.etcd)


@pytest.fixture(autouse=True)
def _sound(cluster, api):
    cluster.start_controller_manager(["resourceclaim-controller"], GATES)
    yield
    assert not misallocated_devices(api)
    wait_for(lambda: not devices_held_for_nobody(api), 20)


def opaque(text):
    return {"opaque": {"driver": DRIVER, "parameters": {"mode": text}}}


def allocation(api, name):
    return api.get(CLAIM, name).get("status", {}).get("allocation")


def devices(api, name):
    return [each["device"] for each in (allocation(api, name) or {"devices": {"results": []}})["devices"]["results"]]


def bound(api, *names):
    wait_for(lambda: api.placements().keys() >= set(names), what=f"the binding of {names}")
    return api.placements()


def test_pods_get_devices_by_template_by_a_shared_claim_and_as_an_extended_resource(api, scheduler):
    memory = {
        "memory": {"value": "8Gi", "requestPolicy": {"default": "1Gi", "validRange": {"min": "1Gi", "step": "1Gi"}}}
    }
    nic = device(
        "nic", allowMultipleAllocations=True, capacity=memory, taints=[{"key": "slow", "effect": "NoSchedule"}]
    )
    tolerations = [
        {"key": "slow", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5},
        {"operator": "Exists"},
    ]
    share = {"deviceClassName": "nic", "capacity": {"requests": {"memory": "1500Mi"}}, "tolerations": tolerations}
    listed = {"name": "net", "firstAvailable": [{"name": "two", **share, "count": 2}, {"name": "one", **share}]}
    config = [{"requests": [name], **opaque(name)} for name in ("net/two", "net/one", "net")]
    api.create_many([
        node("n1"), device_slice("n1", 2),
        device_slice("fabric", [nic], "nic.example.com", nodeName=None, allNodes=True),
        node("plugin", resources={GPU: 1}),
        device_class(extendedResourceName=GPU), device_class("nic", "nic.example.com", config=[opaque("class")]),
        claim_template("one"), device_claim("shared", listed, config=config),
    ])  # fmt: skip
    scheduler(*ALONE)
    api.create_many(pod(f"sharer-{i}", resourceClaims=claims("shared")) for i in range(10))
    api.create(pod("first", resourceClaims=claims("one", templates=True)))
    bound(api, "first", *(f"sharer-{i}" for i in range(10)))
    shared = api.get(CLAIM, "shared")
    (result,), given = shared["status"]["allocation"]["devices"]["results"], shared["status"]["allocation"]
    assert (result["request"], result["consumedCapacity"], "nodeSelector" in given) == (
        "net/one",
        {"memory": "2Gi"},
        False,
    )
    assert (
        result["shareID"] and result["tolerations"] == tolerations and shared["metadata"]["finalizers"] == [FINALIZER]
    )
    assert [(each["source"], each["opaque"]["parameters"]["mode"]) for each in given["devices"]["config"]] == [
        ("FromClass", "class"), ("FromClaim", "net/one"), ("FromClaim", "net"),
    ]  # fmt: skip

    api.create_many(pod(name, requests={GPU: 1}) for name in "ab")
    by_node = {where: name for name, where in bound(api, "a", "b").items() if name in "ab"}
    assert "extendedResourceClaimStatus" not in api.get("Pod", by_node["plugin"])["status"]
    status = api.get("Pod", by_node["n1"])["status"]["extendedResourceClaimStatus"]
    assert status["requestMappings"] == [
        {"containerName": "main", "resourceName": GPU, "requestName": "container-0-request-0"}
    ]
    assert devices(api, status["resourceClaimName"]) == ["gpu-1"]

    api.create(pod("second", resourceClaims=claims("one", templates=True)))
    wait_for(lambda: "cannot allocate all claims" in why_waiting(api, "second"))
    api.patch("Pod", by_node["n1"], {"status": {"phase": "Succeeded"}}, subresource="status")
    # In Kubernetes 1.34 the controller looks at a claim for extended resources only when that changes.
    api.patch(CLAIM, status["resourceClaimName"], {"metadata": {"labels": {"look": "again"}}})
    assert bound(api, "second")["second"] == "n1"


def test_after_a_kill_at_any_write_a_pod_is_bound_or_gives_its_devices_back(api, proxy, scheduler):
    """Each pod is stopped after another write. Those on the node `lost` can then no longer be placed."""
    steps = {
        "protected": ("PATCH", "/resourceclaims/{}$"),
        "allocated": ("PATCH", "/resourceclaims/{}/status"),
        "bound": ("POST", "/pods/{}/binding"),
        "created-gpu": ("PATCH", "/resourceclaims/{}-extended.*/status"),
        "allocated-gpu": ("PATCH", "/resourceclaims/{}-extended.*/status"),
        "named-gpu": ("PATCH", "/pods/{}/status"),
    }
    api.create(device_class(extendedResourceName=GPU))
    rules = []
    for where in ("kept", "lost"):
        api.create_many([node(where), device_slice(where, len(steps))])
        for step, (method, path) in steps.items():
            name, fault = f"{where}-{step}", Fault.SILENCE if step == "created-gpu" else Fault.DELAY_REPLY
            asks = {"requests": {GPU: 1}} if step.endswith("gpu") else {"resourceClaims": claims(name)}
            api.create_many([device_claim(name), pod(name, nodeSelector={HOST: where}, **asks)])
            rules.append(proxy.inject(fault, method=method, path=path.format(name)))

    def kill_at(rules):
        process = scheduler(*ALONE, kubeconfig=proxy.kubeconfig)
        wait_for(lambda: all(each.hits for each in rules))
        wait_for(lambda: all(it.status for it in proxy.requests if it.fault is Fault.DELAY_REPLY))
        process.kill()
        proxy.heal()
        assert not misallocated_devices(api)

    kill_at(rules)
    before = devices(api, "kept-allocated")
    api.patch("Node", "lost", {"spec": {"unschedulable": True}})
    releases = (
        ("PATCH", "/resourceclaims/lost-allocated-gpu-.*/status"),
        ("DELETE", "/resourceclaims/lost-created-gpu"),
        ("PATCH", "/resourceclaims/lost-allocated/status"),
    )
    stops = [proxy.inject(Fault.DELAY_REPLY, method=method, path=path) for method, path in releases]
    kill_at([*stops, proxy.inject(Fault.SILENCE, method="DELETE", path="/resourceclaims/lost-named-gpu")])

    scheduler(*ALONE)
    assert {*bound(api, *(f"kept-{step}" for step in steps))} == {"lost-bound", *(f"kept-{step}" for step in steps)}
    assert devices(api, "kept-allocated") == before
    wait_for(
        lambda: (
            not [
                each
                for each in api.list(CLAIM)
                if "lost" in each["metadata"]["name"] and "ownerReferences" in each["metadata"]
            ]
        )
    )
    assert "extendedResourceClaimStatus" not in api.get("Pod", "lost-named-gpu")["status"]


def test_a_pod_yields_a_device_that_another_scheduler_has_allocated_meanwhile(api, proxy, scheduler):
    api.create_many([device_class(), node("n1"), device_slice("n1", 2), device_claim("ours")])
    scheduler(*ALONE, kubeconfig=proxy.kubeconfig)
    held = proxy.inject(Fault.DELAY, method="PATCH", path="/resourceclaims/ours/status")
    api.create(pod("a", resourceClaims=claims("ours")))
    wait_for(lambda: held.hits)
    results = [{"request": "gpu", "driver": DRIVER, "pool": "n1", "device": "gpu-0"}]
    api.create(device_claim("theirs") | {"status": {"allocation": {"devices": {"results": results}}}})
    proxy.remove(held)
    bound(api, "a")
    assert devices(api, "ours") == ["gpu-1"]


def test_a_gang_waits_for_its_devices_to_be_attached_and_gives_all_back_if_one_fails(api, scheduler):
    def report(name, condition):
        status = {"driver": DRIVER, "pool": "n1", "device": devices(api, name)[0]}
        true = {
            "type": condition,
            "status": "True",
            "reason": "Driver",
            "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }
        api.patch(CLAIM, name, {"status": {"devices": [status | {"conditions": [true]}]}}, subresource="status")

    def made():
        found = [each["metadata"]["name"] for each in api.list(CLAIM) if each.get("status", {}).get("allocation")]
        return found if len(found) == 2 else None

    attachable = [
        device(f"gpu-{i}", bindingConditions=["Attached"], bindingFailureConditions=["Failed"]) for i in range(2)
    ]
    api.create_many([device_class(), node("n1"), device_slice("n1", attachable), claim_template("one", request())])
    api.create_many(gang("job", 2, resourceClaims=claims("one", templates=True)))
    scheduler(*ALONE)
    first, second = wait_for(made)
    assert allocation(api, first)["allocationTimestamp"] and not api.placements()
    api.patch("Node", "n1", {"spec": {"unschedulable": True}})
    report(first, "Attached")
    report(second, "Failed")
    wait_for(lambda: not allocation(api, first) and not allocation(api, second))
    assert not api.placements()

    api.patch("Node", "n1", {"spec": {"unschedulable": False}})
    for name in wait_for(made):
        report(name, "Attached")
    wait_for(lambda: len(api.placements()) == 2)


def test_a_limit_holds_and_a_guarantee_is_reclaimed_from_claims(api, scheduler):
    limited = {"name": "a", "resources": {"max": {GPU: "2"}}}
    owed = {"name": "b", "resources": {"guaranteed": {GPU: "2"}}, "properties": {"preemption.delay": "1ms"}}
    objects = node("n1"), device_slice("n1", 3), device_class(extendedResourceName=GPU), claim_template("one")
    api.create_many([*objects, queues(limited, owed)])
    process = scheduler(*ALONE)

    def create(*names):
        asks = {"resourceClaims": claims("one", templates=True), "terminationGracePeriodSeconds": 0}
        api.create_many(pod(name, labels={"queue": f"root.{name[0]}"}, **asks) for name in names)

    create("a1", "a2")
    bound(api, "a1", "a2")
    create("a3")
    wait_for(lambda: f"uses 2 of at most 2 {GPU}" in why_waiting(api, "a3"))
    create("b1", "b2")
    assert sorted(name[0] for name in bound(api, "b1", "b2")) == ["a", "b", "b"]
    assert not process.discrepancies()


def test_a_member_takes_over_its_placeholders_device(api, scheduler):
    api.create_many([node("n1"), device_slice("n1", 2), device_class(), claim_template("one")])
    scheduler(*ALONE)
    first, second = gang("job", 2, resourceClaims=claims("one", templates=True))
    api.create(first)
    wait_for(lambda: len(api.placements()) == 2)
    api.create(pod("rival", resourceClaims=claims("one", templates=True)))
    wait_for(lambda: "cannot allocate all claims" in why_waiting(api, "rival"))
    api.create(second)
    names = {each["metadata"]["name"] for each in (first, second)}
    assert bound(api, *names).keys() == names
