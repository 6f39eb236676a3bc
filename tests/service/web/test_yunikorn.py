"""The /ws/v1 routes and the metrics, under YuniKorn's names and in its units."""

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from shim.cache.pod_info import NOMINATED
from shim.queues.reading.document import MAX_BYTES
from shim.sandbox.objects import node, pod
from tests.cluster import EPOCH, Cluster
from tests.numa.machines import GI, GPU
from tests.queues.files import file, queue
from tests.service.web import sample_cluster
from tests.service.web.server import PARTITION, client_for

HEALTH = "/ws/v1/scheduler/healthcheck"


async def test_the_partition_sums_up_the_cluster(client):
    [cluster], [partition] = await client.json("/ws/v1/clusters"), await client.json("/ws/v1/partitions")
    assert cluster["partition"] == partition["name"] == "default"
    assert partition["capacity"]["capacity"] == {"vcore": 92_000, "memory": 384 * GI, "pods": 330, GPU: 8}
    assert partition["capacity"]["usedCapacity"] == {"vcore": 50_000, "memory": 116 * GI, "pods": 9, GPU: 6}
    assert partition["capacity"]["utilization"][GPU] == 75
    assert partition["applications"] == {"Running": 3, "Accepted": 1, "Rejected": 1, "total": 5}
    assert (partition["totalNodes"], partition["totalContainers"]) == (3, 9)


async def test_a_parent_queue_sums_its_children(client):
    root = await client.json(f"{PARTITION}/queues")
    assert root["childNames"] == ["root.analytics", "root.research"]
    assert (root["maxResource"]["vcore"], root["pendingResource"]["vcore"], root["runningApps"]) == (92_000, 12_000, 3)
    research = root["children"][1]
    assert research == await client.json(f"{PARTITION}/queue/root.research", subtree="")
    assert "children" not in await client.json(f"{PARTITION}/queue/root.Research")
    assert research["allocatedResource"] == {"vcore": 30_000, "memory": 56 * GI, "pods": 4, GPU: 6}
    assert research["guaranteedResource"] == {"vcore": 32_000, "memory": 96 * GI, GPU: 4}
    notebooks, training = research["children"]
    assert (notebooks["absUsedCapacity"], notebooks["maxRunningApps"]) == ({"vcore": 75, "memory": 25}, 4)
    assert (notebooks["headroom"]["vcore"], training["headroom"]["vcore"]) == (2000, 26_000)


async def test_an_application_lists_what_it_holds_and_why_the_rest_waits(client, busy):
    app = await client.json(f"{PARTITION}/application/notebook")
    assert app == await client.json(f"{PARTITION}/queue/root.research.notebooks/application/notebook")
    assert (app["applicationState"], app["user"], app["submissionTime"]) == ("Running", "sue", int(EPOCH) * 10**9)
    [allocation], [request] = app["allocations"], app["requests"]
    assert (allocation["allocationKey"], allocation["nodeId"]) == (busy.entry("notebook-0").pod.uid, "plain-1")
    assert request["allocationLog"] == [{"message": busy.why("notebook-1")[1]}]
    [group] = (await client.json(f"{PARTITION}/application/train"))["placeholderData"]
    assert group == {
        "taskGroupName": "worker",
        "count": 3,
        "replaced": 3,
        "minResource": {"vcore": 8000, "memory": 16 * GI, GPU: 2},
    }


@pytest.mark.parametrize(
    ("path", "wanted"),
    [
        ("applications/active", {"etl", "notebook", "train", "tune"}),
        ("applications/active?status=accepted", {"tune"}),
        ("applications/rejected", {"lost"}),
        ("applications/completed", set()),
        ("queue/root.research.training/applications", {"train", "tune"}),
        ("queue/root.research.training/applications/active?status=Running", {"train"}),
    ],
)
async def test_applications_are_listed_by_state_and_queue(client, path, wanted):
    assert {app["applicationID"] for app in await client.json(f"{PARTITION}/{path}")} == wanted


