"""A domain source in one function and one line of the registry, as docs/architecture.md says to write one."""

import pytest

from shim.framework.interface import Domain
from shim.plugins import registry
from shim.sandbox.objects import ZONE, node
from tests.evaluating import term, together
from tests.planner.builders import gang


def zone_b(cycle, members, preempting):
    yield Domain(cycle.index.label(ZONE).among(("b",)), frozenset(member.pod.uid for member in members))


@pytest.mark.parametrize(("sources", "used"), [([], set()), ([zone_b], {"b1", "b2", "b3"})])
def test_a_gang_that_fails_its_first_try_is_tried_in_each_domain(start, monkeypatch, sources, used):
    monkeypatch.setattr(registry, "domain_sources", lambda: sources)
    nodes = [node("a1", 5, labels={ZONE: "a"}), *(node(f"b{i}", 3, labels={ZONE: "b"}) for i in (1, 2, 3))]
    likes_a = {"weight": 100, "preference": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}}
    preference = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [likes_a]}}
    affinity = together(term("g", ZONE)) | preference
    sim = start(*nodes, *gang("g", 3, cpu=2, labels={"app": "g"}, affinity=affinity))
    assert set(sim.placements().values()) == used
