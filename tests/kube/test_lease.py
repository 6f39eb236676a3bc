"""The Lease's timing and races, on a clock that the test moves."""

import time
from types import SimpleNamespace

import pytest

from shim.kube.election import Elector
from shim.model.leader_record import Record
from tests.kube.running import start


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    for module in ("lease", "election"):
        monkeypatch.setattr(f"shim.kube.{module}.time", SimpleNamespace(monotonic=lambda: clock.now, time=time.time))
    return clock


def lease(holder, version="1", renewed="2001-01-01T00:00:00.000000Z"):
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed, "leaseTransitions": 4}
    return {"metadata": {"name": "shim", "resourceVersion": version, "labels": {"kept": "yes"}}, "spec": spec}


def elector(server):
    return Elector(server.client, "ns", "shim", "me", retry=0.001)


async def expect(server, method):
    request = await server.next()
    assert request.method == method
    return request


async def leading(server):
    """A leader, its `hold` task and its first renewal, still unanswered."""
    leader = elector(server)
    acquiring = start(leader.acquire())
    (await expect(server, "GET")).reply(lease(""))
    (await expect(server, "PUT")).reply(lease("me", "2"))
    await acquiring
    return leader, start(leader.hold()), await expect(server, "PUT")


async def test_a_standby_waits_a_whole_duration_from_the_last_change_that_it_saw(server, clock):
    start(elector(server).acquire())
    for now, renewed in [(0, "a"), (14, "b"), (28.9, "b"), (29, "b")]:
        poll = await expect(server, "GET")
        clock.now = now
        poll.reply(lease("other", "7", renewed))
    claim = (await expect(server, "PUT")).json()
    assert claim["metadata"] == lease("other", "7")["metadata"]
    assert (claim["spec"]["holderIdentity"], claim["spec"]["leaseTransitions"]) == ("me", 5)


async def test_deleting_a_held_lease_does_not_let_a_standby_in_early(server, clock):
    start(elector(server).acquire())
    (await expect(server, "GET")).reply(lease("other"))
    for now in (10, 24.9, 25):
        poll = await expect(server, "GET")
        clock.now = now
        poll.refuse(404)
    await expect(server, "POST")


@pytest.mark.parametrize(("code", "reported"), [(409, False), (403, True)])
async def test_a_refused_claim_is_an_error_unless_it_only_lost_a_race(server, code, reported):
    standby = elector(server)
    start(standby.acquire())
    (await expect(server, "GET")).refuse(404)
    (await expect(server, "POST")).refuse(code)
    await expect(server, "GET")
    assert (bool(standby.error), standby.is_leader()) == (reported, False)


async def test_the_deadline_runs_from_when_a_renewal_was_sent(server, clock):
    leader, _, renewal = await leading(server)
    clock.now = 9
    renewal.reply(lease("me", "3"))
    await expect(server, "PUT")
    assert leader.is_leader()
    clock.now = 10
    assert not leader.is_leader()


async def test_a_leader_paused_past_its_deadline_knows_at_once_and_stays_deposed(server, clock):
    leader, holding, renewal = await leading(server)
    clock.now = 5
    renewal.reply(lease("me", "3"))
    renewal = await expect(server, "PUT")
    clock.now = 11
    assert not leader.is_leader()
    renewal.reply(lease("me", "4"))
    await holding
    assert not leader.is_leader()


async def test_a_renewal_whose_reply_was_lost_does_not_cost_the_lead(server):
    leader, _, renewal = await leading(server)
    renewal.hang_up()
    (await expect(server, "PUT")).refuse(409)
    (await expect(server, "GET")).reply(lease("me", "3"))
    assert (await expect(server, "PUT")).json()["metadata"]["resourceVersion"] == "3"
    assert leader.is_leader()


@pytest.mark.parametrize("holder", ["other", ""])
async def test_a_leader_that_finds_itself_replaced_stops_at_once(server, holder):
    leader, holding, renewal = await leading(server)
    renewal.refuse(409)
    (await expect(server, "GET")).reply(lease(holder, "3"))
    await holding
    assert not leader.is_leader()


async def test_a_release_that_a_renewal_overtakes_is_tried_again(server):
    leader, holding, renewal = await leading(server)
    releasing = start(leader.release())
    (await expect(server, "GET")).reply(lease("me", "2"))
    overtaken = await expect(server, "PUT")
    renewal.reply(lease("me", "3"))
    await holding
    overtaken.refuse(409)
    (await expect(server, "GET")).reply(lease("me", "3"))
    release = await expect(server, "PUT")
    release.reply(release.json())
    await releasing
    assert release.json()["spec"].items() >= {"holderIdentity": "", "leaseDurationSeconds": 1}.items()
    assert not leader.is_leader()


async def test_a_standby_does_not_release_anothers_lease(server):
    releasing = start(elector(server).release())
    (await expect(server, "GET")).reply(lease("other"))
    await releasing
    assert server.pending.empty()


@pytest.mark.parametrize(("outage", "free_at"), [(None, 30), (25, 55)])
async def test_another_installation_waits_longer_than_a_standby_and_anew_after_an_outage(
    server, clock, outage, free_at
):
    record = Record(scheduler_names=("a",), namespace="ns", config_maps=())
    start(Elector(server.client, "ns", "shim", "me", retry=0.001, record=record).acquire())
    for now in (0, 25, free_at - 0.1, free_at):
        poll = await expect(server, "GET")
        clock.now = now
        if now == outage:
            poll.refuse(500)
        else:
            poll.refuse(404)
            (await server.next()).reply(lease("rival"))
    await expect(server, "POST")


async def test_all_leases_are_renewed_at_once_so_that_slow_replies_do_not_add_up(server):
    record = Record(scheduler_names=("a", "b"), namespace="ns", config_maps=())
    leader = Elector(server.client, "ns", "shim", "me", retry=0.001, record=record)
    acquiring = start(leader.acquire())
    for _ in range(3):
        (await expect(server, "GET")).refuse(404)
    for _ in range(3):
        claim = await expect(server, "POST")
        claim.reply(claim.json())
    await acquiring
    start(leader.hold())
    assert len({(await expect(server, "PUT")).path for _ in range(3)}) == 3
    assert leader.is_leader()