async def test_a_node_tells_our_pods_from_other_schedulers(client):
    plain = await client.json(f"{PARTITION}/node/plain-1")
    assert plain == (await client.json(f"{PARTITION}/nodes"))[2]
    assert [plain[part]["vcore"] for part in ("allocated", "occupied", "available")] == [26_000, 1000, 5000]
    assert (len(plain["allocations"]), len(plain["foreignAllocations"]), plain["schedulable"]) == (6, 1, True)


async def test_usage_follows_a_user_and_a_group_down_the_tree(client):
    bob, sue = await client.json(f"{PARTITION}/usage/users")
    assert sue == await client.json(f"{PARTITION}/usage/user/sue")
    assert (bob["queues"]["resourceUsage"]["vcore"], "groups" in bob) == (20_000, False)
    [research] = sue["queues"]["children"]
    assert (research["maxResources"], research["maxApplications"]) == ({"vcore": 48_000}, 5)
    assert [child["runningApplications"] for child in research["children"]] == [["notebook"], ["train"]]
    [group] = await client.json(f"{PARTITION}/usage/groups")
    assert group == await client.json(f"{PARTITION}/usage/group/ml")
    assert group["queues"]["resourceUsage"]["vcore"] == 30_000


async def test_room_kept_for_a_preemptor_is_pending_and_not_allocated():
    cluster = Cluster(node("n1", 4), pod("victim", 4, nodeName="n1"), pod("heir", 3))
    planned = cluster.state.fork()
    planned.put(replace(cluster.entry("victim"), evicting=True))
    planned.put(cluster.entry("heir").at("n1", NOMINATED))
    assert cluster.context.assume(cluster.state, planned)
    async with client_for(cluster) as client:
        root = await client.json(f"{PARTITION}/queues")
        [app], [n1] = await client.json(f"{PARTITION}/applications/active"), await client.json(f"{PARTITION}/nodes")
    for each in (root, *root["children"]):
        amounts = [each[f"{state}Resource"]["vcore"] for state in ("allocated", "pending", "preempting")]
        assert amounts == [4000, 3000, 4000]
    assert (app["usedResource"]["vcore"], app["reservations"], n1["isReserved"]) == (4000, ["n1"], True)


async def test_the_configuration_in_force_is_served(client):
    assert await (await client.get("/ws/v1/config")).text() == sample_cluster.QUEUES
    as_json = await (await client.get("/ws/v1/config", headers={"Accept": "application/json"})).json()
    assert as_json["partitions"][0]["queues"][0]["name"] == "root"
    assert await client.json(f"{PARTITION}/placementrules") == [
        {"name": "provided", "parameters": {"create": "false"}, "filter": {"type": "deny", "userList": ["guest"]}}
    ]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (sample_cluster.QUEUES.encode("utf-16"), ""),
        (
            sample_cluster.QUEUES.replace("vcore: 8", "vcore: many").encode(),
            "line 24: vcore: 'many' is not a whole number",
        ),
        (b"partitions: \xff", "line 1: byte 0xff is not UTF-8"),
    ],
    ids=["valid", "faulty", "not text"],
)
async def test_validate_conf_gives_a_verdict_with_the_line(client, body, reason):
    reply = await client.post("/ws/v1/validate-conf", data=body)
    verdict = await reply.json()
    assert (reply.status, verdict["allowed"]) == (200, not reason)
    assert verdict["reason"].startswith(reason)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
async def test_validate_conf_refuses_a_body_past_the_limit(client):
    assert (await client.post("/ws/v1/validate-conf", data=b"#" * (MAX_BYTES + 2))).status == 413


