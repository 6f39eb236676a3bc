import os
import random

import pytest

from shim.model.membership import MIN_MEMBERS
from shim.sandbox.objects import GPU, HOST, node, pod
from tests.offline.builders import budget, owned, replica
from tests.offline.consolidation_reference import Pod, fewest_moves, is_valid
from tests.planner.builders import gang, workers
from tests.queues.files import file, queue

CASES = int(os.environ.get("CONSOLIDATION_CASES", 40))


def allowing(count):
    return budget(minAvailable=1) | {"status": {"disruptionsAllowed": count}}


def running(body):
    return body | {"status": {"phase": "Running"}}


def scattered(*others, first=None):
    """Each of two nodes is half full, and `large` needs a whole one."""
    halves = [first or replica("a", cpu=2), pod("b", 2, nodeName="n2")]
    return [node("n1", 4), node("n2", 4), *map(running, halves), *(others or [pod("large", 4)])]


def test_it_prints_the_move_that_makes_room(shim):
    result = shim("consolidate", cluster=scattered())
    assert result.code == 0
    assert result.words == "default/large would start after 1 move, on n1. pod from to default/a n1 n2"
    assert shim("consolidate large -o json", cluster=scattered()).json["jobs"] == [
        {
            "pod": "default/large",
            "moves": [{"pod": "default/a", "from": "n1", "to": "n2"}],
            "placed": [{"pod": "default/large", "node": "n1"}],
            "proven": True,
            "message": "",
        }
    ]


@pytest.mark.parametrize(
    "first",
    [
        pod("a", 2, nodeName="n1"),
        owned(pod("a", 2, nodeName="n1"), "DaemonSet", "logs"),
        owned(pod("a", 2, nodeName="n1"), "Workflow", "unknown"),
        replica("a", cpu=2, scheduler="default-scheduler"),
        replica("a", cpu=2, nodeSelector={HOST: "n1"}),
        replica("a", cpu=2, annotations={MIN_MEMBERS: "1"}),
        replica("a", cpu=2, annotations={"yunikorn.apache.org/allow-preemption": "false"}),
    ],
    ids=["bare", "daemon", "unknown controller", "foreign", "pinned", "gang member", "opted out"],
)
def test_a_pod_that_would_not_come_back_elsewhere_stays(shim, first):
    assert "large waits: no moves would make room" in shim("consolidate", cluster=scattered(first=first)).words


@pytest.mark.parametrize(
    ("properties", "moves"),
    [({}, True), ({"preemption.policy": "disabled"}, False), ({"preemption.minruntime": "1h"}, False)],
)
def test_a_pod_that_its_queue_protects_stays(shim, save, properties, moves):
    queues = save(file(queue("default", properties=properties)), "queues.yaml")
    young = replica("a", cpu=2)
    young["metadata"]["creationTimestamp"] = "2100-01-01T00:00:00Z"
    assert ("after 1 move" in shim(f"consolidate --queues {queues}", cluster=scattered(first=young)).words) == moves


@pytest.mark.parametrize("job", [gang("g", 2, cpu=4), workers("g", 2, cpu=4)], ids=["PodGroup", "task groups"])
def test_a_gang_gets_one_answer_for_all_its_members(shim, job):
    (answer,) = shim("consolidate -o json", cluster=scattered(node("n3", 4), *job)).json["jobs"]
    assert answer["moves"] == [{"pod": "default/a", "from": "n1", "to": "n2"}]
    assert sorted(each["node"] for each in answer["placed"]) == ["n1", "n3"]


def test_a_job_that_could_preempt_is_offered_moves_instead(shim):
    assert "after 1 move" in shim("consolidate", cluster=scattered(pod("large", 4, priority=100))).words


def test_a_job_that_needs_no_room_or_lacks_something_else_says_so(shim):
    held = pod("held", 4, annotations={"shim-scheduler/hold": "true"})
    words = shim("consolidate", cluster=scattered(pod("small", 1), held)).words
    assert "default/small needs no move" in words
    assert "default/held waits: it is held" in words


def test_a_running_pod_is_refused(shim):
    result = shim("consolidate a", cluster=scattered())
    assert (result.code, "does not wait" in result.err) == (2, True)


def test_a_gang_on_many_nodes_gets_the_fewest_moves_without_a_long_search(shim):
    nodes = [node(f"n{number}", 8) for number in range(30)]
    pods = [running(replica(f"p{n}-{i}", node=f"n{n}", cpu=1)) for n in range(30) for i in range(2 + n % 5)]
    (answer,) = shim("consolidate -o json", cluster=[*nodes, *pods, *gang("g", 8, cpu=8)]).json["jobs"]
    assert (len(answer["moves"]), answer["proven"]) == (6 * 2 + 2 * 3, True)


def random_case(seed):
    """The job does not fit as things are, though the free room adds up to it."""
    rng = random.Random(seed)
    while True:
        nodes, pods = {f"n{number}": (rng.choice((6, 8)), rng.choice((2, 4))) for number in range(3)}, []
        for number in range(6):
            at, odds = rng.choice(list(nodes)), [rng.random() < chance for chance in (0.9, 0.3, 0.2)]
            pods.append(Pod(f"p{number}", rng.randint(1, 4), rng.randint(0, 1), at, *odds, at * (rng.random() < 0.1)))
        job = [Pod(f"w{n}", rng.randint(2, 7), rng.randint(0, 3), port=rng.random() < 0.2) for n in range(1 + seed % 2)]
        adds_up = sum(each.cpu for each in pods + job) <= sum(cpu for cpu, _ in nodes.values())
        where = {each.name: each.node for each in pods}
        if adds_up and is_valid(nodes, pods, where, 0):
            tries = ({"w0": first, "w1": second} for first in nodes for second in nodes)
            if not any(is_valid(nodes, pods + job, where | each, 0) for each in tries):
                return nodes, pods, job, rng.randint(0, 2)


def manifest_of(each, members):
    fields = {"requests": {GPU: each.gpus}, "nodeSelector": {HOST: each.only_on} if each.only_on else {}}
    if each.node:
        body = running(pod(each.name, each.cpu, labels={"app": "web" * each.guarded}, nodeName=each.node, **fields))
    else:
        body = pod(each.name, each.cpu, annotations={MIN_MEMBERS: str(members)}, **fields)
    body["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}] * each.port
    return owned(body, *(("ReplicaSet", "web") if each.node else ("Job", "w"))) if each.recreated else body


@pytest.mark.parametrize("seed", range(CASES))
def test_the_moves_are_valid_and_as_few_as_brute_force_finds(shim, seed):
    nodes, pods, job, allowed = random_case(seed)
    machines = [node(name, cpu, resources={GPU: gpus}) for name, (cpu, gpus) in nodes.items()]
    cluster = [*machines, allowing(allowed), *(manifest_of(each, len(job)) for each in pods + job)]
    (answer,) = shim("consolidate -o json", cluster=cluster).json["jobs"]
    moves = answer["moves"]
    assert (moves and len(moves), answer["proven"]) == (fewest_moves(nodes, pods + job, allowed), True)
    if moves:
        where = {each["pod"]: each.get("to") or each["node"] for each in moves + answer["placed"]}
        where = {each.name: where.get(f"default/{each.name}", each.node) for each in pods + job}
        assert is_valid(nodes, pods + job, where, allowed)
