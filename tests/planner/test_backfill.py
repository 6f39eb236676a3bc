"""Run times, reservations with a start time, and the pods that may use their room."""

import pytest

from shim.cache.pod_info import RESERVED
from shim.cache.state import State
from shim.model.pod import RUN_TIME_ANNOTATION
from shim.planner import start_time
from shim.planner.queue.move_ups import LOOKS_AT_ONCE, LOOKS_PER_SECOND
from shim.sandbox.objects import ZONE, node
from tests.planner.builders import cores, gang, nodes, queued
from tests.planner.invariants import remembered_pods
from tests.queues.files import file, queue


def timed(name, cpu, run_time, team="", **fields):
    return queued(name, team, cpu, annotations={RUN_TIME_ANNOTATION: run_time}, **fields)


def busy(start, *objects, ends_in="30m", **options):
    """3 of 4 CPUs are in use until then, and `large` waits for all 4."""
    team = "a" if options else ""
    sim = start(node("n1", 4), timed("first", 3, ends_in, team), *objects, **options)
    sim.add(timed("large", 4, "1h", team))
    sim.run(1)
    return sim


def submit(sim, *pods):
    sim.add(*pods)
    sim.run(1)
    return sim.placements().keys()


def test_a_job_that_does_not_fit_reserves_the_time_at_which_it_will(start):
    sim = busy(start)
    assert (sim.entry("large").status, sim.entry("large").starts_at) == (
        RESERVED,
        sim.entry("first").pod.started + 1800,
    )
    assert "Room is reserved for it" in sim.why("large")[1]


@pytest.mark.parametrize(
    ("fields", "starts"),
    [
        ({"annotations": {RUN_TIME_ANNOTATION: "29m"}}, True),
        ({"annotations": {RUN_TIME_ANNOTATION: "31m"}}, False),
        ({"activeDeadlineSeconds": 1700}, True),
        ({"activeDeadlineSeconds": 1900}, False),
        ({"annotations": {RUN_TIME_ANNOTATION: "31m"}, "activeDeadlineSeconds": 1700}, True),
        ({"annotations": {RUN_TIME_ANNOTATION: "29m"}, "activeDeadlineSeconds": 1900}, True),
        ({}, False),
    ],
)
def test_a_pod_uses_reserved_room_only_if_it_ends_in_time(start, fields, starts):
    assert ("small" in submit(busy(start), queued("small", **fields))) == starts


def test_the_next_in_line_reserves_when_those_ahead_take_the_room_that_woke_it(start):
    sim = start(node("n1", 8), timed("first", 8, "1h"))
    submit(sim, timed("a", 2, "1h"), timed("b", 4, "1h"), timed("c", 5, "1h"))
    sim.delete("first")
    assert submit(sim) == {"a", "b"}
    assert sim.entry("c").status is RESERVED


def test_a_distant_reservation_keeps_no_pod_without_a_run_time_waiting(start):
    sim = busy(start, ends_in="48h")
    assert "long" not in submit(sim, timed("long", 1, "49h"))
    assert "service" in submit(sim, queued("service"))


def test_the_shortest_job_backfills_first(start):
    sim = busy(start, timed("filler", 1, "1m"))
    submit(sim, timed("older", 1, "20m"))
    submit(sim, timed("shorter", 1, "5m"))
    sim.delete("filler")
    assert submit(sim) == {"first", "shorter"}


def test_a_short_job_gains_nothing_on_another_queue(start):
    sim = busy(start, timed("filler", 1, "1m", "c"), queues=file(queue("a"), queue("b"), queue("c")))
    submit(sim, timed("bs", 1, "20m", "b"))
    submit(sim, timed("as", 1, "5m", "a"))
    sim.delete("filler")
    assert submit(sim) == {"first", "bs"}


def test_a_reservation_outlasts_a_pod_that_overruns(start):
    sim = busy(start, ends_in="10m")
    sim.run(900)
    assert sim.now < sim.entry("large").starts_at < sim.now + 300
    assert "small" not in submit(sim, timed("small", 1, "10m"))


def test_a_new_leader_makes_the_same_reservation_before_any_other_queue_has_a_turn(start):
    sim = busy(start, queues=file(queue("a"), queue("b")))
    submit(sim, timed("long", 1, "5h", "b"))
    promised = sim.entry("large").starts_at
    sim.restart()
    assert (submit(sim), sim.entry("large").starts_at) == ({"first"}, promised)


