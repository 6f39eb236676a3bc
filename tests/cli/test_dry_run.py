import time

import pytest

from shim.kube.timestamps import rfc3339
from shim.model.membership import TASK_GROUPS
from shim.queues.namespace_quota import QUOTA
from shim.sandbox.objects import GPU, namespace, node, pod, priority_class
from tests.cli.scenes import member, queues, queues_text, running
from tests.offline.builders import budget, replica, template, workload

JSON = "dry-run -o json"
OURS = {"scheduler": "shim-scheduler"}


def nodes_of(result):
    return {each["pod"]: each["node"] for each in result.json["placed"]}


def reasons_of(result):
    return {each["pod"]: each["reason"] for each in result.json["waiting"]}


def victims_of(result):
    return {each["pod"]: each["victims"] for each in result.json["placed"] if each["victims"]}


def test_pods_are_placed_one_after_another(shim):
    result = shim(JSON, cluster=[node("n1", 2), node("n2", 2), pod("a", 2), pod("b", 2), pod("c", 2)])
    message = "0/2 nodes are available: 2 Insufficient cpu."
    unknown = {"startEstimate": None, "placeInQueue": None, "withoutRunTime": []}
    assert result.code == 1
    assert result.json == {
        "placed": [
            {"pod": "default/a", "node": "n1", "victims": [], **OURS},
            {"pod": "default/b", "node": "n2", "victims": [], **OURS},
        ],
        "waiting": [
            {"pod": "default/c", "reason": "Unschedulable", "message": message, "victims": [], **OURS} | unknown
        ],
        "touched": [],
        "release": None,
        "queuesFrom": None,
        "missing": [],
        "unplanned": [],
        "warnings": [],
    }


def test_other_schedulers_pods_are_planned_only_if_asked(shim):
    cluster = [node("n1"), pod("a", scheduler="other")]
    assert "Add --all for the 1 pod of other schedulers." in shim("dry-run", cluster=cluster).words
    for flag in ("--all", "--scheduler-name other"):
        assert nodes_of(shim(f"{JSON} {flag}", cluster=cluster)) == {"default/a": "n1"}


def test_with_manifests_only_their_pods_decide_the_exit_code(shim):
    cluster = [node("n1", 2), pod("huge", 9)]
    assert shim(JSON, cluster=cluster, new=[workload(pods=template(cpu=1), replicas=2)]).code == 0
    assert shim(JSON, cluster=cluster, new=[workload(pods=template(cpu=1), replicas=3)]).code == 1


def test_a_new_pod_loses_to_one_that_has_waited_longer(shim):
    result = shim(JSON, cluster=[node("n1", 2), pod("old", 2)], new=[pod("new", 2)])
    assert (result.code, nodes_of(result), list(reasons_of(result))) == (1, {"default/old": "n1"}, ["default/new"])


def test_a_new_pod_that_would_start_and_be_evicted_does_not_pass(shim):
    near_db = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [near_db]}}
    cluster = [node("n1", 4), pod("vip", 3, priority=9, affinity=affinity)]
    result = shim(JSON, cluster=cluster, new=[pod("filler", 3), pod("db", 1, labels={"app": "db"})])
    assert nodes_of(result) == {"default/db": "n1", "default/vip": "n1"}
    assert victims_of(result) == {"default/vip": ["default/filler"]}
    assert (result.code, reasons_of(result)) == (1, {"default/filler": "Unschedulable"})


def test_a_disruption_budget_holds_across_preemptions(shim):
    guarded = [running(f"web-{n}", 2, f"n{n}", labels={"app": "web"}) for n in (1, 2)]
    validator = budget() | {"status": {"disruptionsAllowed": 1}}
    cluster = [node("n1", 2), node("n2", 2), *guarded, validator]
    pods = template(cpu=2, priorityClassName="high", schedulerName="shim-scheduler")
    job = workload("Job", "vip", pods, parallelism=2)
    result = shim(JSON, cluster=cluster, new=[priority_class("high", 9), job])
    assert victims_of(result) == {"default/vip-0": ["default/web-1"]}
    assert "is protected by the disruption budget default/web" in result.json["waiting"][0]["message"]


