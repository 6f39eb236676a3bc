"""What `shim run` does before its first bind, and when it cannot get that far."""

import socket

import pytest

from e2e.support import events, overcommitted, wait_for, why_waiting
from e2e.support.proxy import Fault
from e2e.support.scheduler import ALONE
from e2e.test_admission import HOME, NAME, VALIDATING, installation, plain, scheduler_of  # noqa: F401
from shim.kube.errors import ApiError
from shim.queues.namespace_quota import QUOTA
from shim.sandbox.objects import GPU, config_map, manifest, namespace, node, pod, priority_class
from shim.sandbox.process import free_port
from tests.queues.files import file, queue, rule

RBAC = "rbac.authorization.k8s.io"


def account(api, cluster, name, *verbs):
    """The kubeconfig of an account that may do this to everything."""
    api.create(manifest("v1", "ServiceAccount", name))
    if verbs:
        rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]
        role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
        api.create(manifest(f"{RBAC}/v1", "ClusterRole", name, rules=rules))
        api.create(manifest(f"{RBAC}/v1", "ClusterRoleBinding", name, subjects=subjects, roleRef=role))
    return cluster.write_kubeconfig(token=cluster.service_account_token(name))


def test_what_keeps_it_from_starting_is_named_in_one_line(api, cluster, scheduler, tmp_path):
    broken = tmp_path / "queues.yaml"
    broken.write_text("partitions:\n- name: default\n  queues: [\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = {
            "No such file": (tmp_path / "absent",),
            "connection refused": (cluster.write_kubeconfig(server=f"https://127.0.0.1:{free_port()}"),),
            "401 Unauthorized": (cluster.write_kubeconfig(token="expired"),),
            "cannot list configmaps": (account(api, cluster, "stranger"),),
            "cannot use the Lease": (account(api, cluster, "reader", "get", "list", "watch"),),
            'namespaces "absent" not found': (None, "--namespace", "absent"),
            f"{broken}:": (None, "--queues", broken),
            "cannot listen on": (None, "--listen", f"127.0.0.1:{taken.getsockname()[1]}"),
        }
        started = {
            cause: scheduler("--log-level", "warning", *args, kubeconfig=kubeconfig, wait=False)
            for cause, (kubeconfig, *args) in cases.items()
        }
        for cause, process in started.items():
            assert process.wait(200) == 2, cause
            (line,) = process.logs().splitlines()
            assert line.startswith("shim: ") and cause in line


def test_nothing_is_bound_until_every_list_is_in_and_a_sick_server_is_waited_for(api, proxy, scheduler):
    api.create_many([node("n1", cpu=2), pod("a-waits", 2), pod("a-fits", 1), pod("z-runs", 1, nodeName="n1")])
    sick = proxy.inject(503, method="GET", path="/priorityclasses")
    slow = proxy.inject(Fault.DELAY, method="GET", path="/pods$")
    running = scheduler(*ALONE, kubeconfig=proxy.kubeconfig, wait=False)
    wait_for(lambda: "Still trying to list priorityclasses" in running.logs())
    proxy.remove(sick)
    wait_for(lambda: slow.hits)
    assert (running.get("/healthz")[0], running.get("/readyz")[0]) == (200, 503)
    assert not proxy.seen("POST|PATCH")

    proxy.remove(slow)
    wait_for(lambda: "a-fits" in api.placements() and why_waiting(api, "a-waits"))
    assert not overcommitted(api)


def owed(rules=(), **keys):
    """Queue b is guaranteed room that queue a uses, and does not wait to take it."""
    claimant = queue("b", guaranteed={"vcore": 4}, properties={"preemption.delay": "1ms"})
    return file(queue("a", **keys), claimant, rules=rules)


