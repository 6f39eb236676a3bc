"""The informer and the client against the real API server."""

import asyncio
import random

import pytest

from e2e.support.proxy import Fault
from shim.kube import informer, listing
from shim.kube.client import Client
from shim.kube.credentials import load_credentials
from shim.kube.errors import ApiError
from shim.kube.informer import Informer
from shim.kube.watching import metadata
from shim.model.resources import EVENTS, NODES, POD_GROUPS, PODS
from shim.sandbox.objects import manifest, node, pod
from tests.kube.running import start, until


@pytest.fixture(autouse=True)
def _small_pages_and_pauses(monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 3)
    monkeypatch.setattr(informer, "LONGEST_PAUSE", 0.1)
    monkeypatch.setattr(informer, "ABSENT_POLL_SECONDS", 0.1)


@pytest.fixture
def client(proxy):
    return Client(load_credentials(proxy.kubeconfig))


class Mirror(dict):
    """The version of each object by UID, as a running informer has it. A missed deletion leaves an entry behind."""

    def __init__(self, client, resource):
        self.informer = Informer(client, resource, metadata, self._apply)
        start(self.informer.run())

    def _apply(self, changes):
        for change in changes:
            if change.value:
                self[change.uid] = change.value.resource_version
            else:
                self.pop(change.uid)

    async def catches_up(self, api):
        resource = self.informer.resource
        found = api.list(resource.kind, fieldSelector=resource.field_selector)
        truth = {each["metadata"]["uid"]: each["metadata"]["resourceVersion"] for each in found}
        await until(lambda: self.informer.synced.is_set() and self == truth)


def is_watching(proxy):
    return any(watch.status == 200 for watch in proxy.seen("WATCH"))


async def test_a_paged_list_then_adds_changes_and_deletions(api, client, proxy):
    api.create_many(pod(f"p{i}") for i in range(10))
    proxy.inject(422, method="STREAM")
    pods = Mirror(client, PODS)
    await pods.catches_up(api)
    api.create(pod("large", annotations={"note": "x" * 250_000}))
    api.bind("p0", "n")
    api.delete("Pod", "p1")
    api.patch("Pod", "p2", {"status": {"phase": "Failed"}}, subresource="status")
    await pods.catches_up(api)
    assert (len(pods), len(proxy.seen("GET"))) == (9, 4)


@pytest.mark.parametrize("cut_short", [False, True])
async def test_a_list_is_streamed_and_one_that_breaks_is_paged(api, client, proxy, cut_short):
    """Events have no watch cache, so they stream from any etcd. The cache needs a newer one than the sandbox has."""
    if 'kubernetes_feature_enabled{name="WatchList",stage="BETA"} 1' not in api.request("GET", "/metrics").decode():
        pytest.skip("this API server streams no lists")
    for number in range(4):
        api.json("POST", "/api/v1/namespaces/default/events", {"metadata": {"name": f"e{number}"}})
    proxy.inject(Fault.CUT_SHORT, method="STREAM", times=cut_short)
    events = Mirror(client, EVENTS)
    await events.catches_up(api)
    api.delete("Event", "e0")
    await events.catches_up(api)
    assert (len(events), len(proxy.seen("STREAM")), len(proxy.seen("GET"))) == (3, 1, 2 if cut_short else 0)


@pytest.mark.parametrize("expiry", [410, Fault.EXPIRE])
async def test_what_happened_while_the_watch_was_down_is_found_by_the_relist(api, client, proxy, expiry):
    api.create_many(node(name) for name in ("kept", "gone", "reused"))
    nodes = Mirror(client, NODES)
    await until(lambda: is_watching(proxy))
    proxy.pause_watches()
    api.delete("Node", "gone")
    api.delete("Node", "reused")
    api.create(node("reused"))
    proxy.inject(expiry, method="WATCH", times=1)
    proxy.cut_watches()
    await nodes.catches_up(api)
    assert len(nodes) == 2


async def test_churn_under_seeded_faults_converges(api, client, proxy):
    for fault in (Fault.DROP, Fault.LOSE_REPLY, 401, 410, 429, 500):
        proxy.inject(fault, chance=0.04, seconds=0.01)
    nodes, chance, present = Mirror(client, NODES), random.Random(1), set()
    for step in range(120):
        name = f"n{chance.randrange(8)}"
        await asyncio.to_thread(*((api.delete, "Node", name) if name in present else (api.create, node(name))))
        present ^= {name}
        if step % 10 == 9:
            await nodes.catches_up(api)
            proxy.cut_watches()
    assert len(nodes) == len(present)
    assert any(request.fault for request in proxy.requests)


async def test_a_restart_of_the_api_server_is_ridden_out(cluster, api):
    api.create_many([node("gone"), node("kept")])
    async with Client(load_credentials(cluster.kubeconfig)) as client:
        nodes = Mirror(client, NODES)
        await nodes.catches_up(api)
        cluster.stop_apiserver()
        await until(lambda: "connection refused" in str(nodes.informer.error))
        cluster.start_apiserver()
        api.delete("Node", "gone")
        await nodes.catches_up(api)
        assert (len(nodes), nodes.informer.error) == (1, None)


async def test_a_custom_resource_comes_and_goes_with_its_definition(api, client, proxy):
    groups = Mirror(client, POD_GROUPS)
    await groups.informer.synced.wait()
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": "scheduling.x-k8s.io",
        "scope": "Namespaced",
        "names": {"kind": "PodGroup", "plural": "podgroups"},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
    }
    name = "podgroups.scheduling.x-k8s.io"
    api.create(manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec))
    await until(lambda: is_watching(proxy))
    api.create(manifest(POD_GROUPS.api_version, "PodGroup", "job"))
    await until(lambda: len(groups) == 1)
    api.delete("CustomResourceDefinition", name)
    await until(lambda: not groups and not groups.informer.error)


async def test_a_client_certificate_is_known_to_rbac(cluster):
    certificate, key = cluster.authority.issue("alice")
    user = {"client-certificate": str(certificate), "client-key": str(key)}
    async with Client(load_credentials(cluster.write_kubeconfig(user=user))) as client:
        with pytest.raises(ApiError, match='403 Forbidden: pods is forbidden: User "alice" cannot list'):
            await listing.list_all(client, PODS)


async def test_a_refused_token_is_replaced_from_its_file_without_a_restart(cluster, api, tmp_path):
    (token := tmp_path / "token").write_text("expired")
    api.create(node("n"))
    async with Client(load_credentials(cluster.write_kubeconfig(user={"tokenFile": str(token)}))) as client:
        nodes = Mirror(client, NODES)
        await until(lambda: "401 Unauthorized" in str(nodes.informer.error))
        token.write_text(cluster.token)
        await nodes.catches_up(api)
        assert len(nodes) == 1
