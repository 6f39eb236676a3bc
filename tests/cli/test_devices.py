"""`dry-run`, `explain`, `topology` and `dump` on a cluster with DRA devices."""

import json
import textwrap

import pytest

from shim.offline.cluster_objects import Gap
from shim.offline.dump import dump
from shim.plugins.predicates.dra.claims import EXTENDED_RESOURCE_CLAIM
from shim.sandbox.devices import (
    DRIVER,
    claim_template,
    claims,
    device,
    device_claim,
    device_class,
    device_slice,
    request,
)
from shim.sandbox.objects import GPU, manifest, node, pod
from tests.offline.builders import inventory_of, owned, replica, template, workload
from tests.plugins.predicates.dra.cluster import allocated, claimant, with_uid
from tests.test_docs import FENCE, ROOT

EXAMPLES = ROOT / "examples/dra"
EXPECTED = {
    "gpu-by-model.yaml": {"train": ["gpu-1"]},
    "mig-slice.yaml": {"notebook": ["gpu-3-mig-2g10gb"]},
    "shared-gpu.yaml": {"serve-a": ["gpu-0"], "serve-b": ["gpu-0"]},
    "gpu-beside-nic.yaml": {"worker": ["gpu-2", "ib0"]},
}
OWN, FROM_TEMPLATE = f'device.attributes["{DRIVER}"]', claims("gpu", templates=True)


def site(name="n1", devices=2, **spec):
    return node(name), device_slice(name, devices, **spec)


def web(replicas, scheduler="shim-scheduler", **spec):
    return workload(replicas=replicas, pods=template(resourceClaims=FROM_TEMPLATE, schedulerName=scheduler), **spec)


def running(body, gpu):
    """The pod, and the claim that it got from the template."""
    body, name = with_uid(body), body["metadata"]["name"]
    claim = allocated(device_claim(f"{name}-x"), body["spec"]["nodeName"], gpu, users=[name])
    claim["metadata"]["ownerReferences"] = [{"kind": "Pod", "name": name, "uid": name, "controller": True}]
    body["spec"]["resourceClaims"] = FROM_TEMPLATE
    statuses = [{"name": "c0", "resourceClaimName": f"{name}-x"}]
    return body | {"status": {"phase": "Running", "resourceClaimStatuses": statuses}}, claim


def places(result):
    return sorted((each["node"], it["device"]) for each in result.json["placed"] for it in each["devices"])


def reasons(result):
    return [each["reason"] for each in result.json["waiting"]]


@pytest.mark.parametrize("name", EXPECTED)
def test_the_examples_get_the_devices_that_they_are_about(shim, name):
    result = shim(f"dry-run -o json --cluster {EXAMPLES}/cluster.yaml -f {EXAMPLES}/{name}")
    got = {
        it["pod"].removeprefix("default/"): [each["device"] for each in it["devices"]] for it in result.json["placed"]
    }
    assert (result.code, result.err, got) == (0, "", EXPECTED[name])


def test_the_manual_quotes_the_examples():
    files = "".join((EXAMPLES / name).read_text() for name in EXPECTED)
    quotes = [block[2] for block in FENCE.finditer((ROOT / "docs/dra.md").read_text()) if block[1] == "yaml"]
    assert len(quotes) >= len(EXPECTED)
    assert [it for it in quotes if not any(textwrap.indent(it, " " * depth) in files for depth in range(8))] == []


def test_each_replica_gets_a_claim_of_its_own(shim):
    result = shim("dry-run -o json", cluster=[device_class(), *site()], new=[claim_template("gpu"), web(3)])
    assert (places(result), reasons(result)) == ([("n1", "gpu-0"), ("n1", "gpu-1")], ["Unschedulable"])
    text = shim("dry-run", cluster=[device_class(), *site(), claim_template("gpu")], new=[web(1)]).words
    assert f"{DRIVER} devices 0 of 2 0% 1 of 2 50%" in text


def test_a_missing_template_is_named(shim):
    result = shim("dry-run", cluster=[device_class(), *site()], new=[web(1)])
    assert (result.code, "no ResourceClaimTemplate default/gpu" in result.err) == (1, True)


def test_what_another_schedulers_pod_is_given_is_not_given_again(shim):
    near = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [near]}}
    new = [
        claim_template("gpu"),
        web(1, "default-scheduler"),
        pod("b", resourceClaims=FROM_TEMPLATE, affinity=affinity),
    ]
    result = shim("dry-run -o json", cluster=[device_class(), *site()], new=new)
    assert places(result) == [("n1", "gpu-0"), ("n1", "gpu-1")]


@pytest.mark.parametrize(("gpus", "unavailable", "waits"), [(1, 0, ["RolloutStalled"]), (1, 1, []), (2, 0, [])])
def test_a_rolling_update_needs_a_device_beside_those_of_its_old_pods(shim, gpus, unavailable, waits):
    cluster = [device_class(), claim_template("gpu"), *site(devices=gpus), *running(replica("old"), "gpu-0")]
    new = web(1, strategy={"rollingUpdate": {"maxUnavailable": unavailable}})
    assert reasons(shim("dry-run -o json", cluster=cluster, new=[new])) == waits