@pytest.mark.parametrize(("due", "placed"), [(20, {"default/vip": "n1"}), (-600, {})])
def test_a_nominee_gets_the_room_of_a_victim_that_is_leaving_unless_that_is_overdue(shim, due, placed):
    victim = running("old", 2)
    victim["metadata"]["deletionTimestamp"] = rfc3339(time.time() + due)
    nominee = pod("vip", 2, priority=9) | {"status": {"nominatedNodeName": "n1"}}
    assert nodes_of(shim(JSON, cluster=[node("n1", 2), victim, nominee])) == placed


def test_a_gated_pod_waits(shim):
    result = shim(JSON, cluster=[node("n1"), pod("a", schedulingGates=[{"name": "hold"}])])
    assert (result.code, reasons_of(result)) == (1, {"default/a": "SchedulingGated"})


def test_a_gang_is_placed_whole_or_not_at_all(shim):
    gang = [member(name, 2, 3) for name in "abc"]
    assert len(nodes_of(shim(JSON, cluster=[node("n1", 6)], new=gang))) == 3
    result = shim(JSON, cluster=[node("n1", 5)], new=gang)
    assert (result.code, nodes_of(result), len(reasons_of(result))) == (1, {}, 3)


def test_placeholders_keep_room_for_members_that_do_not_exist(shim):
    result = shim(JSON, cluster=[node("n1", 6)], new=[member("driver", 2, 3)])
    assert sorted(each.get("placeholder", False) for each in result.json["placed"]) == [False, True, True]
    assert shim(JSON, cluster=[node("n1", 5)], new=[member("driver", 2, 3)]).code == 1
    assert "placeholders of job 2 n1 (2)" in shim("dry-run -f new.json", cluster=[node("n1", 6)]).words


def test_a_drained_nodes_pods_move_whoever_scheduled_them(shim):
    cluster = [node("n1", 2), node("n2", 1), replica("web-x", cpu=2, scheduler="other")]
    assert shim(f"{JSON} --drain n1", cluster=cluster).code == 1
    assert nodes_of(shim(f"{JSON} --drain n1 --add-nodes 1:n1", cluster=cluster)) == {"default/web-x": "n1-copy-1"}


def test_nodes_in_the_manifests_need_no_cluster(shim):
    assert nodes_of(shim(JSON, new=[node("n1"), pod("a")])) == {"default/a": "n1"}
    assert shim(JSON, new=[pod("a")]).err.startswith("shim: there is no cluster")


def test_an_empty_dump_is_no_cluster(shim):
    result = shim(JSON, cluster=[])
    assert result == (2, "", "shim: cluster.json holds no nodes and no pods; `shim dump` writes them\n")


class TestQueues:
    CLUSTER = (node("n1"), pod("a", 2))

    def test_the_only_namespace_with_the_config_maps_is_found_and_named(self, shim):
        result = shim("dry-run", cluster=[*self.CLUSTER, queues("yunikorn", default={"max": {"vcore": 1}})])
        assert "QuotaExceeded" in result.words
        assert "from ConfigMap yunikorn/yunikorn-configs" in result.words

    def test_between_several_namespaces_the_user_chooses(self, shim):
        cluster = [*self.CLUSTER, queues("x", default={"max": {"vcore": 1}}), queues("y", default={})]
        assert shim(JSON, cluster=cluster).err.endswith("(x, y): choose one with --config-namespace\n")
        assert [shim(f"{JSON} --config-namespace {name}", cluster=cluster).code for name in "xy"] == [1, 0]

    def test_config_maps_may_have_other_names(self, shim):
        cluster = [*self.CLUSTER, queues(name="pool", default={"max": {"vcore": 1}})]
        assert [shim(f"{JSON} {flag}", cluster=cluster).code for flag in ("", "--config-map pool")] == [0, 1]

    def test_a_file_takes_their_place(self, shim, save):
        cluster = [*self.CLUSTER, queues(default={"max": {"vcore": 1}})]
        assert shim(f"{JSON} --queues {save(queues_text(default={}))}", cluster=cluster).code == 0

    def test_a_bad_file_is_refused_with_its_line(self, shim, save):
        result = shim(f"{JSON} --queues {save('partitions: 3')}", cluster=self.CLUSTER)
        assert (result.code, result.out) == (2, "")
        assert result.err.startswith("shim: in.yaml:1: error:")


