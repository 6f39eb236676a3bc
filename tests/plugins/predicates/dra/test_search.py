"""The search against brute force, and claims that a plain search would take hours to refuse."""

from random import Random

import pytest

from shim.sandbox.devices import DRIVER, claims, device, device_claim, device_slice, request
from shim.sandbox.objects import node, pod
from tests.plugins.predicates.dra.cluster import CLAIM, DeviceCluster, allocated, claimant
from tests.plugins.predicates.dra.reference import first_allocation

COLORS = ("red", "blue")
ROOTS = (
    [{"int": 0}] * 3
    + [{"int": 1}] * 3
    + [{"int": 2}, {"bool": True}, {"string": "1"}, {"ints": [0, 1]}, {"ints": [1, 2]}]
)
POLICIES = (
    {},
    {"default": 2, "validValues": [2, 4]},
    {"default": 1, "validRange": {"min": 1, "max": 5, "step": 2}},
)


def slices_of(name, value):
    return {"counterSet": name, "counters": {"slices": {"value": value}}}


def counter_set(name, value):
    return {"name": name, "counters": {"slices": {"value": value}}}


def random_pool(rng):
    devices, partitioned = [], rng.random() < 0.4
    for number in range(rng.randint(3, 6)):
        if devices and rng.random() < 0.4:
            devices.append(devices[-1] | {"name": f"d{number}"})
            continue
        attributes = {"color": rng.choice(COLORS)} | ({"root": rng.choice(ROOTS)} if rng.random() < 0.95 else {})
        drawn = device(f"d{number}", attributes, capacity={"memory": {"value": rng.choice([4, 8])}})
        if rng.random() < 0.25:
            drawn["allowMultipleAllocations"] = True
            drawn["capacity"]["memory"]["requestPolicy"] = rng.choice(POLICIES)
        if partitioned:
            drawn["consumesCounters"] = [slices_of(each, rng.randint(1, 3)) for each in rng.choice(["a", "b", "ab"])]
        if rng.random() < 0.1:
            drawn["taints"] = [{"key": "hot", "effect": "NoSchedule"}]
        devices.append(drawn)
    return {"devices": devices, "sharedCounters": [counter_set(name, rng.randint(3, 7)) for name in "ab"]}


def random_request(rng, name, may_administer):
    where = f'device.attributes["{DRIVER}"].color == "{rng.choice(COLORS)}"' * (rng.random() < 0.4)
    fields = {"allocationMode": "All"} if rng.random() < 0.1 else {"count": rng.choice([1, 1, 1, 2, 2, 3])}
    fields |= {"capacity": {"requests": {"memory": rng.randint(1, 6)}}} if rng.random() < 0.4 else {}
    fields |= {"tolerations": [{"operator": "Exists"}]} if rng.random() < 0.3 else {}
    fields |= {"adminAccess": True} if may_administer and rng.random() < 0.1 else {}
    return request(name, where=where, **fields)


def random_claim(rng, size):
    requests = []
    for name in "xyz"[:size]:
        alternatives = [{"name": each, **random_request(rng, each, False)["exactly"]} for each in "pq"]
        listed = rng.random() < 0.3
        requests.append({"name": name, "firstAvailable": alternatives} if listed else random_request(rng, name, True))
    kinds = [rng.choice(["matchAttribute", "distinctAttribute"]) for _ in range(rng.choice([0, 0, 1, 1, 2]))]
    scopes = [[], [], ["x"], ["x/p", "y"]]
    rules = [{kind: f"{DRIVER}/{rng.choice(['root', 'color'])}", "requests": rng.choice(scopes)} for kind in kinds]
    return {"requests": requests, "constraints": rules}


@pytest.mark.parametrize("seed", range(10))
def test_it_finds_what_brute_force_finds_first_while_claims_come_and_go(seed):
    rng, cluster, outcomes = Random(seed), DeviceCluster(node("n1")), set()
    for _ in range(60):
        pool = random_pool(rng)
        wanted = [random_claim(rng, size) for size in rng.choice([[1], [2], [2], [3], [1, 1], [2, 1]])]
        share = {"shareID": "s", "consumedCapacity": {"memory": 2}}
        held = rng.sample(pool["devices"], rng.choice([0, 0, 1]))
        holders = [{"device": it["name"], **(share if it.get("allowMultipleAllocations") else {})} for it in held]
        names = [f"claim-{number}" for number in range(len(wanted))]
        cluster.add(
            device_slice("n1", **pool),
            allocated(device_claim("other"), "n1", *holders),
            *(
                device_claim(name, *it["requests"], constraints=it["constraints"])
                for name, it in zip(names, wanted, strict=True)
            ),
            pod("a", resourceClaims=claims(*names)),
        )
        expected = first_allocation(pool, holders, wanted)
        found = cluster.results("a") if cluster.best("a") and cluster.assume("a") else None
        assert found == expected, (pool, holders, wanted)
        outcomes.add(found is None)
        cluster.delete("a")
        cluster.delete(*names, kind=CLAIM)
    assert outcomes == {True, False}
    cluster.check()


def numbered(count, **attributes):
    return [device(f"d{i}", {"serial": i} | {name: of(i) for name, of in attributes.items()}) for i in range(count)]


PARTITIONS = {
    "devices": [device(f"d{i}", consumesCounters=[slices_of(f"gpu{i // 4}", 3 + i % 2)]) for i in range(60)],
    "sharedCounters": [counter_set(f"gpu{i}", 5) for i in range(15)],
}
HOPELESS = {
    "one more than there are": ({"devices": numbered(31)}, [request(f"r{i}", count=4) for i in range(8)], []),
    "no group is large enough": (
        {"devices": numbered(120, root=lambda i: i // 15)},
        [request("a", count=8), request("b", count=8)],
        [{"matchAttribute": f"{DRIVER}/root"}],
    ),
    "too few distinct values": (
        {"devices": numbered(120, root=lambda i: i % 15)},
        [request("a", count=8), request("b", count=8)],
        [{"distinctAttribute": f"{DRIVER}/root"}],
    ),
    "the last request matches nothing": (
        {"devices": numbered(120)},
        [request("a", count=20), request("b", where=f'device.attributes["{DRIVER}"].serial < 0')],
        [{"distinctAttribute": f"{DRIVER}/serial"}],
    ),
    "partitions that exclude each other": (PARTITIONS, [request(count=16)], []),
}


@pytest.mark.parametrize("case", HOPELESS)
def test_a_hopeless_claim_is_refused_by_counting(case):
    pool, requests, constraints = HOPELESS[case]
    cluster = DeviceCluster(node("n1"), device_slice("n1", **pool), *claimant("a", *requests, constraints=constraints))
    assert cluster.explain("a").message == "0/1 nodes are available: 1 cannot allocate all claims."


def test_a_search_that_counting_cannot_end_gives_up_that_node_alone():
    requests = [request(f"r{i}") for i in range(16)]
    nodes = node("n1"), device_slice("n1", **PARTITIONS), node("n2"), device_slice("n2", 16)
    explanation = DeviceCluster(*nodes, *claimant("a", *requests)).explain("a")
    assert list(explanation.fits) == ["n2"]
    assert explanation.rejected == {"n1": ["node(s) had too many combinations of devices to try"]}