def test_applying_a_claim_again_leaves_its_devices_taken(shim):
    held = allocated(device_claim("c"), "n1", "gpu-0", users="a")
    cluster = [device_class(), *site(), held, with_uid(pod("a", nodeName="n1", resourceClaims=claims("c")))]
    assert places(shim("dry-run -o json", cluster=cluster, new=[device_claim("c"), *claimant("b")])) == [
        ("n1", "gpu-1")
    ]


@pytest.mark.parametrize("key", ["gpu.deviceclass.resource.k8s.io/devices", "count/resourceclaims.resource.k8s.io"])
def test_a_resource_quota_refuses_claims(shim, key):
    quota = manifest("v1", "ResourceQuota", "q", spec={"hard": {key: "2"}})
    cluster = [device_class(), claim_template("gpu"), *site(devices=8), quota, device_claim("old")]
    assert reasons(shim("dry-run -o json", cluster=cluster, new=[web(3)])) == ["Refused"] * 2


def test_a_drained_pod_gets_a_new_claim_and_a_shared_claim_moves_with_its_pods(shim):
    sharers = [with_uid(replica(name, resourceClaims=claims("c"))) for name in "ab"]
    cluster = [device_class(), claim_template("gpu"), *site(), *site("n2"), *running(replica("own"), "gpu-0"), *sharers]
    cluster.append(allocated(device_claim("c"), "n1", "gpu-1", users="ab"))
    result = shim("dry-run -o json --drain n1", cluster=cluster)
    got = {each["pod"][8:]: (each["node"], each["devices"][0]["device"]) for each in result.json["placed"]}
    assert got["a"] == got["b"] and {got["a"], got["own"]} == {("n2", "gpu-0"), ("n2", "gpu-1")}
    assert f"{DRIVER} devices 2 of 4 50% 2 of 2 100%" in shim("dry-run --drain n1", cluster=cluster).words


def test_a_copy_of_a_node_has_its_devices_healthy_and_free_but_for_its_daemons(shim):
    sick = device("gpu-2", taints=[{"key": "xid", "effect": "NoSchedule"}])
    pool = {"name": "rack", "generation": 2, "resourceSliceCount": 2}
    daemon, claim = running(owned(pod("agent", nodeName="n1"), "DaemonSet", "agent"), "gpu-0")
    claim["status"]["allocation"]["devices"]["results"][0]["pool"] = "rack"
    cluster = [device_class(), *site("n1", [device("gpu-0"), device("gpu-1"), sick], pool=pool), daemon, claim]
    cluster += [node("n2"), device_slice("n2", [device("far")], pool=pool)]
    result = shim("dry-run -o json --add-nodes 1:n1", cluster=cluster, new=[claim_template("gpu"), web(5)])
    assert places(result) == [("n1", "gpu-1"), ("n1-copy-1", "gpu-1"), ("n1-copy-1", "gpu-2"), ("n2", "far")]


def test_where_claims_cannot_be_read_no_device_is_sure_to_be_free(shim):
    inventory = inventory_of(device_class(), *site())
    inventory.missing.append(Gap("ResourceClaim", "403 Forbidden", "devices may be taken for free"))
    cluster = json.loads(b"".join(dump(inventory)))["items"]
    assert reasons(shim("dry-run -o json", cluster=cluster, new=claimant("a"))) == ["Uncertain"]


def test_a_dump_has_no_drivers_configuration_and_gives_the_same_answer(shim):
    config = [{"opaque": {"driver": DRIVER, "parameters": {"password": "hunter2"}}}]
    body, held = running(replica("old", "other"), "gpu-0")
    held["spec"]["devices"]["config"] = held["status"]["allocation"]["devices"]["config"] = config
    status = {"data": {"key": "hunter2"}, "networkData": {"ips": ["hunter2"]}, "conditions": [{"message": "hunter2"}]}
    held["status"]["devices"] = [{"driver": DRIVER, "pool": "n1", "device": "gpu-0", **status}]
    stamp = claim_template("gpu", config=config)
    stamp["spec"]["metadata"] = {"annotations": {"note": "hunter2"}}
    cluster = [device_class(config=config), stamp, *site(), body, held]
    text = b"".join(dump(inventory_of(*cluster))).decode()
    assert "hunter2" not in text and "opaque" not in text
    whole, dumped = (
        shim("dry-run -o json", cluster=each, new=[web(2)]) for each in (cluster, json.loads(text)["items"])
    )
    assert places(whole) == places(dumped) == [("n1", "gpu-1")]


def memory(size, **fields):
    return {"capacity": {"memory": {"value": size}}, **fields}


def draws(size):
    return {"consumesCounters": [{"counterSet": "card", "counters": {"slices": {"value": size}}}]}


