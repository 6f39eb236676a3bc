"""Patches are sent only on a change and at a bounded rate; the probes say when they are not."""

import pytest

from shim.agent.node import CallError, NodeEvent
from shim.agent.publisher import Publisher
from shim.agent.status import Status


class World:
    def __init__(self):
        self.now = 0.0
        self.sent = []
        self.during_patch = lambda: None
        self.publisher = Publisher(self.patch, lambda: self.now)

    def patch(self, annotation):
        self.sent.append((self.now, annotation))
        self.during_patch()

    def publish(self, now, annotation):
        self.now = now
        try:
            return self.publisher.publish(annotation)
        except CallError:
            return False


def refuse():
    raise CallError("no")


@pytest.fixture
def world():
    return World()


def test_what_the_node_already_has_is_not_sent(world):
    world.publisher.observe(NodeEvent("a", added=True))
    assert world.publish(0, "a")
    assert world.sent == []


def test_changes_go_out_once_a_second_and_the_latest_wins(world):
    for now, annotation in [(0, "a"), (0.3, "b"), (0.6, "c"), (1, "d"), (5, "d"), (6, "a")]:
        world.publish(now, annotation)
    assert world.sent == [(0, "a"), (1, "d"), (6, "a")]


def test_a_removal_seen_while_the_patch_is_in_flight_is_not_lost(world):
    world.during_patch = lambda: world.publisher.observe(NodeEvent(None))
    world.publish(0, "a")
    world.publish(1, "a")
    assert world.sent == [(0, "a"), (1, "a")]


def test_a_failed_patch_may_have_landed(world):
    world.publisher.observe(NodeEvent("a"))
    world.during_patch = refuse
    world.publish(0, "b")
    world.publish(2, "a")
    assert world.sent == [(0, "b"), (2, "a")]


def test_failures_back_off_until_the_node_is_back(world, monkeypatch):
    monkeypatch.setattr("shim.kube.retry.random.uniform", max)
    world.during_patch = refuse
    for now in range(95):
        world.publish(now, "a")
    world.publisher.observe(NodeEvent(None, added=True))
    world.publish(95, "a")
    assert [now for now, _ in world.sent] == [0, 2, 6, 14, 30, 60, 90, 95]


def test_ready_means_read_and_published_and_healthy_means_not_stuck(world):
    status = Status(lambda: world.now)
    assert status.problems() == ["starting"]
    status.failed("read", OSError("no \x1b[2Jfile"))
    assert (status.problems(), status.stuck()) == (["no \\x1b[2Jfile"], [])
    status.succeeded("read")
    assert status.problems() == ["starting"]
    status.succeeded("patch")
    assert status.problems() == []
    world.now = 61
    assert status.problems() == status.stuck() == ["no progress for 61 s"]
