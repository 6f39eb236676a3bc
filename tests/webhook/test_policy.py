import json

import pytest

from shim.model.membership import APP_ID, RECORDED_QUEUE, USER_INFO, USER_LABEL
from shim.queues.configmaps import merge_config_maps
from shim.sandbox.objects import pod
from shim.webhook.identity import RefusedError, Sender
from shim.webhook.kinds import WORKLOADS
from shim.webhook.options import Options
from shim.webhook.policy import Review

OPTIONS = Options("hook", "shim-system", ("shim", "yunikorn"), (), trusted_users=("scheduler",))
SUE, BOB = Sender("sue", ("dev",)), Sender("bob", ("ops",))
CONTROLLER = Sender("system:serviceaccount:kube-system:replicaset-controller")
DEPLOYMENTS, REPLICA_SETS = ("apps", "Deployment"), ("apps", "ReplicaSet")
OWN = {"app.kubernetes.io/name": "shim-scheduler"}
ENABLE, GENERATE = (f"yunikorn.apache.org/namespace.{key}" for key in ("enableYuniKorn", "generateAppId"))


def review(sender=SUE, namespace="shop", annotations=None, **keys):
    data = {f"admissionController.{part}.{key}": keys[key] for key in keys for part in ("filtering", "accessControl")}
    return Review(OPTIONS, merge_config_maps({"data": data}), sender, namespace, annotations or {})


def plain(claims=None, scheduler="default-scheduler", annotations=None, **keys):
    claim = {USER_INFO: claims.annotation} if claims else {}
    return pod("p", scheduler=scheduler, annotations=claim | (annotations or {}), **keys)


def owned(obj, kind):
    return obj | {"metadata": obj.get("metadata", {}) | {"ownerReferences": [{"kind": kind, "controller": True}]}}


def workload(template, kind=DEPLOYMENTS):
    for key in reversed(WORKLOADS[kind]):
        template = {key: template}
    return template


def generation(sender, kind=DEPLOYMENTS):
    return workload({"metadata": {"annotations": {USER_INFO: sender.annotation}}}, kind)


def test_a_plain_pod_is_routed_labelled_and_given_its_user():
    assert review().pod(plain(), None) == {
        "spec": {"schedulerName": "shim"},
        "metadata": {
            "labels": {APP_ID: "yunikorn-shop-autogen", "applicationId": "yunikorn-shop-autogen"},
            "annotations": {USER_INFO: '{"user":"sue","groups":["dev"]}'},
        },
    }


LEFT_ALONE = {
    "a third scheduler": (review(), plain(scheduler="volcano")),
    "a DaemonSet's pod": (review(CONTROLLER), owned(plain(), "DaemonSet")),
    "a workloadRef": (review(), plain(workloadRef={"name": "job"})),
    "a node already": (review(), plain(nodeName="n1")),
    "YuniKorn's pod beside ours": (review(namespace="shim-system"), plain(labels={"app": "yunikorn"})),
    "our own pod": (review(namespace="shim-system"), plain(BOB, "shim", labels=OWN)),
    "kube-system, whatever is set": (review(SUE, "kube-system", {ENABLE: "true"}), plain(BOB, "shim")),
    "not among the chosen": (review(processNamespaces="^spark-,^ml$"), plain()),
    "bypassed": (review(processNamespaces="shop", bypassNamespaces="op$"), plain()),
    "opted out": (review(annotations={ENABLE: "false"}), plain()),
}


@pytest.mark.parametrize("case", LEFT_ALONE)
def test_left_alone(case):
    request, obj = LEFT_ALONE[case]
    assert request.pod(obj, None) == {}


def test_a_member_of_kubernetes_own_pod_group_is_routed():
    assert review().pod(plain(schedulingGroup={"podGroupName": "g"}), None)["spec"] == {"schedulerName": "shim"}


def test_a_namespace_can_opt_in():
    assert review(annotations={ENABLE: "true"}, bypassNamespaces=".").pod(plain(), None)["spec"]


def test_a_pod_that_names_us_keeps_that_name_and_gets_its_user_in_any_namespace():
    patch = review(bypassNamespaces=".").pod(plain(scheduler="yunikorn"), None)
    assert patch == {"metadata": {"annotations": {USER_INFO: SUE.annotation}, "labels": {}}}


APP_IDS = {
    "unique": (review(namespace="n" * 63, generateUniqueAppId="true"), plain(), "n" * 26 + "-uniqueautogen"),
    "too long for a label": (review(namespace="n" * 47), plain(), None),
    "Spark's": (review(), plain(labels={"spark-app-selector": "job"}), None),
    "in an annotation": (review(), plain(annotations={APP_ID: "job"}), None),
    "no labels here": (review(noLabelNamespaces="shop"), plain(), None),
    "opted in": (review(annotations={GENERATE: "true"}, labelNamespaces="x"), plain(), "yunikorn-shop-autogen"),
}


@pytest.mark.parametrize("case", APP_IDS)
def test_application_ids(case):
    request, obj, app_id = APP_IDS[case]
    assert request.pod(obj, None)["metadata"]["labels"].get(APP_ID) == app_id


@pytest.mark.parametrize(
    "trusted",
    [
        review(CONTROLLER),
        review(Sender("system:kube-controller-manager")),
        review(Sender("scheduler"), trustControllers="false"),
        review(externalUsers="^sue$"),
        review(externalGroups="^dev$"),
        review(bypassAuth="true"),
    ],
)
def test_who_may_name_another_user(trusted):
    assert trusted.pod(plain(BOB), None)["metadata"]["annotations"] == {}