def test_a_reservation_without_run_times_survives_a_restart_too(start):
    sim = start(*nodes(2), queued("one", "a", restartPolicy="Never"), queues=file(queue("a"), queue("b")))
    submit(sim, *gang("large", 2, "a"))
    for name in ("two", "three"):
        sim.run(20)
        submit(sim, queued(name, "b", restartPolicy="Never"))
        sim.delete(name)
    submit(sim, queued("four", "b"))
    assert sim.entry("large-0").status is RESERVED
    sim.restart()
    assert (submit(sim), sim.entry("large-0").status) == ({"one"}, RESERVED)


@pytest.mark.parametrize("properties", [{"runtime.default": "10m"}, {"runtime.max": "10m"}])
def test_a_queue_gives_its_pods_a_run_time(start, properties):
    sim = busy(start, queues=file(queue("a"), queue("b", properties=properties)))
    assert "small" in submit(sim, queued("small", "b"))


def test_a_run_time_over_the_queues_maximum_is_rejected(start):
    sim = start(node("n1"), timed("long", 1, "3h", "a"), queues=file(queue("a", properties={"runtime.max": "2h"})))
    assert sim.why("long") == (
        "ApplicationRejected",
        "its run time of 3 h is over the runtime.max of queue root.a, which is 2 h",
    )


@pytest.mark.parametrize("text", ["90", "1 hour", "0s", "-5m", "1d", "9" * 400 + "h"])
def test_a_run_time_that_cannot_be_read_keeps_only_its_pod_waiting(start, text):
    sim = start(node("n1"), timed("bad", 1, text), queued("good"))
    assert sim.placements().keys() == {"good"}
    assert sim.why("bad")[1].startswith(f"the annotation {RUN_TIME_ANNOTATION} cannot be read: write a positive")


def test_the_shortest_job_backfills_first_each_time_that_room_comes_free(start):
    sim = busy(start, timed("filler", 1, "1m"))
    for name, run_time in (("long", "20m"), ("middling", "10m"), ("short", "5m")):
        submit(sim, timed(name, 1, run_time))
    sim.delete("filler")
    assert submit(sim) == {"first", "short"}
    sim.delete("short")
    assert submit(sim) == {"first", "middling"}


@pytest.mark.parametrize(("run_time", "starts"), [("20m", True), ("5h", False)])
def test_a_backfill_on_another_node_leaves_a_reservation_its_part_of_the_queues_max(start, run_time, starts):
    others = timed("first", 4, "30m", "b"), timed("second", 1, "9h", "b")
    sim = start(node("n1", 7), others[0], queues=file(queue("a", max=cores(5)), queue("b")))
    submit(sim, node("n2", 4), others[1] | {"spec": others[1]["spec"] | {"nodeName": "n2"}})
    submit(sim, timed("large", 5, "1h", "a"))
    small = timed("small", 1, run_time, "a", nodeSelector={"kubernetes.io/hostname": "n2"})
    assert sim.entry("large").status is RESERVED
    assert ("small" in submit(sim, small)) == starts


def test_a_pod_that_overruns_for_hours_keeps_no_room_idle(start):
    sim = busy(start, ends_in="1s")
    assert "long" not in submit(sim, timed("long", 1, "48h"))
    sim.run(3 * 3600)
    assert "long" in sim.placements()


@pytest.mark.parametrize("notes", [{RUN_TIME_ANNOTATION: "1h"}, {}], ids=["short", "no run time"])
def test_a_distant_reservation_on_a_full_node_lends_its_part_of_the_queues_max(start, notes):
    sim = start(node("n1", 4), timed("first", 4, "48h", "b"), queues=file(queue("a", max=cores(4)), queue("b")))
    submit(sim, node("n2", 2), timed("large", 4, "1h", "a"))
    assert "small" in submit(sim, queued("small", "a", annotations=notes))
    assert sim.entry("large").status is RESERVED or not notes


def test_a_reservation_moves_when_its_node_goes(start):
    sim = busy(start)
    submit(sim, node("n2", 2), timed("second", 2, "2h"))
    submit(sim, node("n2", 4))
    sim.delete("n1", kind="Node")
    submit(sim)
    assert (sim.entry("large").status, sim.entry("large").node) == (RESERVED, "n2")


