from shim.sandbox.objects import GPU
from shim.service.web.queue_metrics import queue_metrics
from shim.views.summary import ClusterSummary
from tests.planner.fleet import H100, L4, MODEL, jobs, machines
from tests.queues.files import file, queue
from tests.service.web.server import PARTITION, client_for
from tests.simulation import Simulation


def busy():
    a = queue("a", guaranteed={L4: 2}, max={H100: 2, f"vcore@{MODEL}=H100": 9}, properties={"nodes.selector": MODEL})
    sim = Simulation(*machines("H100", 1), *machines("L4", 2), *jobs("h", 3, "a", "H100"), queues=file(a))
    sim.add(*jobs("l", 1, "a", "L4"), *jobs("huge", 1, "a", gpus=9))
    sim.run()
    return sim


async def test_the_dashboard_has_a_bar_for_each_model():
    async with client_for(busy()) as client:
        (_, shown) = (await client.view("queues"))["items"]
    gauges = {each.pop("resource"): each for each in shown["gauges"]}
    assert (gauges[L4]["used"], gauges[L4]["guaranteed"]) == (
        {"text": "1", "share": 0.125},
        {"text": "2", "share": 0.25},
    )
    assert [gauges[H100][part]["text"] for part in ("used", "pending", "max")] == ["2", "1", "2"]
    assert (gauges[f"cpu@{MODEL}=H100"]["max"]["text"], shown["nodes"]) == ("9", MODEL)


async def test_the_rest_routes_have_each_key():
    async with client_for(busy()) as client:
        shown = await client.json(f"{PARTITION}/queue/root.a")
    assert [shown[name][H100] for name in ("maxResource", "allocatedResource", "pendingResource")] == [2, 2, 1]
    assert (shown["headroom"][H100], shown["headroom"][L4], shown["absUsedCapacity"][H100]) == (0, 7, 100)


def test_the_metrics_have_each_key_under_yunikorns_names():
    text = queue_metrics(busy().state).decode()
    for path, key, state, size in (
        ("root.a", H100, "allocated", 2),
        ("root.a", f"vcore@{MODEL}=H100", "max", 9000),
        ("root", L4, "max", 8),
    ):
        assert f'yunikorn_queue_resource{{queue="{path}",resource="{key}",state="{state}"}} {size}.0' in text


def test_room_that_is_only_held_is_not_shown_as_used():
    sim = Simulation(*machines("H100", 1), queues=file(queue("a", guaranteed={H100: 4}), queue("b")), slow_victims=True)
    sim.add(*jobs("b", 1, "b", gpus=4, nodeName="h100-0"), *jobs("a", 1, "a"))
    sim.run(40)
    queues = ClusterSummary(sim.state).queues
    assert (+queues["root.a"].allocated, queues["root.b"].preempting[H100], queues["root"].allocated[GPU]) == ({}, 4, 4)