CLAIMS_REFUSED = {
    "another user": (review(), plain(BOB)),
    "controllers are not trusted": (review(CONTROLLER, trustControllers="false"), plain(BOB)),
    "outside the chosen namespaces": (review(bypassNamespaces="."), plain(BOB, "shim")),
    "behind our label": (review(), plain(BOB, "shim", labels=OWN)),
    "behind a DaemonSet": (review(), owned(plain(BOB, "shim"), "DaemonSet")),
    "empty, which would mean nobody": (review(), plain(annotations={USER_INFO: ""})),
    "broken, even from a controller": (review(CONTROLLER), plain(annotations={USER_INFO: '{"groups": "dev"}'})),
}


@pytest.mark.parametrize("case", CLAIMS_REFUSED)
def test_claims_that_are_refused(case):
    request, obj = CLAIMS_REFUSED[case]
    with pytest.raises(RefusedError, match=USER_INFO):
        request.pod(obj, None)


def test_ones_own_name_is_accepted_but_not_its_groups():
    patch = review().pod(plain(Sender("sue", ("admins",))), None)
    assert json.loads(patch["metadata"]["annotations"][USER_INFO])["groups"] == ["dev"]


def test_a_new_pod_loses_a_recorded_queue():
    patch = review().pod(plain(annotations={RECORDED_QUEUE: "root.other"}), None)
    assert patch["metadata"]["annotations"][RECORDED_QUEUE] is None


@pytest.mark.parametrize(
    "edited", [plain(BOB, "shim"), plain(None, "shim"), plain(SUE, "shim", {RECORDED_QUEUE: "root.other"})]
)
def test_the_user_and_queue_of_a_pod_are_fixed(edited):
    with pytest.raises(RefusedError, match="cannot be changed"):
        review(CONTROLLER).pod(edited, plain(SUE, "shim"))


def test_the_user_label_is_fixed_where_it_names_the_user():
    with pytest.raises(RefusedError, match="names this pod's user"):
        review().pod(plain(None, "shim", labels={USER_LABEL: "bob"}), plain(None, "shim"))
    assert review().pod(plain(SUE, "shim", labels={USER_LABEL: "bob"}), plain(SUE, "shim")) == {}


def test_an_older_pod_is_not_routed_when_it_is_edited():
    assert review().pod(plain(labels={"a": "b"}), plain()) == {}


@pytest.mark.parametrize("kind", WORKLOADS)
def test_each_template_gets_its_user(kind):
    assert review().workload(kind, workload(plain(None, "shim"), kind), None) == generation(SUE, kind)


def test_a_daemon_set_is_left_alone():
    kind = ("apps", "DaemonSet")
    assert review().workload(kind, workload(plain(), kind), None) == {}


EDITS = {
    "another's edit keeps the user": (plain(BOB), plain(BOB, cpu=1), {}),
    "a replacement keeps the user": (plain(BOB), plain(), generation(BOB)),
    "one may take a workload over": (plain(BOB), plain(Sender("sue")), generation(SUE)),
    "scaling an older workload starts no rollout": (plain(), plain(), {}),
    "editing an older template records the editor": (plain(), plain(cpu=1), generation(SUE)),
}


@pytest.mark.parametrize("case", EDITS)
def test_edits_of_a_workload(case):
    old, new, patch = EDITS[case]
    assert review().workload(DEPLOYMENTS, workload(new), workload(old)) == patch


@pytest.mark.parametrize("old", [plain(SUE), plain(BOB, "volcano")], ids=["edit", "from a third scheduler"])
def test_an_edit_cannot_bring_in_another_user(old):
    with pytest.raises(RefusedError, match="sue may not set"):
        review().workload(DEPLOYMENTS, workload(plain(BOB)), workload(old))


@pytest.mark.parametrize("template", [plain(BOB), plain(BOB, labels=OWN), plain(BOB, workloadRef={"name": "a"})])
def test_a_claim_in_a_template_is_checked_even_while_its_pods_are_not_routed(template):
    with pytest.raises(RefusedError, match="sue may not set"):
        review(bypassNamespaces=".").workload(DEPLOYMENTS, workload(template), None)


def test_a_template_that_is_not_routed_keeps_its_user_and_gets_none():
    unrouted = review(bypassNamespaces=".")
    assert unrouted.workload(DEPLOYMENTS, workload(plain(BOB, cpu=1)), workload(plain(BOB))) == {}
    assert unrouted.workload(DEPLOYMENTS, workload(plain()), None) == {}


@pytest.mark.parametrize("claims", [None, Sender("sue", ("admins",))])
def test_only_an_object_with_its_true_user_is_confirmed(claims):
    for form in (dict, lambda template: workload(template) | {"apiVersion": "apps/v1", "kind": "Deployment"}):
        review().confirm(form(plain(SUE, "shim")), None)
        with pytest.raises(RefusedError, match="was not recorded"):
            review().confirm(form(plain(claims, "shim")), None)


def test_a_deployments_replica_set_is_never_changed():
    replica_set = owned(workload(plain()), "Deployment")
    assert review(CONTROLLER).workload(REPLICA_SETS, replica_set, None) == {}
    with pytest.raises(RefusedError, match="systemUsers"):
        review().workload(REPLICA_SETS, replica_set, None)


def test_a_workload_that_names_a_queue_for_itself_alone_is_warned():
    def warnings(template, scheduler="shim"):
        body = workload(plain(scheduler=scheduler, labels=template))
        return review().warnings(body | {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"labels": named}})

    named = {"queue": "root.a"}
    assert warnings({})[0].startswith("this Deployment names the queue root.a, but its pods do not")
    assert warnings(named) == warnings({}, "volcano") == []
