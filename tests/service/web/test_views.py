"""The data behind the dashboard's tabs. e2e/test_dashboard.py looks at the page itself."""

import pytest

from shim.model.membership import APP_ID
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.objects import ZONE, node, pod
from shim.service.web.dashboard import VIEWS
from tests.cluster import Cluster
from tests.numa_hosts import exporter_zones
from tests.planner.builders import gang, members, pod_group, queued, workers
from tests.queues.files import file, queue
from tests.service.web import sample_cluster
from tests.service.web.server import client_for
from tests.simulation import Simulation

PAGES = {"queue": "root.research", "job": "default/app/tune", "gang": "default/application/train", "node": "gpu-1"}
INDEX = "batch.kubernetes.io/job-completion-index"


def column(view, name):
    return [item[name] for item in view["items"]]


async def test_a_queue_shows_the_max_that_applies_and_whose_it_is():
    child = queue("child", guaranteed={"vcore": 1})
    queues = file(queue("parent", child, max={"vcore": 4}), queue("vast", max={"vcore": 1000}))
    async with client_for(Cluster(node("n1"), queued("a", "parent.child", 2, nodeName="n1"), queues=queues)) as client:
        shown = {item["id"]: item["gauges"][0] for item in (await client.view("queues"))["items"]}
    limits = {path: (each["max"]["text"], each["maxOf"], each["ownMax"]) for path, each in shown.items()}
    assert limits == {
        "root": ("8", "", ""),
        "root.parent": ("4", "", ""),
        "root.parent.child": ("4", "root.parent", ""),
        "root.vast": ("8", "the cluster", "1000"),
    }
    assert [shown["root.parent.child"][part]["share"] for part in ("used", "guaranteed")] == [0.5, 0.25]


@pytest.mark.parametrize(
    ("view", "wanted", "ids"),
    [
        ("queues", {"q": "TRAIN"}, "root root.research root.research.training"),
        ("queues", {"q": "cpu<24", "sort": "-cpu"}, "root.analytics root.research.notebooks"),
        ("waiting", {}, "lost notebook-1 tune-0 tune-1"),
        ("waiting", {"queue": "root.research"}, "notebook-1 tune-0 tune-1"),
        ("waiting", {"queue": "root.res"}, ""),
        ("waiting", {"job": "default/app/tune", "q": "-1"}, "tune-1"),
        ("waiting", {"reason": "QuotaExceeded"}, "notebook-1"),
        ("waiting", {"q": '"leaves no room"'}, "notebook-1"),
        ("pods", {"q": "memory<=1Gi age<1h", "node": "plain-1"}, "foreign"),
        ("jobs", {"q": "user=bob"}, "app/etl"),
        ("jobs", {"q": "gpu>0"}, "app/train"),
        ("jobs", {"node": "plain-1", "sort": "name"}, "app/etl app/notebook"),
        ("queue", {"id": "root.research.notebooks"}, "app/notebook"),
        ("gangs", {}, "application/tune application/train"),
        ("nodes", {"queue": "root.analytics"}, "plain-1"),
        ("nodes", {"job": "train"}, "gpu-1 gpu-2"),
        ("nodes", {"q": "free-cpu<6"}, "plain-1"),
    ],
)
async def test_each_table_is_filtered_by_its_fields(client, view, wanted, ids):
    assert [each.removeprefix("default/") for each in await client.ids(view, **wanted)] == ids.split()


async def test_every_field_of_every_view_can_be_used_or_says_why_not(client):
    for view in VIEWS:
        page = {"id": PAGES[view]} if view in PAGES else {}
        shown = await client.view(view, **page)
        assert not shown.keys() & {"fault", "gone"}, view
        for field in shown.get("fields", ()):
            fault = (await client.view(view, q=f"{field}!={'1h' if field == 'age' else 1}", **page)).get("fault")
            assert not fault, (view, field)
    assert "no field colour, only name, " in (await client.view("gangs", colour="red"))["fault"]
    assert "is not a quantity" in (await client.view("pods", q="memory>lots"))["fault"]


async def test_a_start_estimate_is_shown_apart_from_the_reason(busy):
    note = "As of 2030-01-01 12:00 UTC it is number 2 in its queue, and will probably start by 2030-01-01 14:20 UTC."
    told = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": f"No room. {note}"}
    busy.add(pod("estimated") | {"status": {"conditions": [told]}})
    async with client_for(busy) as client:
        (why,) = column(await client.view("waiting", q="estimated"), "why")
    assert (why["message"], why["start"]) == ("No room.", note)


async def test_a_standby_gives_the_reasons_that_the_leader_wrote(busy):
    busy.restart()
    async with client_for(busy) as client:
        view, status = await client.view("waiting"), await client.json("/dashboard/data/status")
    assert status["leads"] is False
    assert [(why["reason"], why["message"]) for why in column(view, "why")] == list(map(busy.why, column(view, "id")))
    assert view["values"] == [["ApplicationRejected", 1], ["QuotaExceeded", 1], ["Unschedulable", 2]]


async def test_waiting_pods_come_by_priority_and_then_by_age():
    cluster = Cluster(pod("old"))
    cluster.now += 5
    cluster.add(pod("new"), pod("urgent", priority=5))
    async with client_for(cluster) as client:
        assert column(await client.view("waiting"), "name") == ["urgent", "old", "new"]