async def test_errors_have_yunikorns_form(client):
    for path, status, message in [
        ("/ws/v1/partition/gpu/queues", 404, "Partition not found"),
        (f"{PARTITION}/queue/root.none", 404, "Queue not found"),
        (f"{PARTITION}/queue/root.analytics/application/train", 404, "Application not found"),
        (f"{PARTITION}/node/none", 404, "Node not found"),
        (f"{PARTITION}/usage/user/none", 404, "User not found"),
        (f"{PARTITION}/applications/old", 400, "the state must be active, rejected or completed"),
        ("/ws/v1/validate-conf", 405, "405: Method Not Allowed"),
    ]:
        assert await client.json(path, status) == {"status_code": status, "message": message, "description": message}


async def test_before_the_first_list_only_liveness_and_metrics_answer():
    async with client_for(None) as client:
        paths = ["/healthz", "/metrics", "/", "/readyz", HEALTH, "/ws/v1/partitions", "/dashboard/data/nodes"]
        assert [(await client.get(path)).status for path in paths] == [200] * 3 + [503] * 4


async def test_the_health_check_notices_a_total_that_has_drifted(client, busy):
    assert (await client.json(HEALTH))["Healthy"] is True
    busy.state.nodes.count += 1
    async with client_for(busy) as afresh:
        health = await afresh.json(HEALTH)
    assert health["Healthy"] is False
    assert health["HealthChecks"][0]["DiagnosisMessage"] == "nodes 'count': kept 4, recounted 3"


@pytest.mark.parametrize("path", ["/metrics", "/ws/v1/metrics"])
async def test_queue_metrics_stand_beside_the_schedulers_own(client, path):
    families = text_string_to_metric_families(await (await client.get(path)).text())
    values = {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}

    def of(name, *labels):
        return values[(name, *sorted(labels))]

    states = ("guaranteed", "max", "allocated", "pending", "preempting")
    vcores = [of("yunikorn_queue_resource", "root.research", state, "vcore") for state in states]
    assert vcores == [32_000, 56_000, 30_000, 12_000, 0]
    assert of("yunikorn_queue_resource", "root.research.notebooks", "maxRunningApps", "apps") == 4
    assert [of("yunikorn_queue_app", "root.research.training", state) for state in ("accepted", "running")] == [1, 1]
    assert (of("yunikorn_scheduler_node", "active"), of("shim_queue_config_valid")) == (3, 1)


@pytest.mark.parametrize(("delay", "shown"), [("90s", "1m30s"), ("1h", "1h0m0s"), ("2.5s", "2.5s"), ("0.5s", "500ms")])
async def test_a_queue_shows_what_its_properties_mean(delay, shown):
    fenced = {
        "preemption.policy": "fence",
        "preemption.delay": delay,
        "priority.policy": "fence",
        "priority.offset": "7",
    }
    off = {"preemption.policy": "disabled", "application.sort.priority": "disabled"}
    async with client_for(Cluster(queues=file(queue("a", properties=fenced), queue("b", properties=off)))) as client:
        queues = (await client.json(f"{PARTITION}/queues"))["children"]
    flags = ("preemptionEnabled", "isPreemptionFence", "isPriorityFence", "prioritySorting")
    assert [[each[flag] for flag in flags] for each in queues] == [[True] * 4, [False] * 4]
    assert [(each["preemptionDelay"], each.get("priorityOffset")) for each in queues] == [(shown, 7), ("30s", None)]


async def test_an_application_shows_its_start_its_highest_request_and_its_reservations():
    labels, bound = {"applicationId": "job"}, {"type": "PodScheduled", "lastTransitionTime": "2027-01-01T00:00:00Z"}
    running = pod("a", labels=labels, nodeName="n1", priority=9) | {"status": {"conditions": [bound]}}
    nominated = pod("b", labels=labels, priority=3) | {"status": {"nominatedNodeName": "n1"}}
    async with client_for(Cluster(node("n1"), running, nominated, pod("c", labels=labels, priority=5))) as client:
        app = await client.json(f"{PARTITION}/application/job")
    assert (app["startTime"], app["maxRequestPriority"], app["hasReserved"]) == (1_798_761_600_000, 5, True)
