"""The dashboard says of a node, a queue or a job what the terminal says, and no tenant's pod crowds it out."""

import json

import pytest

from shim.model.membership import TASK_GROUP_NAME, TASK_GROUPS
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.objects import GPU, node, pod
from tests.cluster import Cluster
from tests.planner.builders import pod_group, queued
from tests.queues.files import file, queue
from tests.service.web.server import client_for

MADE_UP = {f"a{number}.example/gpu": 1 for number in range(200)}


async def test_a_paused_queue_that_is_removed_only_drains():
    paused = queue("old", properties={"queue.state": "paused"})
    cluster = Cluster(node("n1"), queued("a", "old", nodeName="n1"), queues=file(paused))
    cluster.configure(file(queue("x", guaranteed={"vcore": 1}), queue("y", guaranteed={"vcore": 2})))
    async with client_for(cluster) as client:
        assert await client.ids("queues", state="draining") == ["root", "root.old"]


async def test_made_up_resources_neither_hide_the_real_ones_nor_fill_the_page():
    objects = node("n1", resources={GPU: 8}), pod("a", requests={GPU: 1}, nodeName="n1"), pod("b", requests=MADE_UP)
    async with client_for(Cluster(*objects)) as client:
        root = (await client.view("queues"))["items"][0]
        rows = [(await client.view(view))["items"][0] for view in ("waiting", "jobs")]
    assert GPU in [each["resource"] for each in root["gauges"]]
    assert len(root["gauges"]) < 10
    assert [row["asks"][-1] for row in rows] == ["and 184 more"] * 2


@pytest.mark.parametrize(("workers", "absent"), [((0, 1, 2), ""), ((0, 2), ""), ((0, 1, 3), "index 2")])
async def test_a_missing_member_of_another_role_is_not_named_as_a_worker(workers, absent):
    def worker(index):
        role = {"training.kubeflow.org/replica-type": "worker", "training.kubeflow.org/replica-index": str(index)}
        return pod(f"g-worker-{index}", labels={POD_GROUP: "g"} | role)

    async with client_for(Cluster(pod_group("g", 4), *map(worker, workers))) as client:
        [gang] = (await client.view("gangs"))["items"]
    assert gang["groups"][0]["missingNames"] == absent


async def test_a_node_that_is_down_is_not_shown_as_schedulable():
    down = node("down", taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}])
    async with client_for(Cluster(down, node("off", unschedulable=True), node("up"))) as client:
        shown = await client.view("nodes")
    assert [each["state"] for each in shown["items"]] == ["NotReady", "Cordoned", "Schedulable"]


async def test_a_gang_says_how_many_of_its_groups_are_not_drawn():
    groups = json.dumps([{"name": f"g{number}", "minMember": 1, "minResource": {"cpu": 1}} for number in range(20)])
    member = queued("a", app="many", annotations={TASK_GROUPS: groups, TASK_GROUP_NAME: "g0"})
    async with client_for(Cluster(member)) as client:
        [gang] = (await client.view("gangs"))["items"]
    assert (len(gang["groups"]), gang["moreGroups"]) == (16, 4)
