"""Any order of events, assumptions and forgets leaves the cache as a naive model has it."""

from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from shim.cache.audit import discrepancies
from shim.sandbox.objects import ZONE, container, namespace, node, pod, priority_class
from tests.evaluating import EvaluatedCluster, apart, spread, term
from tests.queues.files import file, queue

NODES, PODS = st.sampled_from(["n1", "n2", "n3"]), st.sampled_from(["a", "b", "c", "d"])
TEAMS = ("red", "blue")
SPECS = [
    {},
    {"affinity": apart(term("web", ZONE, namespaceSelector={"matchLabels": {"tier": "prod"}}))},
    {"topologySpreadConstraints": [spread("web", hard=False)], "priorityClassName": "high"},
    {"initContainers": [container("proxy", restartPolicy="Always", ports=[{"hostPort": 80}])]},
]


def queues(limit):
    limits = [{"limit": "each", "users": ["*"], "maxresources": {"vcore": limit}}]
    return file(*(queue(team, max={"vcore": 100}, limits=limits) for team in TEAMS))


def totals(state):
    on_nodes = {name: info.used["cpu"] for name, info in state.nodes.by_name.items() if info.used}
    in_queues = {team: cpu for team in TEAMS if (cpu := state.quotas.usage_of(f"root.{team}").used.get("cpu"))}
    waiting = {state.pods[uid].pod.name for uid in state.pending}
    return on_nodes, in_queues, waiting, {each.name for each, _ in state.nodes.existing()}


class CacheModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cluster = EvaluatedCluster(node("n1"), node("n2"), queues=queues(50))
        self.nodes, self.pods = {"n1", "n2"}, {}
        self.assumed, self.bound, self.deleting = {}, {}, set()
        self.plans, self.earlier = [], None
        self.create_pod("a", 3, "red", SPECS[1], None)
        self.create_pod("b", 4, "blue", SPECS[3], None)

    @rule(name=NODES, cpu=st.sampled_from([4, 8]), zone=st.sampled_from("ab"))
    def set_node(self, name, cpu, zone):
        self.cluster.add(node(name, cpu, labels={ZONE: zone}))
        self.nodes.add(name)

    @rule(name=NODES)
    def delete_node(self, name):
        if name in self.nodes:
            self.cluster.delete(name, kind="Node")
            self.nodes.remove(name)

    @rule(
        name=PODS,
        cpu=st.integers(1, 4),
        team=st.sampled_from([*TEAMS, None]),
        spec=st.sampled_from(SPECS),
        home=st.none() | NODES,
    )
    def create_pod(self, name, cpu, team, spec, home):
        """Without a team, it is another scheduler's."""
        self.end_pod(name, finishes=False)
        owner = {"labels": {"app": "web", "queue": f"root.{team}"}} if team else {"scheduler": "other"}
        self.cluster.add(pod(name, cpu, nodeName=home, **owner, **spec))
        self.pods[name] = cpu, team
        self.bound |= {name: home} if home else {}

    @rule(name=PODS, finishes=st.booleans())
    def end_pod(self, name, finishes):
        if name in self.pods:
            if finishes:
                self.cluster.patch(name, status={"phase": "Succeeded"})
                assert self.cluster.get(name)["metadata"]["uid"] not in self.cluster.state.pods
            self.cluster.delete(name)
            for record in (self.pods, self.assumed, self.bound):
                record.pop(name, None)
            self.deleting.discard(name)

    @rule(name=PODS, home=NODES)
    def bind(self, name, home):
        if name in self.pods:
            self.cluster.bind(name, self.bound.setdefault(name, home))
            self.assumed.pop(name, None)

    @rule(name=PODS, cpu=st.integers(1, 4), app=st.sampled_from(["web", "db"]))
    def resize_and_relabel(self, name, cpu, app):
        if name in self.pods:
            self.cluster.patch(name, metadata={"labels": {"app": app}}, spec={"containers": [container("main", cpu)]})
            self.pods[name] = cpu, self.pods[name][1]

    @rule(name=PODS)
    def start_deleting(self, name):
        if name in self.pods:
            self.cluster.patch(name, metadata={"deletionTimestamp": "2027-01-01T00:00:00Z"})
            self.deleting.add(name)

    @rule(value=st.integers(0, 2), tier=st.sampled_from(["prod", "test"]))
    def change_the_surroundings(self, value, tier):
        self.cluster.add(priority_class("high", value), namespace("default", labels={"tier": tier}))
        self.cluster.configure(queues(50 + value))

    @rule(at_once=st.booleans())
    def plan(self, at_once):
        for name in sorted(self.expected()[2]):
            if self.cluster.best(name):
                self.plans.append((name, *self.cluster.plan(name)))
        if at_once:
            self.assume()

    @rule()
    def assume(self):
        """However old the plan, if it is taken then it still fits."""
        if self.plans:
            name, base, planned = self.plans.pop()
            (assumed_pod,), before = map(planned.pods.get, planned.touched), self.cluster.state
            if self.cluster.context.assume(base, planned):
                assert self.cluster.evaluator.fits(before, before.pods[assumed_pod.pod.uid], assumed_pod.node)
                self.assumed[name] = assumed_pod.node
            else:
                assert base is not before

    @rule(name=PODS)
    def forget(self, name):
        if name in self.pods:
            self.cluster.forget(name)
            self.assumed.pop(name, None)

    def expected(self):
        homes, on_nodes, in_queues = self.assumed | self.bound, Counter(), Counter()
        for name, home in homes.items():
            cpu, team = self.pods[name]
            on_nodes[home] += cpu * 1000
            in_queues.update({team: cpu * 1000} if team else {})
        waiting = {name for name, (_, team) in self.pods.items() if team} - homes.keys() - self.deleting
        return dict(on_nodes), dict(in_queues), waiting, set(self.nodes)

    @invariant()
    def this_snapshot_and_the_one_before_equal_the_model(self):
        now = self.cluster.state, self.expected()
        for state, expected in (now, self.earlier or now):
            assert totals(state) == expected
            assert discrepancies(state) == []
        self.earlier = now


CacheModel.TestCase.settings = settings(
    max_examples=40, stateful_step_count=40, derandomize=True, database=None, deadline=None
)
TestCacheModel = CacheModel.TestCase
