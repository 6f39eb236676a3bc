"""Writing an assumed pod's choices, against a server that the test plays by hand."""

import asyncio

import pytest

from shim.framework.writes import PreBindError
from shim.plugins.predicates.volumes.objects import SELECTED_NODE
from shim.plugins.predicates.volumes.pre_bind import VolumeBinding
from shim.service.dispatch import pre_bind as volumes
from shim.service.dispatch.pre_bind import run_pre_bind
from shim.service.dispatch.updates import Updater
from shim.service.metrics import Metrics
from shim.service.writer import Writer
from tests.kube.running import start
from tests.kube.server import Server
from tests.plugins.predicates.volumes.cluster import CLAIM, VOLUME, VolumeCluster
from tests.volumes.builders import DYNAMIC, bound, claim, reference, user, volume

KINDS = {"persistentvolumeclaims": CLAIM, "persistentvolumes": VOLUME}


class Binder(Server):
    """Reads are answered from the cluster, unless `ahead` has a newer version than the cache."""

    def begin(self, *objects, timeout=60):
        self.cluster, self.ahead = VolumeCluster(*objects), {}
        assert self.cluster.assume("a")
        entry, writer = self.cluster.entry("a"), Writer(self.client, Metrics("shim-scheduler"))
        self.task = start(
            run_pre_bind(
                Updater(writer, writer.slots),
                "volumes",
                VolumeBinding(entry),
                entry,
                self.cluster.context.snapshot,
                timeout,
            )
        )
        return self.cluster

    async def write(self):
        """Answer reads up to the next write."""
        while (exchange := await self.next()).method == "GET":
            *_, plural, name = exchange.path.split("/")
            body = self.ahead.get(name) or self.cluster.get(name, KINDS[plural])
            exchange.reply(body | {"metadata": body["metadata"] | {"resourceVersion": "7"}})
        return exchange

    async def outcome(self):
        """Why it failed, or None; with no further write."""
        writing = start(self.write())
        await asyncio.wait([writing, self.task], return_when=asyncio.FIRST_COMPLETED)
        assert not writing.done()
        try:
            return self.task.result()
        except PreBindError as error:
            return str(error).removeprefix("binding volumes: ")


@pytest.fixture
def binder(monkeypatch):
    monkeypatch.setattr(volumes, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(volumes, "LAG_SECONDS", 0.01)
    return Binder()


def existing():
    return volume("v", "n1"), claim("c"), user("a", "c")


def provisioned():
    return claim("c", DYNAMIC), user("a", "c")


async def select_node(binder):
    exchange = await binder.write()
    binder.cluster.patch("c", CLAIM, **exchange.json())
    exchange.reply()
    return exchange.json()


async def test_bound_claims_need_no_request(binder):
    binder.begin(*bound("c"), user("a", "c"))
    await binder.task
    assert binder.pending.empty()


async def test_a_volume_is_reserved_at_the_version_that_was_read(binder):
    cluster = binder.begin(*existing())
    exchange = await binder.write()
    assert (exchange.path, exchange.json()) == (
        "/api/v1/persistentvolumes/v",
        {
            "metadata": {"resourceVersion": "7", "annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}},
            "spec": {"claimRef": reference("c", uid=cluster.uid("c", CLAIM), apiVersion="v1", kind=CLAIM)},
        },
    )
    cluster.complete("c", "v")
    exchange.reply()
    assert await binder.outcome() is None


async def test_a_reservation_that_a_user_made_is_not_marked_as_the_controllers(binder):
    binder.begin(volume("v", claimRef=reference("c")), claim("c"), user("a", "c"))
    assert (await binder.write()).json()["metadata"] == {"resourceVersion": "7"}


@pytest.mark.parametrize("status", [409, 429, 500])
async def test_a_write_is_tried_again_after_a_passing_error(binder, status):
    binder.begin(*provisioned())
    (await binder.write()).refuse(status)
    assert await select_node(binder) == {"metadata": {"resourceVersion": "7", "annotations": {SELECTED_NODE: "n1"}}}


async def test_a_forbidden_write_fails_at_once(binder):
    binder.begin(*provisioned())
    (await binder.write()).refuse(403, "may not patch claims")
    assert "may not patch claims" in await binder.outcome()


async def test_a_write_whose_reply_was_lost_is_not_repeated(binder):
    cluster = binder.begin(*existing())
    exchange = await binder.write()
    cluster.complete("c", "v")
    exchange.hang_up()
    assert await binder.outcome() is None


async def test_nothing_is_provisioned_once_an_existing_volume_is_lost_to_a_rival(binder):
    cluster = binder.begin(volume("v"), claim("new", DYNAMIC), claim("c"), user("a", "new", "c"))
    binder.ahead["v"] = cluster.get("v", VOLUME) | {"spec": volume("v", claimRef=reference("rival"))["spec"]}
    assert await binder.outcome() == 'pv "v" is no longer available'


async def test_a_node_that_someone_else_selected_is_not_overwritten(binder):
    binder.begin(*provisioned()).add(claim("c", DYNAMIC, selected="n2"))
    assert await binder.outcome() == 'PVC "c" is being provisioned for node "n2"'


@pytest.mark.parametrize(
    ("objects", "failure"),
    [(existing(), 'ClaimRef got reset for pv "v"'), (provisioned(), 'provisioning failed for PVC "c"')],
)
async def test_a_choice_that_is_undone_before_the_cache_shows_it_is_noticed(binder, objects, failure):
    binder.begin(*objects)
    (await binder.write()).reply()
    assert await binder.outcome() == failure


def provision_elsewhere(cluster):
    cluster.add(volume("v", "n2"))
    cluster.complete("c", "v")


@pytest.mark.parametrize(
    ("event", "failure"),
    [
        (lambda cluster: cluster.add(claim("c", DYNAMIC)), 'provisioning failed for PVC "c"'),
        (provision_elsewhere, 'pv "v" node affinity doesn\'t match node "n1"'),
        (lambda cluster: cluster.delete("a"), "pod does not exist any more"),
        (lambda cluster: cluster.forget("a"), 'pod is no longer assumed on node "n1"'),
        (lambda cluster: cluster.delete("n1", kind="Node"), 'node "n1" not found'),
        (lambda cluster: cluster.delete("c", kind=CLAIM), 'persistentvolumeclaim "c" was deleted'),
    ],
)
async def test_the_wait_for_a_provisioner_ends_when_it_is_of_no_use(binder, event, failure):
    cluster = binder.begin(*provisioned())
    await select_node(binder)
    event(cluster)
    assert await binder.outcome() == failure


async def test_a_bound_claim_that_was_made_anew_is_not_waited_for(binder):
    cluster = binder.begin(*bound("c"), user("a", "c"), timeout=2)
    cluster.delete("c", kind=CLAIM)
    cluster.add(claim("c", DYNAMIC))
    assert await binder.outcome() == 'persistentvolumeclaim "c" is no longer bound'


async def test_a_timeout_names_what_was_awaited(binder):
    cluster = binder.begin(*bound("c"), user("a", "c"), timeout=0.02)
    cluster.delete("c", kind=VOLUME)
    assert await binder.outcome() == 'timed out after 0.02 s waiting for persistentvolumeclaim "c" to be bound'
