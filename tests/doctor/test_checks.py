"""Each finding of `shim doctor`, and what must raise none. e2e/ has it on a real release."""

import pytest

from shim.model.node import TOPOLOGY_ANNOTATION
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.queues import last_good
from shim.queues.loading import load_queues
from shim.sandbox.devices import API, claims
from shim.sandbox.objects import config_map, manifest, node
from tests.doctor.world import NAME, REPORT, SYSTEM, WEBHOOK, World, aged, lease, name_lease, reporting
from tests.queues.files import file, queue

GOOD = file(queue("a", max={"vcore": 1}))
CONFIGURATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
CHECKS = ["leader", "rights", "queues", "reports", "pods", "webhook", "crds"]


@pytest.fixture
def world():
    return World()


def said(finding):
    return " | ".join((finding.status, finding.summary, *finding.details, finding.advice))


def crash(world, name, last_line):
    ended = {"terminated": {"reason": "Error", "message": f"Starting\n{last_line}\n"}}
    container = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ended}
    world.stored["Pod", f"{name}-0"]["status"] = {"phase": "Running", "containerStatuses": [container]}


def test_a_healthy_release_passes_every_check(world):
    assert [(each.check, each.status) for each in world.findings()] == [(check, "ok") for check in CHECKS]


@pytest.mark.parametrize(
    ("kind", "unchecked"),
    [
        ("Node", {"reports"}),
        ("ConfigMap", {"queues"}),
        ("Pod", {"rights", "pods", "webhook", "crds"}),
        ("Service", {"webhook"}),
        ("ValidatingWebhookConfiguration", {"webhook"}),
        ("ClusterRoleBinding", set()),
        ("Lease", set()),
    ],
)
def test_what_cannot_be_read_is_not_checked_and_spoils_no_other_check(world, kind, unchecked):
    world.hidden.add(kind)
    assert world.unwell() == dict.fromkeys(unchecked, "unchecked")


class TestLeader:
    def test_a_cluster_without_an_installation_fails_unless_one_may_be_hidden(self, world):
        world.remove("Lease", "ClusterRoleBinding", *CONFIGURATIONS)
        others = dict.fromkeys(("rights", "queues", "reports"), "unchecked")
        assert world.unwell() == {"leader": "failed"} | others
        world.hidden.add("Lease")
        assert world.unwell() == {"leader": "unchecked"} | others

    def test_a_release_that_has_never_led_is_found_with_the_cause(self, world):
        world.remove("Lease")
        crash(world, NAME, "shim: cannot list nodes: 403 Forbidden")
        assert world.unwell() == {"leader": "failed"}
        assert "has led yet" in (text := said(world.finding("leader")))
        assert "is in CrashLoopBackOff: shim: cannot list nodes" in text

    @pytest.mark.parametrize(("holder", "age"), [("gone", 600), ("", 600)])
    def test_a_lease_that_has_run_out_or_was_given_up_has_no_leader(self, world, holder, age):
        world.add(name_lease(holder=holder, age=age), aged("a", answered=200))
        world.stored["Deployment", NAME]["spec"]["replicas"] = 0
        assert "has led for 10 min, so its pods wait | the Deployment" in said(world.finding("leader"))
        assert "default/a waits for shim-scheduler, which has no leader" in said(world.finding("pods"))

    def test_a_standby_that_cannot_start_is_a_warning(self, world):
        crash(world, NAME, "out of memory")
        assert world.unwell() == {"leader": "warning"}

    def test_a_release_whose_name_another_holds_is_told_where_that_one_is(self, world):
        world.add(name_lease(home="default/mine", trust_user_info=False))
        ours, theirs = sorted((each for each in world.findings() if each.check == "leader"), key=said)
        assert "shim-system/shim-scheduler binds nothing, because default/mine has the name" in said(ours)
        assert theirs.status == "ok"

    def test_neither_an_uninstalled_release_nor_a_look_alike_counts(self, world):
        fake = name_lease("fake", "tenant/fake")
        fake["metadata"]["namespace"] = "tenant"
        world.add(name_lease("old", "old/old", age=600), fake)
        assert (world.unwell(), {each.scheduler_name for each in world.findings()}) == ({}, {NAME, None})
        assert (world.unwell("old")["leader"], world.unwell("fake")["leader"]) == ("failed", "failed")