MIXED = [
    device("taken", {"model": "h100", "root": 0}, **draws("4")),
    device("a", {"model": "h100", "root": 0}, **memory("80Gi")),
    device("b", {"model": "a100", "root": 1}, **memory("40Gi")),
    device("sick", {"model": "t4"}, taints=[{"key": "xid", "effect": "NoSchedule"}]),
    device("half", {"model": "mig"}, **draws("4")),
]
H100, MIG, T4, A100 = (f'{OWN}.model == "{model}"' for model in ("h100", "mig", "t4", "a100"))
ALTERNATIVES = [{"name": name, **request(where=text)["exactly"]} for name, text in (("x", "false"), ("y", T4))]


def mixed(*objects):
    counters = [{"name": "card", "counters": {"slices": {"value": "7"}}}]
    holder = allocated(device_claim("held"), "n1", "taken", users=["owner"])
    return [device_class(), device_class("nic", "net"), *site("n1", MIXED, sharedCounters=counters), holder, *objects]


@pytest.mark.parametrize(
    ("requests", "constraints", "words"),
    [
        ([request(of="nic")], [], "request gpu needs 1: 0 in class nic"),
        ([request(where=H100, count=3)], [], f"request gpu needs 3: 5 in class gpu, 2 pass selector #0 ({H100})"),
        ([request(where=H100, count=2)], [], f"2 pass selector #0 ({H100}), 1 free"),
        (
            [request(where=H100, allocationMode="All")],
            [],
            f"that match: 5 in class gpu, 2 pass selector #0 ({H100}), 1 free",
        ),
        ([request(count=2, capacity={"requests": {"memory": "50Gi"}})], [], "5 in class gpu, 1 have the capacity"),
        ([request(where=T4)], [], "0 have no taint that it does not tolerate"),
        ([request(where=MIG)], [], "1 free, 0 have their shared counters left"),
        ([request()], [{"matchAttribute": "x.io/y"}], "0 have the attribute x.io/y"),
        ([request("one", where=A100), request("two", where=A100)], [], "at once; request one needs 1"),
        (
            [request(count=2)],
            [{"matchAttribute": f"{DRIVER}/root"}],
            f"no free devices meet matchAttribute {DRIVER}/root",
        ),
        ([{"name": "gpu", "firstAvailable": ALTERNATIVES}], [], "0 pass selector #0 (false); request gpu/y needs 1"),
    ],
)
def test_explain_names_what_fails_and_counts_the_devices(shim, requests, constraints, words):
    cluster = mixed(*claimant("a", *requests, constraints=constraints))
    detail = shim("explain -o json", cluster=cluster).json["pods"][0]["details"]["n1"]
    assert detail.startswith("claim a: ") and words in detail


def test_explain_names_claims_that_compete_or_are_out_of_reach(shim):
    two = [device_claim(name, request(where=A100)) for name in "xy"]
    pods = [pod("a", resourceClaims=claims("x", "y")), pod("b", resourceClaims=claims("held"))]
    a, b = shim("explain -o json a b", cluster=mixed(node("n2"), *two, *pods)).json["pods"]
    assert a["details"]["n1"] == "the claims x, y each fit alone, but need the same devices"
    assert b["details"] == {"n2": f"claim held is allocated already, from {DRIVER}/n1, out of its reach"}
    assert b["devices"] == [{"claim": "held", "request": "gpu", "driver": DRIVER, "pool": "n1", "device": "taken"}]


def test_the_node_that_has_the_devices_is_the_nearest_miss(shim):
    cluster = mixed(*(node(f"cpu-{i}") for i in range(9)), *claimant("a", request(where=H100, count=2)))
    words = shim("explain", cluster=cluster).words
    assert "claims 2 of class gpu" in words and "Nearest misses n1 claim a: request gpu needs 2" in words


def test_a_running_pod_is_judged_as_if_its_claims_were_new(shim):
    plain = with_uid(pod("plain", nodeName="n1", requests={GPU: 1}))
    _, made = running(pod("plain", nodeName="n1"), "gpu-1")
    made["metadata"]["annotations"] = {EXTENDED_RESOURCE_CLAIM: "true"}
    cluster = [
        device_class(extendedResourceName=GPU),
        *site(),
        *site("n2"),
        *running(replica("a"), "gpu-0"),
        plain,
        made,
    ]
    assert [sorted(it["fits"]) for it in shim("explain -o json a plain", cluster=cluster).json["pods"]] == [
        ["n1", "n2"]
    ] * 2


def test_topology_says_which_claim_holds_which_device(shim):
    broken = device_slice("n1", 1, "net", pool={"name": "n1", "generation": 1, "resourceSliceCount": 2})
    assert shim("topology n1", cluster=mixed(broken)).words.endswith(
        f"Driver {DRIVER} 1 of 5 devices claimed taken claim default/held, for owner a, b free sick tainted: xid "
        "half overlaps a claimed device The pool net/n1 is incomplete or invalid, so none of its devices is allocated."
    )