def test_people_see_replicas_in_groups_and_use_before_and_after(shim):
    cluster = [node("n1", 4), node("n2", 4), running("spare", 4, "n2", priority=-1), replica("web-x", cpu=1)]
    new = [workload(pods=template(cpu=2, schedulerName="shim-scheduler"), replicas=5)]
    assert shim("dry-run", cluster=cluster, new=new).out == (
        """\
Placed
  workload                pods  nodes
  Deployment default/web     4  n1 (2), n2 (2)

Evicted
  pod            node  priority  to make room for
  default/spare  n2          -1  default/web-2

Waiting
  Deployment default/web  1 pod
    Unschedulable: 0/2 nodes are available: 2 Insufficient cpu.

Requested
  resource     before           after
  cpu          5 of 8  62%     8 of 8  100%
  memory    0 of 64Gi   0%  0 of 64Gi    0%
  pods       2 of 220   0%   4 of 220    1%

Queues  none are configured, so one per namespace
  queue         resource  before  after
  root.default  cpu            5      8

4 of 5 new pods would be placed; 1 would wait. 1 pod would be evicted.
For the numbers, add the same options to: shim explain default/web-4
"""
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-f absent.yaml", "absent.yaml"),
        ("-f - -f -", "standard input can be read only once"),
        ("--drain n11", "did you mean n1?"),
        ("--add-nodes n1", "COUNT:NODE"),
        ("--node-selector a===b", "a===b"),
        ("--context x", "--cluster takes the place of a live cluster"),
        ("-n Shop", "not a Kubernetes name"),
    ],
)
def test_bad_input_gives_one_line_and_exit_code_2(shim, flags, cause):
    result = shim(f"{JSON} {flags}", cluster=[node("n1")])
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err


@pytest.mark.parametrize("where", ["cluster", "new"])
def test_task_groups_that_cannot_be_read_keep_their_pod_waiting(shim, where):
    objects = [node("n1"), pod("a", annotations={TASK_GROUPS: '[{"name": "w", "minMember": 20,}]'})]
    result = shim(JSON, **{"cluster": [node("n0")], where: objects})
    assert (result.code, "task-groups of pod a cannot be read" in result.out) == (1, True)


def test_a_fraction_of_a_device_is_refused(shim):
    result = shim(JSON, cluster=[node("n1", resources={GPU: 1})], new=[pod("a", limits={GPU: "500m"})])
    (wait,) = result.json["waiting"]
    assert wait["message"].endswith(f"refuse it: container main asks for 500m {GPU}, which is not a whole number")


def test_a_missing_namespace_gets_a_warning_where_namespaces_are_known(shim):
    system, typo = namespace("kube-system"), namespace("typo")
    new = pod("a", namespace="typo")
    warning = "there is no namespace typo; planned as if it were created first"
    assert shim(JSON, cluster=[node("n1"), system], new=[new]).json["warnings"] == [warning]
    assert shim(JSON, cluster=[node("n1"), system], new=[typo, new]).json["warnings"] == []
    assert shim(JSON, cluster=[node("n1")], new=[new]).json["warnings"] == []


def test_a_namespace_quota_that_cannot_be_read_gets_a_warning(shim):
    cluster = [node("n1"), namespace("default", annotations={QUOTA: "cpu: 1"})]
    (warning,) = shim(JSON, cluster=cluster, new=[pod("a", 2)]).json["warnings"]
    assert warning.startswith(f"Namespace default: the namespace annotation {QUOTA} cannot be read: ")
