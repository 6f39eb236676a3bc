"""Seeded properties over random irregular machines, and the fast merge against the obvious one."""

import random
from copy import deepcopy
from functools import reduce
from itertools import product
from operator import and_

import pytest

from shim.model.cpulist import format_cpulist, ids_of, mask_of, parse_cpulist
from shim.model.numa_request import ContainerRequest, NumaRequest
from shim.model.report import Report
from shim.numa import refusal
from shim.numa.admission import Admitted
from shim.numa.allocation import Allocation
from shim.numa.hints import Affinity, Hints, Need, merge
from shim.numa.holders import layout
from shim.numa.machine import machine_of
from tests.numa.machines import GI, GPU, NIC, Node, machine

POLICIES = ["none", "best-effort", "restricted", "single-numa-node"]
PICKS = ["distribute-cpus-across-numa", "distribute-cpus-across-cores", "prefer-align-cpus-by-uncorecache"]


def random_machine(rng):
    """Gaps in the ids, offline siblings, unequal nodes, and devices on one, several or no node."""
    nodes = sorted(rng.sample(range(6), rng.randint(1, 4)))
    ids, threads, offline = rng.sample(range(200), 200), rng.choice([1, 2, 2, 4]), rng.choice([0, 0, 0.15])
    per_socket, groups = rng.choice([1, 2]), []
    for place, node in enumerate(nodes[: rng.choice([4, 4, 2])]):
        for cache in range(2):
            sizes = [rng.randint(1, threads) if rng.random() < offline else threads for _ in range(rng.randint(1, 4))]
            cores = [",".join(str(ids.pop()) for _ in range(size)) for size in sizes]
            groups.append({"numa": node, "socket": place // per_socket, "l3": 2 * node + cache, "cores": cores})
    online = [cpu for group in groups for core in group["cores"] for cpu in core.split(",")]

    def devices():
        near = [rng.sample(nodes, min(len(nodes), rng.choice([1, 1, 1, 1, 2, 0]))) for _ in range(rng.randint(0, 8))]
        return [{"id": f"d{i}", "numa": numa, "healthy": rng.random() < 0.9} for i, numa in enumerate(near)]

    return machine(
        policy=rng.choice(POLICIES),
        options=[o for o in (rng.choice(PICKS), "full-pcpus-only", "align-by-socket") if rng.random() < 0.3],
        topologyScope=rng.choice(["container", "pod"]),
        memoryPolicy=rng.choice(["None", "Static"]),
        reservedCpus=",".join(rng.sample(online, rng.randint(1, 2))),
        cpus=groups,
        numa=[{"id": node, "memory": {"memory": f"{rng.choice([8, 16, 24])}Gi"}} for node in nodes],
        devices={GPU: devices(), NIC: devices()},
    )


def random_pod(rng):
    roles = [*rng.choices(["init", "sidecar"], k=rng.choice([0, 0, 1, 2])), *["app"] * rng.choice([1, 1, 2])]
    return NumaRequest(
        tuple(
            ContainerRequest(
                f"c{i}",
                role,
                rng.choice([0, 1, 2, 2, 4, 4, 9]),
                (("memory", rng.choice([1, 1, 2, 3, 18]) * GI),),
                tuple((name, rng.choice([1, 1, 2, 3])) for name in (GPU, NIC) if rng.random() < 0.25),
            )
            for i, role in enumerate(roles)
        )
    )


class Kubelet:
    """Carries out predictions with real device ids, drawn at random, and checks each against its own books."""

    def __init__(self, report, rng):
        self.report, self.rng, self.entries = report, rng, []
        online = sum(parse_cpulist(core) for group in report["cpus"] for core in group["cores"])
        self.usable = online & ~parse_cpulist(report["reservedCpus"])

    def forget(self, uid):
        self.entries = [entry for entry in self.entries if entry["pod"] != uid]

    def run(self, uid, demand, allocation):
        """Returns the allocations that a report could show: after each container's turn."""
        busy_cpus = mask_of(cpu for entry in self.entries for cpu in ids_of(parse_cpulist(entry["cpus"])))
        busy = {(name, i) for entry in self.entries for name, ids in entry["devices"].items() for i in ids}
        lent, lenders, stages = set(), [], []
        for grant in allocation.grants:
            wanted = next(container for container in demand.containers if container.name == grant.container)
            assert grant.cpus.bit_count() == wanted.cpus
            assert grant.cpus & ~self.usable == grant.cpus & busy_cpus == 0
            assert grant.device_counts() == dict(wanted.devices)
            taken = {device for draw in grant.devices for device in self._draw(draw, busy, lent)}
            busy |= taken
            lent = lent | taken if wanted.role == "init" else lent - taken
            busy_cpus |= grant.cpus * (wanted.role != "init")
            devices = {name: [i for resource, i in sorted(taken) if resource == name] for name, _ in wanted.devices}
            memory = [self._pin(block, lenders) for block in grant.memory]
            lenders += memory * (wanted.role == "init")
            entry = {"container": wanted.name, "cpus": format_cpulist(grant.cpus), "devices": devices, "memory": memory}
            self.entries.append({"pod": uid, **entry})
            stages.append(deepcopy(self.entries))
        return stages

    def _pin(self, block, lenders):
        owed = block.size
        for lender in lenders:
            if lender["numa"] == ids_of(block.nodes):
                lender["size"], owed = max(0, lender["size"] - owed), max(0, owed - lender["size"])
        assert block.reused == block.size - owed
        return {"numa": ids_of(block.nodes), "size": block.size}

    def _draw(self, draw, busy, lent):
        healthy = [d for d in self.report["devices"][draw.resource] if d["healthy"]]
        pile = [d for d in healthy if ((draw.resource, d["id"]) in (lent if draw.reused else busy)) == draw.reused]
        suitable = [(draw.resource, d["id"]) for d in pile if mask_of(d["numa"]) in draw.among]
        return self.rng.sample(suitable, draw.count)  # raises if there are too few


@pytest.mark.parametrize("seed", range(150))
def test_nothing_is_given_twice_and_a_lagging_report_is_never_bolder_than_a_fresh_one(seed):
    rng = random.Random(seed)
    report = random_machine(rng)
    kubelet, lagging, fresh = Kubelet(report, rng), Node(report), Node(report)
    for uid in map(str, range(16)):
        demand = random_pod(rng)
        hope, truth = lagging.admit(demand), fresh.admit(demand)
        if isinstance(hope, Admitted):
            assert isinstance(truth, Admitted), (uid, truth)
            assert 0 <= hope.score <= 100
            assert Allocation.from_annotation(hope.allocation.to_annotation()) == hope.allocation
            if truth.allocation.uncertain:
                return  # what the kubelet then does is not for this test to invent
            if not (hope.allocation.uncertain or lagging.state.unsettled):
                assert [g.cpus for g in hope.allocation.grants] == [g.cpus for g in truth.allocation.grants]
            kubelet.run(uid, demand, truth.allocation)
            lagging.hosts(uid, demand, hope.allocation.to_annotation())
            fresh.hosts(uid, demand).report["allocations"] = kubelet.entries
            assert fresh.state.faults == ()
        elif hope.reason not in (refusal.AWAITING_REPORT, refusal.UNPREDICTABLE) and not lagging.state.open_draws:
            assert hope == truth
        if rng.random() < 0.3:
            lagging.report["allocations"] = list(kubelet.entries)
            assert lagging.state == fresh.state
            if fresh.residents:
                gone = rng.choice(fresh.residents).uid
                kubelet.forget(gone)
                fresh.loses(gone).report["allocations"] = kubelet.entries
                assert lagging.loses(gone).state == fresh.state


@pytest.mark.parametrize("seed", range(60))
def test_a_report_that_lists_what_was_predicted_changes_nothing_wherever_it_stops(seed):
    rng = random.Random(seed)
    report = random_machine(rng)
    report["devices"] = {}
    kubelet, node = Kubelet(report, rng), Node(report)
    for uid in map(str, range(8)):
        demand = NumaRequest(
            tuple(ContainerRequest(c.name, c.role, c.cpus, c.memory) for c in random_pod(rng).containers)
        )
        if isinstance(verdict := node.admit(demand), Admitted):
            predicted = node.hosts(uid, demand, verdict.allocation.to_annotation()).state
            for listed in kubelet.run(uid, demand, verdict.allocation):
                node.report["allocations"] = listed
                assert node.state == predicted
                if report["topologyScope"] == "container":  # the pod scope's one mask cannot always be recovered
                    replayed = Node(node.report)
                    replayed.residents = [resident._replace(prediction="") for resident in node.residents]
                    assert replayed.state == predicted
    shown = layout(Report.model_validate(node.report), node.residents)
    free = [cpu.id for numa in shown.numa for core in numa.cores for cpu in core.cpus if cpu.state == "free"]
    assert mask_of(free) == node.state.cpus


def obvious_merge(machine, lists):
    """Every combination of one hint from each list, as the kubelet does it."""
    masks = range(1, machine.all_numa + 1)
    options = [
        [(mask, hints.prefers(mask)) for mask in masks if hints.offers(mask)] or [(None, False)]
        for hints in lists
        for _ in hints.needs
    ]
    if machine.policy == "single-numa-node":
        options = [[(mask, True) for mask, preferred in row if preferred and mask.bit_count() == 1] for row in options]
    target = max(min((mask.bit_count() for mask, _ in row if mask), default=0) for row in options)
    merged = []
    for combination in product(*options):
        if mask := reduce(and_, [mask for mask, _ in combination if mask], machine.all_numa):
            merged.append(Affinity(mask, all(hint == (mask, True) for hint in combination)))

    def rank(hint):
        width = hint.nodes.bit_count()
        fit = (0, width) if hint.preferred else (1, -width) if width <= target else (2, width)
        closest = "prefer-closest-numa-nodes" in machine.options and machine.policy != "single-numa-node"
        return fit, machine.mean_distance(hint.nodes) if closest else 0, hint.nodes

    best = min(merged, key=rank, default=Affinity(machine.all_numa))
    return best if best.preferred or machine.policy == "best-effort" else None


@pytest.mark.parametrize("policy", POLICIES[1:])
def test_the_merge_agrees_with_trying_every_combination(policy):
    rng = random.Random(policy)
    for _ in range(300):
        count = rng.randint(2, 4)
        numa = [
            {"id": a, "distances": [10 if a == b else rng.choice([12, 32]) for b in range(count)]} for a in range(count)
        ]
        options = {"prefer-closest-numa-nodes": rng.choice(["true", "false"])}
        host = machine_of(
            Report.model_validate(machine(*[1] * count, policy=policy, numa=numa, topologyOptions=options))
        )
        lists = []
        for _ in range(rng.randint(1, 3)):
            need = Need("x", rng.randint(1, 6), tuple((1 << node, rng.randint(0, 4)) for node in range(count)))
            group = rng.randint(1, host.all_numa) if rng.random() < 0.3 else 0
            groups = tuple((1 << node, group) for node in ids_of(group))
            lists.append(Hints((need,) * (2 if group and not lists else 1), rng.randint(1, 2), groups=groups))
        assert merge(host, lists) == obvious_merge(host, lists), lists
