"""Leader election against the real API server. Deadlines are long wherever the lead must last."""

import asyncio

import pytest

from e2e.support.proxy import Fault
from shim.kube.client import Client
from shim.kube.credentials import load_credentials
from shim.kube.election import Elector
from tests.kube.running import start, until


@pytest.fixture
def direct(cluster):
    return Client(load_credentials(cluster.kubeconfig))


@pytest.fixture
def proxied(proxy):
    return Client(load_credentials(proxy.kubeconfig))


def elector(client, identity, duration=600, renew_deadline=500):
    return Elector(client, "default", "shim", identity, duration, renew_deadline, retry=0.05)


def record(api):
    return (api.find("Lease", "shim") or {}).get("spec", {})


async def test_contenders_lead_one_at_a_time_and_a_release_hands_over(api, direct):
    electors, terms = [elector(direct, f"e{i}") for i in range(4)], []

    async def serve(me):
        await me.acquire()
        start(me.hold())
        acquired = record(api)["renewTime"]
        await until(lambda: record(api)["renewTime"] != acquired)
        terms.append([other.identity for other in electors if other.is_leader()])
        await me.release()

    await asyncio.gather(*map(serve, electors))
    assert sorted(terms) == [["e0"], ["e1"], ["e2"], ["e3"]]
    assert (record(api)["holderIdentity"], record(api)["leaseTransitions"]) == ("", 3)


async def test_a_leader_that_is_cut_off_steps_down_before_the_standby_takes_over(api, direct, proxied, proxy):
    leader, standby = elector(proxied, "leader", duration=2, renew_deadline=1.5), elector(direct, "standby")
    await leader.acquire()
    proxy.inject(Fault.SILENCE)
    holding = start(leader.hold())
    await standby.acquire()
    assert not leader.is_leader()
    await holding
    assert record(api)["holderIdentity"] == "standby"
    proxy.heal()
    await standby.release()
    await leader.acquire()
    assert record(api)["holderIdentity"] == "leader"


async def test_the_lead_survives_lost_replies_refusals_and_the_leases_deletion(api, proxied, proxy):
    faults = [proxy.inject(each, method="PUT|POST", times=2, seconds=0) for each in (Fault.LOSE_REPLY, 429, 500)]
    leader = elector(proxied, "leader")
    await leader.acquire()
    holding = start(leader.hold())
    await until(lambda: all(fault.hits == 2 for fault in faults) and not leader.error)
    api.delete("Lease", "shim")
    await until(lambda: record(api).get("holderIdentity") == "leader")
    assert leader.is_leader()
    assert not holding.done()