class TestRights:
    def test_each_missing_right_is_named(self, world):
        world.denied = {"create pods/binding", "update leases.coordination.k8s.io shim-scheduler in shim-system"}
        assert (world.unwell(), set(world.finding("rights").details)) == ({"rights": "failed"}, world.denied)

    def test_a_kind_that_is_not_served_needs_none(self, world):
        world.denied, world.unserved = {"list resourceclaims.resource.k8s.io"}, {API}
        assert world.unwell() == {}
        world.unserved = set()
        assert world.unwell() == {"rights": "failed"}

    def test_the_leader_s_flags_decide_what_it_needs(self, world):
        world.denied = {"patch podgroups.scheduling.volcano.sh"}
        assert world.unwell() == {}
        world.stored["Pod", f"{NAME}-0"]["spec"]["containers"][0]["args"].append("--admit-volcano-groups")
        assert world.unwell() == {"rights": "failed"}


class TestQueues:
    def configure(self, world, written, in_force=None, **settings):
        data = settings | ({"queues.yaml": written} if written else {})
        world.add(config_map("yunikorn-configs", data, namespace=SYSTEM))
        if in_force:
            world.stored["ConfigMap", f"{NAME}-last-good-queues"] |= last_good.encode(load_queues(in_force).config)

    @pytest.mark.parametrize(
        ("written", "in_force", "expected"),
        [
            (GOOD, GOOD, "ok | the 2 queues of the ConfigMap shim-system/yunikorn-configs are in force"),
            (GOOD, None, "warning | no leader has recorded"),
            (file(queue("b")), GOOD, "warning | no leader has recorded"),
            (file(queue("a", max={"vcore": "lots"})), GOOD, "failed | the last good queues stay in force"),
            (None, GOOD, "failed | the last good queues stay in force, not those written | queues.yaml is missing"),
            (file(queue("a", max={"vcore": "lots"})), None, "failed | the queues are refused, and no replica can"),
            (file(queue("a", max={"vcores": 1})), None, "failed | a limit or a protection is not read"),
        ],
        ids=["in force", "not saved", "not taken", "refused", "missing", "fatal", "a slip"],
    )
    def test_the_written_queues_are_held_against_those_in_force(self, world, written, in_force, expected):
        self.configure(world, written, in_force)
        assert said(world.finding("queues")).startswith(expected)

    def test_an_edit_that_is_not_reloaded_needs_a_restart(self, world):
        self.configure(world, file(queue("b")), GOOD, **{"service.enableConfigHotRefresh": "false"})
        assert "Restart the scheduler" in world.finding("queues").advice

    def test_limits_of_users_who_are_not_believed_are_a_warning(self, world):
        text = file(queue("a", limits=[{"users": ["sue"], "maxapplications": 1}]))
        self.configure(world, text, text)
        assert world.unwell() == {}
        world.add(name_lease(trust_user_info=False))
        assert world.unwell() == {"queues": "warning"}

    def test_a_queue_file_cannot_be_seen(self, world):
        world.add(name_lease(queues_from_file=True))
        assert world.unwell() == {"queues": "unchecked"}


class TestReports:
    @pytest.mark.parametrize(
        ("report", "cause"),
        [
            (None, "no agent has reported yet"),
            ({"version": 1, "problem": "the kubelet is down"}, "the kubelet is down"),
            (REPORT | {"version": 2}, "newer version"),
            (REPORT | {"topologyPolicy": "unknown", "problem": "no config.yaml"}, "no config.yaml"),
            (REPORT | {"bootId": "old"}, "the report is from boot old"),
        ],
    )
    def test_a_node_without_a_trusted_report_is_named_with_the_cause(self, world, report, cause):
        world.add(bad := reporting("n2", report))
        bad["status"]["nodeInfo"] = {"bootID": "new"}
        found = world.finding("reports")
        assert (found.status, cause in found.details[0], found.details[0][:3]) == ("warning", True, "n2:")
        assert found.advice
        del world.stored["Node", "n1"]["metadata"]["annotations"][TOPOLOGY_ANNOTATION]
        assert world.unwell() == {"reports": "failed"}

    def test_nodes_that_need_none_or_are_down_raise_no_alarm(self, world):
        down = [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]
        world.add(node("windows"), reporting("down", None, taints=down))
        assert said(world.finding("reports")).startswith("ok | a topology report is trusted on 1 node; NUMA is not")

    def test_an_empty_pool_is_a_warning(self, world):
        world.add(name_lease(node_selector="pool=gpu"))
        assert said(world.finding("reports")).startswith("warning | no node is ready and matches pool=gpu")


