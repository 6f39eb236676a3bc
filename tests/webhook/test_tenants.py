"""The ways round a queue that the webhook closes, and the pods that it leaves to kube-scheduler."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from shim.model.membership import APP_ID, QUEUE, RECORDED_QUEUE, USER_INFO
from shim.queues.loading import load_queues
from shim.sandbox.objects import GPU, manifest
from shim.webhook.identity import RefusedError, Sender
from shim.webhook.kinds import CUSTOM_RESOURCES
from tests.queues.files import file, queue, rule
from tests.webhook.test_policy import BOB, CONTROLLER, ENABLE, OWN, SUE, owned, plain, review

BY_NAMESPACE = [rule("tag", "namespace")]
OPERATOR = Sender("system:serviceaccount:ray:operator")


def under(*queues, request=None, **keys):
    config = load_queues(file(*queues, **keys)).config
    return replace(request or review(), queues=config, namespace_labels={"team": "a"})


def bound_to(team):
    return queue("gpus", properties={"submit.namespaces": f"team={team}"})


@pytest.mark.parametrize("pod", [plain(labels=OWN), plain(labels={"app": "yunikorn"}), owned(plain(), "DaemonSet")])
def test_nothing_that_a_tenant_writes_keeps_a_pod_from_being_routed(pod):
    assert review().pod(pod, None)["spec"] == {"schedulerName": "shim"}


ROUTING = {
    "no queue for its namespace": (under(queue("other"), rules=BY_NAMESPACE), plain(), False),
    "it names no queue": (under(queue("shop")), plain(), False),
    "the queue is other namespaces'": (under(bound_to("b"), rules=[rule("fixed", "root.gpus")]), plain(), False),
    "a queue for its namespace": (under(queue("shop"), rules=BY_NAMESPACE), plain(), True),
    "an ACL refuses it": (under(queue("shop", submitacl="bob"), rules=BY_NAMESPACE, root={}), plain(), True),
    "a filter denies it": (
        under(queue("shop"), rules=[rule("tag", "namespace", filter={"type": "deny", "users": ["sue"]})]),
        plain(),
        True,
    ),
    "its queue was given children": (under(queue("shop", queue("a")), rules=BY_NAMESPACE), plain(), True),
    "it misspells its queue": (under(queue("shop")), plain(labels={QUEUE: "root.shpo"}), True),
    "it names an application": (under(queue("shop")), plain(labels={APP_ID: "job"}), True),
    "a queue is bound to its namespace": (under(bound_to("a")), plain(), True),
    "its namespace asks for it": (under(queue("a"), request=review(annotations={ENABLE: "true"})), plain(), True),
}


@pytest.mark.parametrize("case", ROUTING)
def test_only_a_pod_that_the_queues_say_nothing_about_stays_with_kube_scheduler(case):
    request, pod, routed = ROUTING[case]
    assert ("spec" in request.pod(pod, None)) == routed


@pytest.mark.parametrize(("scheduler", "routed"), [("shim", True), ("default-scheduler", False)])
def test_an_executor_that_names_no_queue_follows_its_driver(scheduler, routed):
    request, executor = under(queue("a")), owned(plain(labels={"spark-app-selector": "job"}), "Pod")
    assert request.needs_owner(executor, None)
    patch = replace(request, owner=plain(BOB, scheduler)).pod(executor, None)
    assert ("spec" in patch, "bob" in str(patch)) == (routed, False)


PASSED = {
    "max of nvidia.com/gpu for root.shop": [queue("shop", max={GPU: 1})],
    "max of nvidia.com/gpu@model=h100": [queue("shop", max={f"{GPU}@model=h100": 1})],
    "for user sue in root.shop": [queue("shop", limits=[{"users": ["*"], "maxresources": {GPU: 1}}])],
    "guarantee of nvidia.com/gpu in root.b": [queue("shop"), queue("b", guaranteed={GPU: 1})],
    "nodes.selector of root.shop": [queue("shop", properties={"nodes.selector": "pool=a"})],
    "queue.state of root.shop": [queue("shop", properties={"queue.state": "paused"})],
    "maxapplications of root.shop": [queue("shop", maxapplications=1)],
    "although no queue takes": [queue("shop", queue("a"))],
}


@pytest.mark.parametrize("scheduler", ["shim", "default-scheduler"])
@pytest.mark.parametrize("cause", PASSED)
def test_a_pod_may_not_name_its_node_where_that_passes_a_limit(cause, scheduler):
    pod = plain(None, scheduler, nodeName="n1", requests={GPU: 1})
    with pytest.raises(RefusedError, match=cause):
        under(*PASSED[cause], rules=BY_NAMESPACE, request=review()).pod(pod, None)


def test_a_pod_may_name_its_node_where_that_passes_none():
    limited = queue("shop", max={GPU: 1})
    assert under(limited, rules=BY_NAMESPACE).pod(plain(cpu=1, nodeName="n1"), None) == {}
    kubelet = review(Sender("system:node:n1", ("system:nodes",)))
    assert under(limited, rules=BY_NAMESPACE, request=kubelet).pod(plain(nodeName="n1", requests={GPU: 1}), None) == {}


def test_a_pod_may_grow_only_in_what_its_queue_does_not_limit():
    def running(cpu, memory="1Gi"):
        return plain(SUE, "shim", {RECORDED_QUEUE: "root.a.b"}, nodeName="n1", cpu=cpu, requests={"memory": memory})

    request = under(queue("a", queue("b"), max={"vcore": 4}))
    assert request.pod(running(1, "2Gi"), running(2)) == {}
    with pytest.raises(RefusedError, match=r"could pass the max of cpu for root\.a;"):
        request.pod(running(16), running(2))


def cluster(claims=None):
    return manifest("ray.io/v1", "RayCluster", "c", annotations={USER_INFO: claims.annotation} if claims else None)


@pytest.mark.parametrize(
    ("new", "old", "user"),
    [
        (cluster(), None, SUE),
        (cluster(BOB), None, SUE),
        (cluster(Sender("sue", ("admins",))), None, SUE),
        (cluster(), cluster(BOB), BOB),
        (cluster(Sender("root")), cluster(BOB), SUE),
    ],
    ids=["new", "another's name", "false groups", "replaced", "edited to a third name"],
)
def test_a_custom_resource_gets_its_true_submitter(new, old, user):
    assert review().mutate(new, old) == {"metadata": {"annotations": {USER_INFO: user.annotation}}}
    with pytest.raises(RefusedError, match="was not recorded"):
        review().confirm(new, old)


@pytest.mark.parametrize("sender", [OPERATOR, CONTROLLER])
@pytest.mark.parametrize("owner", [{}, cluster(), plain(SUE, "volcano")], ids=["gone", "older", "an unguarded pod"])
def test_an_operators_pod_whose_owner_proves_no_user_is_the_operators(sender, owner):
    patch = replace(review(sender, operatorUsers=":ray:"), owner=owner).pod(plain(BOB), None)
    assert patch["metadata"]["annotations"] == {USER_INFO: sender.annotation}


def test_an_operator_cannot_be_made_to_name_a_user():
    patch = review(OPERATOR, operatorUsers=":ray:").pod(plain(BOB), None)
    assert patch["metadata"]["annotations"] == {USER_INFO: OPERATOR.annotation}


def test_every_custom_resource_that_is_believed_is_guarded_and_may_be_read():
    page = (Path(__file__).parents[2] / "docs/admission.md").read_text()
    objects = list(yaml.safe_load_all(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]))
    rules = [rule for obj in objects for holder in obj.get("webhooks", [obj]) for rule in holder.get("rules", ())]
    for (group, _), plural in CUSTOM_RESOURCES.items():
        assert sum(group in rule["apiGroups"] and plural in rule["resources"] for rule in rules) == 3