async def test_a_pods_link_finds_its_job_even_where_the_job_has_another_name():
    def owned(name):
        made, owner = queued(name, app="both"), {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name}
        made["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        return made

    async with client_for(Cluster(owned("launcher"), owned("workers"), pod("alone"))) as client:
        links = column(await client.view("pods"), "job")
        found = [(await client.view("job", id=each))["job"]["id"] for each in links]
    assert found == ["default/pod/alone", "default/app/both", "default/app/both"]


async def test_a_gang_shows_its_members_apart_from_its_placeholders():
    cluster = Simulation(
        *sample_cluster.nodes(), sample_cluster.gang("spark", 3, 2, 1)[0], pod("mpi", labels={POD_GROUP: "mpi"})
    )
    cluster.run(5)
    async with client_for(cluster) as client:
        mpi, spark = (await client.view("gangs"))["items"]
    assert (mpi["name"], mpi["state"], mpi["why"]["message"]) == ("mpi", "Waiting", cluster.why("mpi")[1])
    [group] = spark["groups"]
    assert [group[count] for count in ("minimum", "placed", "placeholders", "missing")] == [3, 1, 2, 2]
    assert [name for name, *_ in group["members"]] == ["spark-0"]


@pytest.mark.parametrize(
    ("pods", "absent"),
    [
        ({"g-0": "", "g-1": "", "g-2": "", "g-4": ""}, "g-3"),
        ({"g-0": "", "g-3": ""}, "g-[1-2,4]"),
        ({"g-1": "", "g-2": ""}, ""),
        ({"g-0": "", "g-77": ""}, ""),
        ({"g-1-abcde": "1", "g-2-vwxyz": "2"}, "index 0,3-4"),
        ({}, ""),
    ],
)
async def test_missing_members_are_named_only_where_their_numbers_are_certain(pods, absent):
    made = [pod(name, labels={POD_GROUP: "g"} | ({INDEX: index} if index else {})) for name, index in pods.items()]
    async with client_for(Cluster(pod_group("g", 5), *made)) as client:
        [[group]] = column(await client.view("gangs"), "groups")
    assert (group["missing"], group["missingNames"]) == (5 - len(pods), absent)


@pytest.mark.parametrize("made", [gang("g", 3), workers("g", 3)], ids=["PodGroup", "task group"])
async def test_a_gang_that_has_lost_members_is_degraded(made):
    cluster = Simulation(node("n1"), *made)
    cluster.run()
    cluster.delete("g-1", "g-2")
    async with client_for(cluster) as client:
        [shown] = (await client.view("gangs"))["items"]
    assert (shown["state"], shown["note"]) == ("Degraded", "It runs without 2 of the 3 members that it needs.")


async def test_a_pod_group_whose_pods_have_succeeded_misses_none():
    done = members("g", 1, nodeName="n1")[0] | {"status": {"phase": "Succeeded"}}
    async with client_for(Cluster(node("n1"), pod_group("g", 1), done)) as client:
        assert await client.ids("gangs") == []


async def test_racks_are_zones_where_no_levels_are_known_and_are_drawn_whole():
    nodes = [node(f"n{number}", labels={ZONE: f"z{number % 2}"}) for number in (1, 2, 10)]
    async with client_for(Cluster(*nodes, pod("a", 2, nodeName="n10"))) as client:
        [rack] = (await client.view("racks", job="a"))["items"]
    assert (rack["id"], rack["nodes"]) == ("z0", [["n2", 0, "Schedulable", False], ["n10", 0.25, "Schedulable", True]])


async def test_the_numa_map_names_who_holds_each_cpu_and_device(client, busy):
    zones = (await client.view("node", id="gpu-1"))["node"]["numa"]["zones"]
    cpus = [cpu for zone in zones for core in zone["cores"] for cpu in core]
    here = [f"default/{name}" for name, at in busy.placements().items() if at == "gpu-1"]
    assert here
    assert [cpu["state"] for cpu in cpus[:2]] == ["reserved"] * 2
    assert sorted(name for cpu in cpus for name in cpu["pods"]) == sorted(here * 8)
    assert sorted(name for zone in zones for each in zone["devices"] for name in each["pods"]) == sorted(here * 2)


async def test_an_exporters_counts_and_a_broken_report_are_shown_too():
    cluster = Cluster(node("n1"), exporter_zones(1, 3), node("n2", annotations={TOPOLOGY_ANNOTATION: "{"}), node("n3"))
    async with client_for(cluster) as client:
        counted, broken, plain = [(await client.view("node", id=f"n{n}"))["node"]["numa"] for n in (1, 2, 3)]
    used = [int(zone["gauges"][0]["used"]["text"]) for zone in counted["zones"]]
    assert used[0] - used[1] == 2
    assert broken["faults"][0].startswith("The topology report is not used: ")
    assert plain is None


@pytest.mark.parametrize("app", ["left\u202eright", "a\x1b[2J\n", "é" * 5000], ids=["direction", "control", "long"])
async def test_an_odd_name_is_spelled_out_and_still_finds_its_pods(app):
    async with client_for(
        Cluster(pod("a", annotations={APP_ID: app}), pod("b", annotations={APP_ID: app + "."}))
    ) as client:
        shown = column(await client.view("pods"), "job")[0]
        assert shown.isprintable()
        assert await client.ids("job", id=shown) == await client.ids("waiting", job=shown) == ["default/a"]


async def test_an_empty_cluster_has_only_the_root_queue():
    async with client_for(Cluster()) as client:
        shown = {name: await client.view(name) for name in VIEWS}
    assert {name for name, view in shown.items() if "gone" in view} == PAGES.keys()
    assert {name: view["total"] for name, view in shown.items() if view.get("total")} == {"queues": 1}


async def test_only_the_pages_own_files_are_served_and_under_a_strict_policy(client):
    page = await client.get("/")
    assert page.content_type == "text/html"
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    assert (await client.get("/dashboard/app.js")).content_type == "text/javascript"
    await client.json("/dashboard/..%2Fguard.py", 404)
