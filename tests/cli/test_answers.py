"""The exit code and the JSON are the whole answer: no warning hides a no."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest

from shim.model.leader_record import RECORD, Record, lease_name
from shim.model.membership import USER_INFO
from shim.queues.namespace_quota import QUOTA
from shim.sandbox.objects import HOST, config_map, manifest, namespace, node, pod, priority_class
from tests.cli.scenes import member, queues, queues_text, running
from tests.cli.test_dry_run import JSON, nodes_of, reasons_of, victims_of
from tests.offline.builders import budget, owned, replica, template, workload
from tests.queues.files import file, queue

CASES = Path(__file__).parents[1] / "cases" / "dry-run"
OURS, THEIRS = "shim-scheduler", "default-scheduler"


def case(name):
    new = CASES / f"{name}.apply.json"
    found = {"cluster": CASES / f"{name}.json"} | ({"new": new} if new.exists() else {})
    return {role: json.loads(path.read_text())["items"] for role, path in found.items()}


def quota(**hard):
    return manifest("v1", "ResourceQuota", "team", spec={"hard": hard})


class TestRefusals:
    @pytest.mark.parametrize(
        ("name", "cause"),
        [("quota", "requests.cpu would reach 4, and may be 1"), ("noclass", "there is no PriorityClass nope")],
    )
    def test_a_pod_that_the_server_would_refuse_waits(self, shim, name, cause):
        result = shim(JSON, **case(name))
        assert (result.code, nodes_of(result), reasons_of(result)) == (1, {}, {"lab/p": "Refused"})
        assert cause in result.json["waiting"][0]["message"]
        (verdict,) = shim("explain -o json", **case(name)).json["pods"]
        assert (verdict["reason"], verdict["node"]) == ("Refused", "")
        assert cause in shim("explain", **case(name)).words

    def test_a_quota_admits_the_replicas_that_it_has_room_for_and_the_others_take_none(self, shim):
        new = [workload(pods=template(cpu=1), replicas=3), pod("last", 2, namespace="other")]
        result = shim(JSON, cluster=[node("n1", 4), quota(cpu="2")], new=new)
        assert sorted(nodes_of(result)) == ["default/web-0", "default/web-1", "other/last"]
        assert reasons_of(result) == {"default/web-2": "Refused"}

    @pytest.mark.parametrize(
        "slip",
        [{"nodeSelecter": {"a": "b"}}, {"labels": {"version": 1.5}}, {"tolerations": [{"effect": "NoShedule"}]}],
    )
    def test_a_manifest_that_kubectl_could_not_apply_does_not_pass(self, shim, slip):
        result = shim(JSON, cluster=[node("n1")], new=[pod("a", **slip), pod("b")])
        assert (result.code, reasons_of(result)) == (1, {"default/a": "Refused"})

    def test_pods_that_cannot_be_planned_do_not_pass(self, shim):
        job = manifest("kubeflow.org/v1", "TFJob", "train", spec={"workers": [{"template": template()}]})
        monitor = manifest("monitoring.coreos.com/v1", "ServiceMonitor", "web", spec={"endpoints": []})
        assert shim(JSON, cluster=[node("n1")], new=[pod("a"), monitor]).code == 0
        result = shim(JSON, cluster=[node("n1")], new=[job, pod("a")])
        assert (result.code, result.json["unplanned"]) == (1, ["new.json:5: TFJob"])
        assert "the answer is not yes" in shim("dry-run", cluster=[node("n1")], new=[job, pod("a")]).words

    @pytest.mark.parametrize(
        ("spec", "code"),
        [
            ({"driver": {"cores": 4}}, 1),
            ({"kafka": {"resources": {"requests": {"cpu": "4"}}}}, 1),
            ({"pools": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]}, 1),
            ({"taskManager": {"resource": {"memory": "2g"}}}, 1),
            ({"claim": {"resources": {"requests": {"storage": "1Gi"}}}}, 0),
            ({"limits": {"cpu": 100}, "resources": [{"name": "cpu"}]}, 0),
        ],
    )
    def test_a_custom_resource_that_asks_for_room_is_unplanned(self, shim, spec, code):
        custom = manifest("sparkoperator.k8s.io/v1beta2", "Thing", "t", spec=spec)
        definition = manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "things", spec={"default": spec})
        result = shim(JSON, cluster=[node("n1")], new=[pod("a"), custom, definition])
        assert (result.code, len(result.json["unplanned"])) == (code, code)

    @pytest.mark.parametrize("name", ["shim-schedular", "defualt-scheduler", "Shim-Scheduler"])
    def test_a_misspelt_scheduler_is_uncertain_unless_it_is_seen_to_run(self, shim, name):
        new = [pod("a", scheduler=name), pod("b", scheduler="kai-scheduler")]
        assert reasons_of(shim(JSON, cluster=[node("n1")], new=new)) == {"default/a": "Uncertain"}
        assert shim(JSON, cluster=[node("n1"), running("old", 1, scheduler=name)], new=new).code == 0


class TestDaemonSets:
    def test_one_that_fits_nowhere_waits(self, shim):
        result = shim(JSON, **case("daemonset"))
        assert (result.code, reasons_of(result)) == (1, {"lab/d-0": "Unschedulable"})

    def test_each_selected_node_gets_one_pod_in_place_of_the_old(self, shim):
        gpu, taint = {"gpu": "yes"}, {"key": "mine", "effect": "NoSchedule"}
        cluster = [
            node("plain"),
            node("cordoned", 1, labels=gpu, unschedulable=True),
            node("tainted", labels=gpu, taints=[taint]),
            node("roomy", 64, labels=gpu),
            owned(running("old", 1, "cordoned"), "DaemonSet", "web"),
        ]
        new = [workload("DaemonSet", pods=template(cpu=1, nodeSelector=gpu))]
        result = shim(f"{JSON} --add-nodes 1:roomy", cluster=cluster, new=new)
        assert (result.code, sorted(nodes_of(result).values())) == (0, ["cordoned", "roomy", "roomy-copy-1"])


class TestDrains:
    def test_a_budget_and_a_bare_pod_each_say_no(self, shim):
        result = shim(f"{JSON} --drain n1", **case("drain"))
        assert (result.code, nodes_of(result)) == (1, {})
        assert reasons_of(result) == {"lab/web": "EvictionRefused", "lab/bare": "Lost"}
        assert "0 of 2 pods would be placed" in shim("dry-run --drain n1", **case("drain")).words

    def test_the_drained_pods_count_beside_a_manifest(self, shim):
        cluster = [node("n1", 4), node("n2", 1), replica("web", cpu=2)]
        assert shim(f"{JSON} --drain n1", cluster=cluster, new=[pod("a", 1)]).code == 1

    def test_a_budget_stops_it_also_where_a_manifest_replaces_its_pods(self, shim):
        cluster = [node("n1"), node("n2"), replica("web"), budget() | {"status": {"disruptionsAllowed": 0}}]
        results = [shim(f"{JSON} --drain {name}", cluster=cluster, new=[workload()]) for name in ("n1", "n2")]
        assert [(each.code, reasons_of(each)) for each in results] == [(1, {"default/web": "EvictionRefused"}), (0, {})]


@pytest.mark.parametrize("scheduler", [OURS, THEIRS])
class TestRollingUpdates:
    @pytest.fixture
    def roll(self, shim, scheduler):
        def run(*cluster, command=JSON, replicas=2, spec=None, **rolling):
            old = [replica(f"web-x{n}", cpu=2, scheduler=scheduler) for n in range(replicas)]
            pods = template(cpu=2, schedulerName=scheduler, **spec or {})
            new = workload(pods=pods, replicas=replicas, strategy={"rollingUpdate": rolling})
            return shim(command, cluster=[*cluster, *old], new=[new])

        return run

    def test_one_with_no_room_to_begin_stalls(self, roll):
        result = roll(node("n1", 4))
        assert (result.code, nodes_of(result), list(reasons_of(result).values())) == (1, {}, ["RolloutStalled"] * 2)
        assert {v["reason"] for v in roll(node("n1", 4), command="explain -o json").json["pods"]} == {"RolloutStalled"}
        assert roll(node("n1", 6)).code == 0

    def test_one_that_may_stop_an_old_pod_needs_no_spare_room(self, roll):
        assert roll(node("n1", 20), replicas=10).code == 0
        assert roll(node("n1", 4), maxUnavailable=1).code == 0

    def test_one_may_evict_for_its_first_pod(self, roll):
        cluster = node("n1", 6), running("spare", 2, priority=-1)
        assert roll(*cluster).code == 0
        assert (
            roll(
                *cluster, priority_class("meek", 0) | {"preemptionPolicy": "Never"}, spec={"priorityClassName": "meek"}
            ).code
            == 1
        )

    def test_a_full_quota_stops_it(self, roll):
        assert set(reasons_of(roll(node("n1", 8), quota(cpu="4"))).values()) == {"Refused"}
        assert roll(node("n1", 8), quota(cpu="4"), maxUnavailable=1).code == 0

    def test_an_unchanged_template_starts_none(self, roll, scheduler):
        live = workload(pods=template(cpu="2000m", schedulerName=scheduler, dnsPolicy="ClusterFirst"))
        assert roll(node("n1", 4), live).code == 0
        live["spec"]["template"]["spec"]["nodeSelector"] = {HOST: "n1"}
        assert roll(node("n1", 4), live).code == 1


class TestOtherSchedulers:
    def test_their_pod_evicts_any_of_lower_priority(self, shim):
        result = shim(JSON, **case("foreign"))
        placed = {"pod": "lab/urgent", "node": "n1", "victims": ["lab/batch"], "scheduler": THEIRS}
        assert (result.code, result.json["placed"]) == (0, [placed])
        (verdict,) = shim("explain -o json", **case("foreign")).json["pods"]
        assert (verdict["victims"], verdict["queue"], verdict["scheduler"]) == (["lab/batch"], "", THEIRS)
        assert f"Planned for {THEIRS}: 1 pod" in shim("dry-run", **case("foreign")).words

    def test_their_pod_has_no_queue_unless_it_is_planned_as_ours(self, shim, save):
        result = shim(f"{JSON} --drain n1", **case("drain-foreign"))
        assert (result.code, nodes_of(result)) == (0, {"lab/web": "n2"})
        for flag in ("--all", f"--queues {save(queues_text(a={}))}"):
            (wait,) = shim(f"{JSON} --drain n1 {flag}", **case("drain-foreign")).json["waiting"]
            assert (wait["reason"], wait["scheduler"]) == ("ApplicationRejected", OURS)

    def test_our_queues_gangs_and_namespace_quotas_neither_hold_it_nor_protect_from_it(self, shim):
        gang = [member(name, 2, 2, nodeName="n1") for name in "ab"]
        limited = namespace("default", annotations={QUOTA: '{"cpu": "1"}'})
        cluster = [node("n1", 4), *gang, limited, queues(default={"guaranteed": {"vcore": 4}}), priority_class("hi", 9)]
        result = shim(JSON, cluster=cluster, new=[pod("vip", 2, scheduler=THEIRS, priorityClassName="hi")])
        assert (result.code, len(victims_of(result)["default/vip"])) == (0, 1)

    def test_it_breaks_a_budget_only_when_no_other_victim_would_do(self, shim):
        cluster = [node("n1", 2), node("n2", 2), running("web", 2, labels={"app": "web"}), running("z", 2, "n2")]
        cluster += [budget() | {"status": {"disruptionsAllowed": 0}}, priority_class("hi", 9)]
        new = [pod(name, 2, scheduler=THEIRS, priorityClassName="hi") for name in "ab"]
        assert victims_of(shim(JSON, cluster=cluster, new=new)) == {
            "default/a": ["default/z"],
            "default/b": ["default/web"],
        }

    def test_theirs_and_ours_never_get_the_same_room(self, shim):
        new = [pod("ours", 2), pod("theirs", 2, scheduler=THEIRS, priorityClassName="hi")]
        for priority, reasons in ((0, {"default/theirs": "Unschedulable"}), (9, {"default/ours": "Preempted"})):
            result = shim(JSON, cluster=[node("n1", 2), priority_class("hi", priority)], new=new)
            assert (result.code, reasons_of(result), len(nodes_of(result))) == (1, reasons, 1)

    def test_ours_may_wait_to_be_near_theirs(self, shim):
        near = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": HOST}
        affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [near]}}
        new = [pod("ours", affinity=affinity), pod("db", scheduler=THEIRS, labels={"app": "db"})]
        result = shim(JSON, cluster=[node("n1")], new=new)
        assert (result.code, len(nodes_of(result))) == (0, 2)

    def test_a_pod_that_names_its_node_evicts_nobody(self, shim):
        cluster = [node("n1", 2), running("old", 2), priority_class("hi", 9)]
        assert shim(JSON, cluster=cluster, new=[pod("a", 2, nodeName="n1", priorityClassName="hi")]).code == 1


def lease(name=OURS, where="kube-system", **record):
    record = {"scheduler_names": (name,), "namespace": "shim", "config_maps": ("yunikorn-configs",)} | record
    notes = {RECORD: Record(**record).encode()}
    return manifest("coordination.k8s.io/v1", "Lease", lease_name(name), namespace=where, annotations=notes)


class TestReleases:
    TIGHT = {"default": {"max": {"vcore": 1}}}

    def test_a_tenants_config_map_is_not_the_releases(self, shim):
        result = shim(JSON, cluster=[*case("stray-cm")["cluster"], lease(), lease(where="team-x", namespace="team-x")])
        assert (victims_of(result), result.json["queuesFrom"]) == ({"lab/u": ["lab/v"]}, None)
        assert result.json["release"]["namespace"] == "shim"

    def test_a_lease_of_a_tenant_or_in_a_manifest_is_no_release(self, shim):
        result = shim(JSON, cluster=[node("n1"), lease(where="team-x")], new=[pod("a"), lease()])
        assert result.json["release"] is None

    def test_its_names_and_config_maps_are_taken(self, shim):
        cluster = [node("n1"), pod("a", 2, scheduler="gpu"), queues("shim", "pool", **self.TIGHT), queues(default={})]
        result = shim(JSON, cluster=[*cluster, lease("gpu", config_maps=("pool",))])
        assert (reasons_of(result), result.json["queuesFrom"]) == (
            {"default/a": "QuotaExceeded"},
            "ConfigMap shim/pool",
        )

    def test_between_several_the_user_chooses(self, shim):
        cluster = [node("n1"), lease("a"), lease("b", namespace="b")]
        assert shim(JSON, cluster=cluster).err.endswith("(a, b): choose one with --scheduler-name\n")
        assert shim(f"{JSON} --scheduler-name b", cluster=cluster).json["release"]["namespace"] == "b"

    @pytest.mark.parametrize(
        ("record", "typed", "codes"),
        [
            ({"node_selector": "pool=x", "preempt_foreign": True}, "--node-selector=", [1, 0]),
            ({"preempt_foreign": True}, "--no-preempt-foreign", [0, 1]),
        ],
    )
    def test_its_flags_apply_unless_others_are_typed(self, shim, record, typed, codes):
        cluster = [node("n1", 2), running("old", 2, scheduler=THEIRS), pod("a", 2, priority=9), lease(**record)]
        assert [shim(f"{JSON} {flag}", cluster=cluster).code for flag in ("", typed)] == codes

    def test_its_node_selector_does_not_hold_for_other_schedulers(self, shim):
        assert shim(JSON, cluster=[node("n1"), lease(node_selector="pool=x")], new=[workload()]).code == 0

    def test_a_user_is_believed_where_the_release_would_and_where_there_is_none(self, shim):
        only_sue = file(queue("default", submitacl="sue")).replace('"*"', '""').replace("'*'", "''")
        cluster = [node("n1"), config_map("yunikorn-configs", {"queues.yaml": only_sue}, namespace="shim")]
        cluster += [pod("a", annotations={USER_INFO: '{"user": "sue"}'})]
        releases = [], [lease()], [lease(trust_user_info=True)]
        assert [shim(JSON, cluster=[*cluster, *release]).code for release in releases] == [0, 1, 0]

    def test_pods_that_its_webhook_would_route_are_ours(self, shim):
        cluster = [node("n1"), queues("shim", **self.TIGHT), lease(trust_user_info=True)]
        new = [workload(pods=template(cpu=2)), workload("DaemonSet", "logs", template("logs", 2))]
        assert reasons_of(shim(JSON, cluster=cluster, new=new)) == {"default/web-0": "QuotaExceeded"}
        exempt = namespace("default", annotations={"yunikorn.apache.org/namespace.enableYuniKorn": "false"})
        assert shim(JSON, cluster=[*cluster, exempt], new=new).code == 0

    def test_pods_that_no_queue_concerns_stay_with_kube_scheduler(self, shim):
        others = config_map("yunikorn-configs", {"queues.yaml": file(queue("other"))}, namespace="shim")
        cluster = [node("n1"), others, lease(trust_user_info=True)]
        assert shim(JSON, cluster=cluster, new=[workload(pods=template(cpu=2))]).code == 0

    def test_queues_that_it_reads_from_a_file_are_missing(self, shim):
        result = shim(JSON, cluster=[node("n1"), queues("shim", **self.TIGHT), lease(queues_from_file=True)])
        assert ([gap["kind"] for gap in result.json["missing"]], result.json["queuesFrom"]) == (["QueueFile"], None)


def without(kind):
    gap = {"kind": kind, "cause": "403 Forbidden", "consequence": "it is unknown"}
    return {"apiVersion": "shim-scheduler/v1", "kind": "DumpNotes", "metadata": {"name": "dump"}, "missing": [gap]}


class TestWhatCouldNotBeRead:
    @pytest.mark.parametrize("kind", ["PodDisruptionBudget", "PriorityClass"])
    def test_no_victim_is_named(self, shim, kind):
        cluster = [node("n1", 3), running("old", 2), pod("vip", 2, priority=9), pod("small", 1), without(kind)]
        result = shim(JSON, cluster=cluster)
        assert (result.code, victims_of(result), reasons_of(result)) == (1, {}, {"default/vip": "Uncertain"})
        assert (nodes_of(result), result.json["missing"]) == ({"default/small": "n1"}, without(kind)["missing"])
        explained = shim("explain vip -o json", cluster=cluster).json
        assert [(each["reason"], each["victims"]) for each in explained["pods"]] == [("Uncertain", [])]
        assert explained["missing"] == without(kind)["missing"]

    def test_no_drain_passes_without_the_budgets(self, shim):
        cluster = [node("n1"), node("n2"), replica("web"), without("PodDisruptionBudget")]
        assert reasons_of(shim(f"{JSON} --drain n1", cluster=cluster)) == {"default/web": "Uncertain"}

    @pytest.mark.parametrize(
        ("kind", "concerned", "spared"),
        [
            ("ConfigMap", {}, {"scheduler": THEIRS}),
            ("Namespace", {}, {"scheduler": THEIRS}),
            ("PriorityClass", {"priorityClassName": "x"}, {}),
            ("RuntimeClass", {"runtimeClassName": "x"}, {}),
            ("NodeResourceTopology", {"limits": {"cpu": 1, "memory": "1Gi"}}, {}),
        ],
    )
    def test_a_pod_that_it_could_hold_back_is_uncertain(self, shim, kind, concerned, spared):
        given = {"cluster": [node("n1"), without(kind)], "new": [pod("a", **concerned), pod("b", **spared)]}
        result = shim(JSON, **given)
        assert (result.code, reasons_of(result)) == (1, {"default/a": "Uncertain"})
        assert f"it fits on n1, but no {kind} could be read" in shim("dry-run", **given).words
        assert [each["reason"] for each in shim("explain a b -o json", **given).json["pods"]] == ["Uncertain", ""]

    @pytest.mark.parametrize("kind", ["ResourceQuota", "LimitRange"])
    def test_admission_is_in_doubt_only_for_new_pods(self, shim, kind):
        result = shim(JSON, cluster=[node("n1"), pod("old"), without(kind)], new=[pod("a", scheduler=THEIRS)])
        assert (result.code, reasons_of(result)) == (1, {"default/a": "Uncertain"})

    def test_queues_are_not_missed_where_they_are_given_or_no_release_could_have_any(self, shim, save):
        cluster, given = [node("n1"), pod("a", scheduler=THEIRS), without("ConfigMap")], save(queues_text(default={}))
        assert shim(f"{JSON} --all", cluster=cluster).code == 0
        assert shim(f"{JSON} --all", cluster=[*cluster, lease()]).code == 1
        assert shim(f"{JSON} --all --queues {given}", cluster=[*cluster, lease()]).code == 0
        assert shim(JSON, cluster=[node("n1"), pod("a"), lease(queues_from_file=True)]).code == 1


@pytest.mark.parametrize("seed", range(40))
def test_whoever_schedules_them_each_pod_has_one_fate_and_no_node_is_overfull(shim, seed):
    draw = random.Random(seed)
    old = [
        running(
            f"old-{n}", 2, f"n{n % 3}", scheduler=draw.choice([OURS, THEIRS]), priority=n % 2, labels={"app": "web"}
        )
        for n in range(6)
    ]
    cpus = {f"new-{n}": draw.randint(1, 4) for n in range(6)}
    new = [
        pod(name, cpu, scheduler=draw.choice([OURS, THEIRS]), priorityClassName=f"p{draw.randrange(4)}")
        for name, cpu in cpus.items()
    ]
    cluster = [*(node(f"n{n}", 6) for n in range(3)), *old, *(priority_class(f"p{n}", n) for n in range(4))]
    cluster += [budget() | {"status": {"disruptionsAllowed": draw.randrange(4)}}]
    result = shim(f"{JSON} {draw.choice(['', '--preempt-foreign'])}", cluster=cluster, new=new)

    placed, waiting = nodes_of(result), reasons_of(result)
    victims = {victim for each in (*result.json["placed"], *result.json["waiting"]) for victim in each["victims"]}
    assert sorted([*placed, *waiting]) == [f"default/{name}" for name in cpus]
    assert result.code == bool(waiting)
    used = Counter(f"n{n % 3}" for n in range(6) for _ in range(2) if f"default/old-{n}" not in victims)
    for key, name in placed.items():
        used[name] += cpus[key.removeprefix("default/")]
    assert max(used.values()) <= 6
