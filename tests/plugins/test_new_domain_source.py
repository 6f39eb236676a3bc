"""A domain source in one function and one line of the registry, as docs/architecture.md says to write one."""

import pytest

from shim.framework.domains import ANYWHERE, Domain
from shim.plugins import registry
from shim.sandbox.objects import ZONE, node, pod
from tests.planner.builders import gang

NODES = [node("a1", 4, labels={ZONE: "a"}), *(node(f"b{i}", 1, labels={ZONE: "b"}) for i in (1, 2, 3))]


def only_zone_b(cycle, request):
    uids = [member.pod.uid for member in (*request.needed, *request.spare)]
    yield Domain(dict.fromkeys(uids, cycle.index.label(ZONE).among(("b",))))


def zone_b_first(cycle, request):
    yield from only_zone_b(cycle, request)
    yield ANYWHERE


def nowhere(cycle, request):
    return ()


@pytest.mark.parametrize(
    ("source", "size", "used"),
    [
        (only_zone_b, 3, {"b1", "b2", "b3"}),
        (only_zone_b, 4, set()),
        (zone_b_first, 3, {"b1", "b2", "b3"}),
        (zone_b_first, 7, {"a1", "b1", "b2", "b3"}),
        (nowhere, 1, set()),
    ],
)
def test_a_gang_is_tried_in_its_domains_and_nowhere_else(start, monkeypatch, source, size, used):
    monkeypatch.setattr(registry, "domain_sources", lambda: [source])
    sim = start(*NODES, *gang("g", size))
    assert set(sim.placements().values()) == used


def test_a_gang_evicts_within_its_domain_though_there_is_room_outside(start, monkeypatch):
    monkeypatch.setattr(registry, "domain_sources", lambda: [only_zone_b])
    sim = start(*NODES, pod("low", 1, nodeName="b1"), *gang("g", 3, priority=5))
    assert sorted(sim.placements().values()) == ["b1", "b2", "b3"]
    assert "low" not in sim.placements()
