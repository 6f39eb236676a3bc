"""The properties that bind a queue and all below it."""

from dataclasses import replace

import pytest

from shim.model.selectors import EVERYTHING, parse_selector
from shim.queues.last_good import decode, encode
from shim.queues.loading import load_queues
from tests.queues.files import file, queue

WRITTEN = {"submit.namespaces": "team=a", "nodes.selector": "gpu in (h100, l4),!spot", "queue.state": "Paused"}
MEANT = (parse_selector("team=a"), parse_selector("!spot,gpu in (l4,h100)"), "paused")


def confinement(one):
    return one.namespaces, one.nodes, one.state


def test_a_child_cannot_lift_what_its_parent_sets():
    loaded = load_queues(file(queue("a", queue("b", properties={"queue.state": "open"}), properties=WRITTEN)))
    assert not loaded.errors
    leaf, parent, _ = loaded.config.resolve_lineage("root.a.b", {})
    assert (confinement(leaf), confinement(parent)) == ((EVERYTHING, EVERYTHING, "open"), MEANT)


def test_a_removed_queue_keeps_them_over_a_restart():
    removed = load_queues(file(queue("a", properties=WRITTEN))).config.queues["root.a"]
    config = replace(load_queues(file(queue("b"))).config, kept={"root.a": removed})
    assert confinement(decode(encode(config)).resolve("root.a", {})) == MEANT


@pytest.mark.parametrize(
    "properties",
    [
        {"submit.namespaces": ""},
        {"submit.namespaces": None},
        {"submit.namespaces": "team a"},
        {"submit.namespaces": "team notin (a b)"},
        {"submit.namespace": "team=a"},
        {"nodes.selector": "gpu: h100"},
        {"nodeSelector": "gpu=h100"},
        {"queue.state": "stopped"},
    ],
    ids=str,
)
def test_a_mistake_is_refused_and_at_start_stops_the_queue_and_those_below(properties):
    loaded = load_queues(file(queue("a", queue("b"), properties=properties), queue("c")))
    assert loaded.errors
    assert {path for path, one in loaded.config.queues.items() if one.fault} == {"root.a", "root.a.b"}