SAFE = {"properties": {"preemption.policy": "disabled"}}
NOT_SUE = [rule("provided", filter={"type": "Deny", "users": ["sue"]})]
ROUTING = "admissionController.filtering.processNamespaces"
ENABLE = "yunikorn.apache.org/namespace.enableYuniKorn"
# The ConfigMap's data, the namespace's quota, the scheduler's name, and the mistake that an event must name.
FOUND_AT_START = {
    "max of zero": ({"queues.yaml": owed(max={GPU: 0}, **SAFE)}, "", "shim-scheduler", ""),
    "max of cpu": ({"queues.yaml": owed(max={"cpu": 2}, **SAFE)}, "", "shim-scheduler", ""),
    "bare number in a quota": ({}, '{"cpu": 2}', "shim-scheduler", ""),
    "capital Deny": ({"queues.yaml": owed(NOT_SUE, **SAFE)}, "", "shim-scheduler", ""),
    "policy": ({"queues.yaml": owed(properties={"preemption.policy": "disable"})}, "", "shim-scheduler", "'disable'"),
    "wrong key": ({"queues.yml": owed(**SAFE)}, "", "shim-scheduler", "queues.yml"),
    "expression": ({"queues.yaml": owed(**SAFE), ROUTING: "*-batch"}, "", "shim-scheduler", "*-batch"),
    "in YuniKorn's place": ({}, "", "yunikorn", ""),
}


@pytest.mark.parametrize("case", FOUND_AT_START)
def test_a_configuration_that_yunikorn_takes_starts_and_evicts_nobody(api, proxy, scheduler, case):
    data, quota, name, mistake = FOUND_AT_START[case]
    api.patch("Namespace", "default", {"metadata": {"annotations": {QUOTA: quota}}})
    api.create_many([node("n1", resources={GPU: 8}), priority_class("high", 9), config_map("yunikorn-configs", data)])
    api.create(pod("runs", 8, requests={GPU: 8}, labels={"queue": "root.a"}, scheduler=name, nodeName="n1"))
    api.create(pod("urgent", 4, labels={"queue": "root.b"}, scheduler=name, priorityClassName="high"))
    # It leads only once it has its Lease.
    running = scheduler("--scheduler-name", name, "--trust-user-info", kubeconfig=proxy.kubeconfig)

    wait_for(lambda: why_waiting(api, "urgent"))
    assert not api.get("Pod", "urgent")["status"].get("nominatedNodeName") and not proxy.seen("POST", "/eviction")
    assert running.metric("shim_queue_config_valid") == (not mistake)
    if mistake:
        (event,) = wait_for(lambda: events(api, "QueuesInDoubt", "yunikorn-configs"))
        assert mistake in event["note"]
        api.patch("ConfigMap", "yunikorn-configs", {"data": dict.fromkeys(data) | {"queues.yaml": owed()}})
        wait_for(lambda: proxy.seen("POST", "/eviction") and running.metric("shim_queue_config_valid") == 1)


def test_a_bad_list_of_namespaces_routes_none_at_start_and_later_leaves_the_last_good_one(api, installation):  # noqa: F811
    def routed():
        names = ("default", "a-batch")
        return [name for name in names if scheduler_of(api, plain(namespace=name)) == "shim-scheduler"]

    def refusal_of(value):
        try:
            api.patch("ConfigMap", "yunikorn-configs", {"data": {ROUTING: value}}, namespace=HOME)
        except ApiError as error:
            return str(error)
        return ""

    api.create_many([namespace("a-batch"), config_map("yunikorn-defaults", {}, namespace=HOME)])
    api.create(config_map("yunikorn-configs", {ROUTING: "*-batch"}, namespace=HOME))
    # So that the installation's probe is routed, and shows that the webhook is called.
    api.patch("Namespace", "default", {"metadata": {"annotations": {ENABLE: "true"}}})
    installation.direct_to(replica := installation.start())
    api.patch("Namespace", "default", {"metadata": {"annotations": {ENABLE: None}}})
    wait_for(lambda: routed() == [])

    assert not refusal_of("-batch$")
    wait_for(lambda: routed() == ["a-batch"])
    assert "not a regular expression" in refusal_of("(-batch")
    api.delete(VALIDATING, NAME)
    wait_for(lambda: not refusal_of("(-batch"))
    wait_for(lambda: "'(-batch'" in replica.process.logs())
    assert routed() == ["a-batch"]