class TestPods:
    @pytest.mark.parametrize(
        ("pods", "expected"),
        [
            ([aged("a", "shim-sheduler", age=0)], "failed | default/a waits for shim-sheduler; did you mean"),
            ([aged("a", "volcano"), aged("b", "volcano")], "failed | default/a and 1 other pod wait for volcano, of"),
            ([aged("a", "shim")], "failed | default/a waits for shim,"),
            ([aged("a", "kube-scheduler")], "failed | default/a waits for kube-scheduler"),
            ([aged("a", "volcano", age=5)], "unchecked | default/a waits for volcano"),
            ([aged("a", "old"), aged("b", "old", 900, nodeName="n1")], "warning | default/a waits for old, which has"),
        ],
        ids=["misspelt", "absent", "a part of our name", "a program's name", "too new", "stopped"],
    )
    def test_a_name_that_nobody_answers_to_is_reported(self, world, pods, expected):
        world.add(lease("kube-scheduler", "kube-system"), *pods)
        found = world.finding("pods")
        assert f"{found.status} | {found.details[0]}".startswith(expected)

    @pytest.mark.parametrize(
        "others",
        [
            [aged("b", "volcano", answered=10)],
            [aged("b", "volcano", age=10, nodeName="n1")],
            [lease("volcano", "volcano-system")],
            [aged("volcano-scheduler-5d7", "default-scheduler", nodeName="n1") | {"status": {"phase": "Running"}}],
        ],
        ids=["a condition", "a binding", "a Lease", "its pod"],
    )
    def test_another_scheduler_is_known_by_any_trace(self, world, others):
        world.add(aged("a", "volcano"), *others)
        assert world.unwell() == {}

    def test_a_lease_of_the_year_zero_is_held_by_nobody(self, world):
        odd = lease("volcano", "tenant")
        odd["spec"]["renewTime"] = "0000-01-01T00:00:00.000000Z"
        world.add(aged("a", "volcano"), odd)
        assert world.unwell() == {"pods": "failed"}

    def test_gated_pods_and_kube_scheduler_s_raise_no_alarm(self, world):
        world.add(aged("a", "default-scheduler"), aged("b", "nobody", schedulingGates=[{"name": "g"}]), aged("c"))
        assert world.unwell() == {}


class TestWebhook:
    def test_one_without_a_ready_replica_fails(self, world):
        crash(world, WEBHOOK, "shim: no Secret")
        assert "are refused | pod shim-scheduler-admission-0 is in Crash" in said(world.finding("webhook"))
        world.remove("Service")
        assert world.finding("webhook").details == ("its Service does not exist",)

    def test_one_without_a_certificate_fails(self, world):
        del world.hooks()[0]["clientConfig"]["caBundle"]
        assert (world.unwell(), len(world.finding("webhook").details)) == ({"webhook": "failed"}, 1)

    def test_users_must_not_be_believed_without_one(self, world):
        world.remove(*CONFIGURATIONS)
        assert "failed | shim-scheduler believes the user that a pod names" in said(world.finding("webhook"))
        theirs = [{"name": "admission-webhook.yunikorn.mutate-pods"}]
        world.add(manifest("admissionregistration.k8s.io/v1", CONFIGURATIONS[0], "yunikorn", webhooks=theirs))
        assert world.unwell() == {"webhook": "unchecked"}
        world.add(name_lease(trust_user_info=False))
        assert world.unwell() == {}


@pytest.mark.parametrize(
    ("keys", "version"),
    [({"labels": {POD_GROUP: "g"}}, "scheduling.x-k8s.io/v1alpha1"), ({"resourceClaims": claims("gpu")}, API)],
    ids=["a gang", "a claim"],
)
def test_a_kind_that_is_not_served_matters_only_if_a_pod_of_ours_waits_for_it(world, keys, version):
    world.unserved = {version}
    world.add(aged("theirs", "default-scheduler", **keys))
    assert world.unwell() == {}
    world.add(aged("ours", **keys))
    assert (world.unwell(), f"{version}: default/ours" in said(world.finding("crds"))) == ({"crds": "failed"}, True)
    world.unserved = set()
    assert world.unwell() == {}
