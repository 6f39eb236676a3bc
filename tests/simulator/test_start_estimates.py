from itertools import count

from shim.model.pod import RUN_TIME_ANNOTATION
from shim.sandbox.objects import node, pod
from shim.simulator import start_estimates
from shim.simulator.start_estimates import StartEstimate, estimate_starts
from tests.cli.conftest import save, shim  # noqa: F401
from tests.cluster import EPOCH
from tests.planner.builders import cores, gang, queued
from tests.planner.conftest import start  # noqa: F401
from tests.planner.test_backfill import timed
from tests.queues.files import file, queue

HOUR = 3600


def estimates(sim, out_of_time=lambda: False):
    found = estimate_starts(sim.state, sim.profile, sim.now, out_of_time)
    return {sim.state.pods[uid].pod.name: estimate for uid, estimate in found.items()}


def hours(sim):
    return {name: (each.place, each.at and (each.at - EPOCH) / HOUR) for name, each in estimates(sim).items()}


def test_the_queue_is_played_forward_and_all_but_its_first_job_get_a_margin(start):  # noqa: F811
    sim = start(node("n1", 4), timed("a", 4, "1h"), timed("b", 4, "2h"), timed("c", 3, "1h"), queued("d", cpu=4))
    assert hours(sim) == {"b": (1, 1), "c": (2, 3 * 1.5), "d": (3, 4 * 1.5)}


def test_a_gang_has_one_place_and_a_held_pod_none(start):  # noqa: F811
    members = gang("g", 2, cpu=2, annotations={RUN_TIME_ANNOTATION: "1h"})
    held = queued("h", annotations={"shim-scheduler/hold": "true"})
    sim = start(node("n1", 4), timed("a", 4, "30m"), *members, held, timed("z", 4, "1h"))
    assert hours(sim) == {"g-0": (1, 0.5), "g-1": (1, 0.5), "z": (2, 1.5 + 1)}


def test_a_pod_that_overruns_is_given_as_long_again(start):  # noqa: F811
    sim = start(node("n1", 4), timed("a", 4, "1h"), timed("b", 4, "1h"))
    sim.now += 2 * HOUR
    assert estimates(sim)["b"].at > sim.now


def test_without_a_time_it_names_the_pods_in_its_way_but_not_to_other_namespaces(start):  # noqa: F811
    running = pod("secret", 1, namespace="other", nodeName="n1"), pod("own", 1, nodeName="n1")
    idle = pod("idle", nodeName="n1"), pod("elsewhere", 1, nodeName="n2")
    sim = start(node("n1", 4), node("n2", 1), *running, *idle, timed("large", 4, "1h"), timed("vast", 5, "1h"))
    large, vast = estimates(sim)["large"], estimates(sim)["vast"]
    assert large.describe().endswith("2 pods in its way have no run time, namely default/own, other/secret")
    assert large.describe("default").endswith("2 pods in its way have no run time, such as default/own")
    assert vast == StartEstimate(2)


def test_under_a_limit_the_pods_in_its_way_are_those_of_its_queue(start):  # noqa: F811
    queues = file(queue("a", max=cores(2)), queue("b"))
    sim = start(node("n1", 8), queued("a1", "a", 2), queued("b1", "b", 2), timed("a2", 1, "1h", "a"), queues=queues)
    assert [each.pod.name for each in estimates(sim)["a2"].unlimited] == ["a1"]


def test_pods_that_are_not_reached_in_time_or_within_a_year_get_their_place(start):  # noqa: F811
    sim, checks = start(node("n1", 1), *(timed(f"p{number:02}", 1, "1h") for number in range(30))), count()
    found = estimates(sim, lambda: next(checks) > 1000)
    assert (found["p01"], found["p29"]) == (StartEstimate(1, EPOCH + HOUR), StartEstimate(29))
    assert hours(start(node("n1", 1), timed("a", 1, "2000000h"), timed("b", 1, "1h"))) == {"b": (1, None)}


def test_nothing_is_played_where_no_pod_has_a_run_time(start, monkeypatch):  # noqa: F811
    monkeypatch.delattr(start_estimates, "_Future")
    assert estimates(start(node("n1", 1), queued("a"), queued("b"))) == {}


def test_a_dry_run_and_an_explanation_give_the_estimate(shim):  # noqa: F811
    status = {"phase": "Running", "startTime": "2100-01-01T12:00:00Z"}
    first = timed("a", 4, "2h20m", nodeName="n1") | {"status": status}
    first["metadata"]["creationTimestamp"] = status["startTime"]  # so that the cluster's time is no earlier
    cluster, new = [node("n1", 4), first], [queued("b", cpu=4), queued("c", cpu=4)]
    for command, key in (("dry-run", "waiting"), ("explain", "pods")):
        answer = shim(f"{command} -o json", cluster=cluster, new=new).json[key]
        assert [(each["placeInQueue"], each["startEstimate"], each["withoutRunTime"]) for each in answer] == [
            (1, "2100-01-01T14:20:00Z", []),
            (2, None, ["default/b"]),
        ]
        words = shim(command, cluster=cluster, new=new).words
        assert "number 1 in its queue, and will probably start by 2100-01-01 14:20 UTC" in words
