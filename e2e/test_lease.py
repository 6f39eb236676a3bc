"""Leader election against the real API server. Deadlines are long wherever the lead must last."""

import asyncio
import time
import uuid

import pytest

from e2e.support.proxy import Fault
from shim.kube.client import Client
from shim.kube.credentials import load_credentials
from shim.kube.election import Elector
from shim.kube.leader_records import read_name_leases
from shim.kube.timestamps import micro_time
from shim.model.leader_record import Record, find_record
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


def named(client, lease, *names, duration=600):
    published = Record(scheduler_names=names, namespace=lease, config_maps=())
    return Elector(client, "default", lease, uuid.uuid4().hex, duration, duration * 0.8, 0.05, published)


async def lead(contender):
    await contender.acquire()
    await contender.hold()


async def test_of_installations_that_race_no_two_lead_for_one_name(direct):
    names = {"one": "ab", "two": "cb", "three": "ca", "apart": "z"}
    contenders = {lease: named(direct, lease, *its_names) for lease, its_names in names.items()}
    for each in contenders.values():
        start(lead(each))
    await asyncio.gather(*(each.tried.wait() for each in contenders.values()))
    await until(contenders["apart"].is_leader)
    await until(lambda: sum(each.is_leader() for each in contenders.values()) == 2)
    await asyncio.sleep(0.3)
    assert sum(each.is_leader() for each in contenders.values()) == 2


async def test_a_replica_that_knows_only_its_own_lease_never_leads_beside_one_that_holds_the_names(direct):
    older, newer = elector(direct, "older"), named(direct, "shim", "a")
    for first, then in ((older, newer), (newer, older)):
        await first.acquire()
        then.tried.clear()
        waiting = start(then.acquire())
        await then.tried.wait()
        assert not then.is_leader()
        await first.release()
        await waiting


async def test_a_standby_needs_only_its_own_lease_to_run_out(api, direct):
    await named(direct, "shim", "a").acquire()
    api.patch("Lease", "shim", {"spec": {"leaseDurationSeconds": 1}})
    standby = named(direct, "shim", "a")
    await asyncio.wait_for(standby.acquire(), 60)
    assert api.get("Lease", "shim-scheduler.a", "kube-system")["spec"]["holderIdentity"] == standby.identity


async def test_a_leader_that_finds_a_rival_on_one_of_its_names_stops(api, direct):
    leader = named(direct, "shim", "a", "b")
    await leader.acquire()
    rival = {"metadata": {"annotations": {"shim-scheduler/lease": "x/y"}}, "spec": {"holderIdentity": "rival"}}
    api.patch("Lease", "shim-scheduler.b", rival, "kube-system")
    await asyncio.wait_for(leader.hold(), 60)
    assert api.get("Lease", "shim-scheduler.b", "kube-system")["spec"]["holderIdentity"] == "rival"


@pytest.mark.parametrize(
    ("holder", "idle", "counts"), [("", 0, True), ("", 120, False), ("x", 120, True), ("x", 7200, False)]
)
async def test_a_record_outlasts_a_handover_but_not_its_scheduler(api, direct, holder, idle, counts):
    await named(direct, "shim", "a").acquire()
    spec = {"holderIdentity": holder, "renewTime": micro_time(time.time() - idle)}
    api.patch("Lease", "shim-scheduler.a", {"spec": spec}, "kube-system")
    assert bool(find_record(await read_name_leases(direct, []), "a")) == counts