def test_a_backfill_that_takes_the_queue_to_its_max_does_not_end_the_reservation(start):
    sim = start(node("n1", 6), timed("first", 3, "30m", "b"), queues=file(queue("a", max=cores(4)), queue("b")))
    submit(sim, timed("large", 4, "1h", "a"))
    assert "short" in submit(sim, timed("short", 1, "5m", "a"))
    sim.planner.requeue_all(sim.state)
    assert "long" not in submit(sim, timed("long", 2, "9h", "a"))


def test_the_planner_forgets_a_reservation_once_nobody_waits_behind_it(start):
    sim = busy(start)
    submit(sim, timed("long", 1, "9h"))
    uid = sim.entry("large").pod.uid
    sim.delete("long", "large")
    submit(sim)
    assert uid not in remembered_pods(sim.planner)


def _two_pools(start, monkeypatch):
    """`large` has reserved a node of one pool, and each team has a limit. Also gives the pods that `put` then moves."""
    hosts = [node(pool, 4, labels={"pool": pool}) for pool in "ab"]
    teams = file(*(queue(team, max=cores(16)) for team in "ab"))
    sim = start(
        *hosts, *(timed(f"first-{each}", 3, "30m", each, nodeSelector={"pool": each}) for each in "ab"), queues=teams
    )
    submit(sim, timed("large", 4, "1h", "a", nodeSelector={"pool": "a"}))
    assert sim.entry("large").status is RESERVED
    moved, put = set(), State.put
    monkeypatch.setattr(State, "put", lambda state, entry: moved.add(entry.pod.name) or put(state, entry))
    return sim, moved


def test_a_pod_that_finds_no_room_leaves_alone_the_reservations_that_cannot_be_in_its_way(start, monkeypatch):
    sim, moved = _two_pools(start, monkeypatch)
    assert "other" not in submit(
        sim, timed("other", 2, "1m", "b", nodeSelector={"pool": "b"}, priority=5, preemptionPolicy="Never")
    )
    assert "other" in moved and "large" not in moved


def test_a_reservation_is_made_again_only_when_room_comes_free_on_a_node_that_it_could_use(start, monkeypatch):
    sim, moved = _two_pools(start, monkeypatch)
    sim.delete("first-b")
    sim.run(1)
    assert "large" not in moved
    submit(sim, node("new", 4, labels={"pool": "a"}))
    assert sim.placements()["large"] == "new"


TEAMS = 2 * LOOKS_AT_ONCE


def _many_reservations(start):
    """Each team's job has reserved a node. One more node has a pod without a run time, and a brief one."""
    running = (timed(f"first-{n}", 3, f"{60 + n}m", nodeName=f"n{n}") for n in range(TEAMS))
    spare = queued("endless", cpu=2, nodeName="spare"), timed("brief", 1, "10m", nodeName="spare")
    sim = start(*(node(f"n{n}", 4) for n in range(TEAMS)), node("spare", 4), *running, *spare)
    for n in range(TEAMS):
        submit(sim, timed(f"large-{n:02}", 4, "1h", namespace=f"team-{n}"))
    sim.run(60)
    return sim


def _held(sim):
    return {each.pod.name: each.node for each in sim.state.holds.values()}


def test_many_reservations_look_for_earlier_starts_at_a_bounded_rate_and_all_move_up(start, monkeypatch):
    sim, looks, made = _many_reservations(start), [], start_time.Start
    monkeypatch.setattr(start_time, "Start", lambda *found: looks.append(sim.now) or made(*found))
    sim.delete("endless")
    sim.run(1)
    assert _held(sim)["large-00"] == "spare"
    assert len(looks) <= LOOKS_AT_ONCE + LOOKS_PER_SECOND
    sim.run(60)
    assert _held(sim) == {f"large-{n:02}": f"n{n - 1}" if n else "spare" for n in range(TEAMS)}
    sim.run(200)
    assert looks[-1] < sim.now - 100


OURS = {"pool": "ours"}


def _beside_many_reservations(start, *running):
    """Another namespace has them, each on a node of its own. Each of `running` fills a node of our pool."""
    sim = start(
        *(node(f"n{n}", 4, labels={"own": f"n{n}"}) for n in range(TEAMS)),
        *(timed(f"first-{n}", 3, "5h", nodeName=f"n{n}") for n in range(TEAMS)),
        *(node(name, 4, labels=OURS) for name, _ in running),
        *(timed(f"on-{name}", 4, run_time, nodeName=name, priority=1000) for name, run_time in running),
    )
    submit(sim, *(timed(f"large-{n}", 4, "1h", namespace="noisy", nodeSelector={"own": f"n{n}"}) for n in range(TEAMS)))
    return sim


