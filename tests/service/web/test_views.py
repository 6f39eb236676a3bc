"""The data behind the dashboard's tabs. e2e/test_dashboard.py looks at the page itself."""

import pytest

from shim.model.membership import APP_ID
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.objects import node, pod
from shim.service.web.views import VIEWS
from tests.cluster import Cluster
from tests.numa_hosts import exporter_zones
from tests.planner.builders import members, pod_group
from tests.service.web import sample_cluster
from tests.service.web.server import client_for
from tests.simulation import Simulation


def column(view, name):
    return [item[name] for item in view["items"]]


async def test_a_queues_bar_ends_at_the_lowest_max_above_it(client):
    view = await client.view("queues", q="TRAIN")
    assert column(view, "path") == ["root", "root.research", "root.research.training"]
    assert view["items"][2]["gauges"][0] == {
        "resource": "cpu",
        "used": {"text": "24", "share": round(24 / 56, 3)},
        "pending": {"text": "8", "share": round(8 / 56, 3)},
        "guaranteed": {"text": "24", "share": round(24 / 56, 3)},
    }


@pytest.mark.parametrize(
    ("wanted", "pods"),
    [
        ({}, ["lost", "notebook-1", "tune-0", "tune-1"]),
        ({"queue": "root.research"}, ["notebook-1", "tune-0", "tune-1"]),
        ({"queue": "root.res"}, []),
        ({"app": "tune", "q": "-1"}, ["tune-1"]),
        ({"state": "QuotaExceeded"}, ["notebook-1"]),
        ({"q": "leaves no room"}, ["notebook-1"]),
    ],
)
async def test_waiting_pods_are_filtered_on_the_server(client, wanted, pods):
    assert column(await client.view("waiting", **wanted), "pod") == [f"default/{name}" for name in pods]


async def test_a_start_estimate_is_shown_apart_from_the_reason(busy):
    note = "As of 2030-01-01 12:00 UTC it is number 2 in its queue, and will probably start by 2030-01-01 14:20 UTC."
    told = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": f"No room. {note}"}
    busy.add(pod("estimated") | {"status": {"conditions": [told]}})
    async with client_for(busy) as client:
        (item,) = (await client.view("waiting", q="estimated"))["items"]
    assert (item["message"], item["start"]) == ("No room.", note)


async def test_a_standby_gives_the_reasons_that_the_leader_wrote(busy):
    busy.restart()
    async with client_for(busy) as client:
        view = await client.view("waiting")
    assert view["leads"] is False
    assert [(item["reason"], item["message"]) for item in view["items"]] == list(map(busy.why, column(view, "pod")))
    assert view["states"] == [["ApplicationRejected", 1], ["QuotaExceeded", 1], ["Unschedulable", 2]]


async def test_pages_cover_the_list_once_and_end_at_the_last():
    names = [f"p{i:03}" for i in range(120)]
    async with client_for(Cluster(*map(pod, names), pod("urgent", priority=5))) as client:
        pages = [await client.view("waiting", page=page) for page in (1, 2, 99)]
        await client.view("waiting", page="two", status=400)
    assert [name for page in pages for name in column(page, "pod")] == [f"default/{n}" for n in ["urgent", *names]]
    assert [(page["page"], page["first"], page["total"]) for page in pages] == [
        (1, 1, 121),
        (2, 51, 121),
        (3, 101, 121),
    ]


async def test_applications_that_wait_come_first(client):
    view = await client.view("applications")
    assert column(view, "id") == ["lost", "notebook", "tune", "etl", "train"]
    assert column(view, "state") == ["Rejected", "Running", "Accepted", "Running", "Running"]
    assert column(await client.view("applications", q="bob"), "uses") == [["20 cpu", "60Gi memory"]]


async def test_a_gang_shows_its_members_and_the_room_that_placeholders_keep():
    cluster = Simulation(
        *sample_cluster.nodes(), sample_cluster.gang("spark", 3, 2, 1)[0], pod("mpi", labels={POD_GROUP: "mpi"})
    )
    cluster.run(5)
    async with client_for(cluster) as client:
        mpi, spark = (await client.view("gangs"))["items"]
    assert (mpi["name"], mpi["state"], mpi["message"]) == ("default/mpi", "Waiting", cluster.why("mpi")[1])
    assert spark["state"] == "Running"
    assert spark["groups"] == [{"name": "worker", "minimum": 3, "running": 1, "placeholders": 2}]


async def test_a_gang_below_its_minimum_is_degraded():
    async with client_for(Cluster(node("n1"), pod_group("g", 2), *members("g", 1, nodeName="n1"))) as client:
        [gang] = (await client.view("gangs"))["items"]
    assert (gang["state"], gang["message"]) == ("Degraded", "it runs without 1 of the 2 members that it needs")


async def test_the_numa_map_names_who_holds_each_cpu_and_device(client, busy):
    [gpu] = (await client.view("nodes", q="hostname=gpu-1"))["items"]
    zones = gpu["numa"]["zones"]
    cpus = [cpu for zone in zones for core in zone["cores"] for cpu in core]
    here = [f"default/{name}" for name, at in busy.placements().items() if at == "gpu-1"]
    assert here
    assert [cpu["state"] for cpu in cpus[:2]] == ["reserved"] * 2
    assert sorted(name for cpu in cpus for name in cpu["pods"]) == sorted(here * 8)
    assert sorted(name for zone in zones for each in zone["devices"] for name in each["pods"]) == sorted(here * 2)


async def test_an_exporters_counts_and_a_broken_report_are_shown_too():
    cluster = Cluster(node("n1"), exporter_zones(1, 3), node("n2", annotations={TOPOLOGY_ANNOTATION: "{"}), node("n3"))
    async with client_for(cluster) as client:
        counted, broken, plain = column(await client.view("nodes"), "numa")
    used = [int(zone["gauges"][0]["used"]["text"]) for zone in counted["zones"]]
    assert used[0] - used[1] == 2
    assert broken["faults"][0].startswith("The topology report is not used: ")
    assert plain is None


async def test_control_characters_are_spelled_out_and_still_find_their_pods():
    async with client_for(Cluster(pod("a", annotations={APP_ID: "left\u202eright"}), pod("b"))) as client:
        shown = (await client.view("applications", q="left"))["items"][0]["id"]
        assert shown == "left\\u202eright"
        assert column(await client.view("waiting", app=shown), "pod") == ["default/a"]


async def test_an_empty_cluster_has_only_the_root_queue():
    async with client_for(Cluster()) as client:
        assert {name: (await client.view(name))["total"] for name in VIEWS} == dict.fromkeys(VIEWS, 0) | {"queues": 1}


async def test_only_the_pages_own_files_are_served_and_under_a_strict_policy(client):
    page = await client.get("/")
    assert page.content_type == "text/html"
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    assert (await client.get("/dashboard/app.js")).content_type == "text/javascript"
    await client.json("/dashboard/..%2Fguard.py", 404)
