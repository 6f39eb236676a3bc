"""The other tests are only as good as the sandbox, the stand-in kubelet, the checks and the proxy."""

import pytest

from e2e.support import overcommitted, wait_for
from e2e.support.api import Api
from e2e.support.proxy import Fault
from e2e.support.wipe import Baseline
from shim.kube.errors import ApiError, UnreachableError
from shim.sandbox.objects import container, manifest, namespace, node, pod


def phase(api, name):
    return api.get("Pod", name)["status"]["phase"]


def test_a_wipe_removes_new_objects_despite_finalizers_and_restores_namespaces(cluster, api):
    baseline = Baseline(cluster.etcd)
    api.create(namespace("team"))
    api.create_many([node("n"), *(pod(f"p{i}", namespace="team", nodeName="n") for i in range(20))])
    api.patch("Node", "n", {"metadata": {"finalizers": ["example.com/hold"]}})
    api.patch("Namespace", "default", {"metadata": {"annotations": {"a": "b"}}})
    baseline.restore()
    assert api.list("Pod") == api.list("Node") == []
    assert api.find("Namespace", "team") is None
    assert [service["metadata"]["name"] for service in api.list("Service")] == ["kubernetes"]
    assert "annotations" not in api.get("Namespace", "default")["metadata"]


def test_a_new_node_has_no_taint(api):
    assert "taints" not in api.create(node("n"))["spec"]


def test_the_kubelet_starts_refuses_and_finishes_pods(api, kubelet):
    kubelet.refuse("OutOfcpu", when=lambda bound: bound["spec"]["nodeName"] == "full")
    kubelet.pause()
    api.create_many([pod("fine", nodeName="n"), pod("refused", nodeName="full")])
    assert phase(api, "fine") == "Pending"
    kubelet.resume()
    wait_for(lambda: (phase(api, "fine"), phase(api, "refused")) == ("Running", "Failed"))
    assert api.get("Pod", "refused")["status"]["reason"] == "OutOfcpu"
    api.delete("Pod", "fine", grace=None)
    wait_for(lambda: api.find("Pod", "fine") is None)


def test_overcommitment_counts_init_containers_and_sidecars(api):
    first = [container("sidecar", 1, restartPolicy="Always"), container("init", 3)]
    api.create_many([node("n", cpu=4), pod("a", cpu=2, nodeName="n", initContainers=first)])
    assert overcommitted(api) == []
    api.create(pod("b", cpu=1, nodeName="n"))
    assert overcommitted(api) == ["n: 5 of 4 cpu"]


def test_a_service_account_is_held_to_rbac(cluster, api):
    api.create(manifest("v1", "ServiceAccount", "nobody"))
    with pytest.raises(ApiError, match=r"403 Forbidden.*system:serviceaccount:default:nobody"):
        Api(cluster.server, cluster.authority.certificate, cluster.service_account_token("nobody")).list("Pod")


@pytest.mark.parametrize(
    ("fault", "error", "applied"),
    [(Fault.DROP, UnreachableError, False), (Fault.LOSE_REPLY, UnreachableError, True), (500, ApiError, False)],
)
def test_the_proxy_fails_a_write_before_or_after_it_is_applied(cluster, api, proxy, fault, error, applied):
    proxied = Api(proxy.url, cluster.authority.certificate, cluster.token)
    proxy.inject(fault, method="POST", times=1)
    with pytest.raises(error):
        proxied.create(node("first"))
    proxied.create(node("second"))
    assert bool(api.find("Node", "first")) == applied
    assert [request.fault for request in proxy.seen("POST", "/nodes")] == [fault, None]