def _use_up_the_looks(sim):
    sim.run(60)
    sim.add(*(timed(f"brief-{n}", 1, "1m", nodeName=f"n{n}") for n in range(TEAMS)))
    sim.run()
    for n in range(TEAMS):
        sim.delete(f"brief-{n}")
    sim.run()
    assert sim.planner.requeuer.next_time(sim.state) <= sim.now + 1 / LOOKS_PER_SECOND


@pytest.mark.parametrize("priority", [0, 100])
def test_no_look_is_needed_to_take_room_that_a_junior_holds(start, priority):
    sim = _beside_many_reservations(start, ("a", "60m"), ("b", "90m"))
    submit(sim, timed("senior", 4, "1h", namespace="t1", nodeSelector=OURS, priority=priority))
    submit(sim, timed("junior", 4, "10h", namespace="t2", nodeSelector=OURS))
    _use_up_the_looks(sim)
    sim.delete("on-b")
    sim.run()
    assert (sim.placements()["senior"], sim.evicted) == ("b", [])


@pytest.mark.parametrize("priority", [0, 100])
def test_no_look_is_needed_for_a_gang_to_take_free_room(start, priority):
    sim = _beside_many_reservations(start, ("a", "5h"), ("b", "5h"), ("c", "6h"), ("d", "6h"))
    submit(sim, *gang("g", 2, cpu=4, annotations={RUN_TIME_ANNOTATION: "1h"}, nodeSelector=OURS, priority=priority))
    submit(sim, *(queued(f"younger-{n}", cpu=4, namespace="t2", nodeSelector=OURS) for n in range(2)))
    _use_up_the_looks(sim)
    sim.delete("on-c")
    sim.delete("on-d")
    sim.run()
    assert ({sim.placements()[f"g-{n}"] for n in range(2)}, sim.evicted) == ({"c", "d"}, [])


def test_namespaces_take_turns_to_look(start):
    sim = _beside_many_reservations(start, ("a", "60m"))
    submit(sim, timed("job", 4, "1h", nodeSelector=OURS))
    _use_up_the_looks(sim)
    sim.add(node("b", 4, labels=OURS), timed("on-b", 4, "10m", nodeName="b"))
    sim.run()
    assert sim.entry("job").node == "a"
    sim.run(2 / LOOKS_PER_SECOND)
    assert sim.entry("job").node == "b"


def test_while_looks_are_awaited_a_senior_takes_a_juniors_start_only_at_its_own_look(start):
    sim = _beside_many_reservations(start, ("a", "60m"), ("b", "90m"))
    submit(sim, timed("senior", 4, "1h", nodeSelector=OURS, schedulingGates=[{"name": "example.com/wait"}]))
    submit(sim, timed("junior", 4, "1h", namespace="t2", nodeSelector=OURS))
    _use_up_the_looks(sim)
    sim.add(timed("senior", 4, "1h", nodeSelector=OURS))
    sim.run()
    assert (_held(sim)["senior"], _held(sim)["junior"]) == ("b", "a")
    sim.add(node("c", 4, labels=OURS), timed("on-c", 4, "5h", nodeName="c"))
    sim.run(60)
    assert (_held(sim)["senior"], _held(sim)["junior"]) == ("a", "b")


def test_a_start_counts_on_the_end_of_a_peer_on_another_node(start):
    peers = {"labelSelector": {"matchLabels": {"app": "web"}}}
    spread = [{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **peers}]
    sim = start(
        *(node(name, 4, labels={ZONE: name[0]}) for name in ("a1", "a2", "b1")),
        timed("peer", 1, "10m", nodeName="a1", labels={"app": "web"}),
        queued("endless", cpu=3, nodeName="a1"),
        timed("ending", 4, "30m", nodeName="a2"),
        queued("other", cpu=4, nodeName="b1"),
    )
    submit(sim, timed("job", 4, "1h", labels={"app": "web"}, topologySpreadConstraints=spread))
    assert (sim.entry("job").node, round((sim.entry("job").starts_at - sim.now) / 60)) == ("a2", 30)
