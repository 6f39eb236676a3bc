"""The live planner on a Cluster, with an API server and kubelets that act at once, and a clock that is set by hand."""

from collections import Counter

from shim.kube.timestamps import rfc3339
from shim.model.membership import RECORDED_QUEUE
from shim.model.pod import ALLOCATION_ANNOTATION
from shim.planner.decisions import Bind, CreatePlaceholders, DeletePlaceholders, FailGang, Preempt, Wait
from shim.planner.planner import Planner, Settings
from tests.cluster import Cluster


class Simulation(Cluster):
    def __init__(self, *objects, settings=None, slow_victims=False, **options):
        """`slow_victims` stay, terminating, until the test deletes them."""
        super().__init__(*objects, **options)
        self.settings, self.slow_victims = settings or Settings(), slow_victims
        self.planner = Planner(self.settings)
        self.decisions = []
        self.evicted, self.failed = [], []
        self.failing_binds = set()
        """Names of pods whose next bind fails."""

    def run(self, seconds=0):
        """Let the time pass, and plan until nothing is left to do. Returns the decisions."""
        start, end = len(self.decisions), self.now + seconds
        self._settle()
        while self.now < end:
            self.now = min(self.planner.wake_time(self.state) or end, end)
            self._settle()
        return self.decisions[start:]

    def step(self):
        """Plan one slice and assume it, but do not carry it out."""
        state, news = self.context.take_changes()
        self.planner.update(state, news, self.now)
        self.planner.requeue(state, self.now)
        plan = self.planner.plan(state, self.now)
        assert not plan.state.touched or self.context.assume(plan.base, plan.state)
        self.decisions += plan.decisions
        return plan.decisions

    def restart(self):
        """Keep only what the API server holds."""
        objects, old = list(self.objects.values()), self.state
        self.context, self.planner = type(self.context)(old.ownership), Planner(self.settings)
        self.context.configure(old.quotas.config)
        self.add(*sorted(objects, key=lambda each: (each["kind"] == "Pod", each["metadata"]["name"])))

    def pods(self):
        return {each["metadata"]["name"]: each for each in self.objects.values() if each["kind"] == "Pod"}

    def placements(self):
        return {name: pod["spec"]["nodeName"] for name, pod in self.pods().items() if pod["spec"].get("nodeName")}

    def placeholders(self):
        return {entry.pod.name: entry.node for entry in self.state.pods.values() if entry.pod.membership.placeholder}

    def why(self, name):
        """The reason and message on the pod."""
        return self.entry(name).pod.condition

    def reasons(self):
        return Counter(self.state.pods[uid].pod.condition[0] for uid in self.state.pending)

    def carry_out(self, decision):
        match decision:
            case Bind(entry, replaces):
                self._remove([replaces] if replaces else [])
                self._bind(entry)
            case Wait(entry, reason, message) if entry.pod.uid in self.state.pending:
                condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
                nominated = entry.node if entry.status.value == "nominated" else None
                self.patch(entry.pod.key, status={"conditions": [condition], "nominatedNodeName": nominated})
            case Preempt(_, victims):
                self.evicted += [victim.pod.name for victim in victims]
                for victim in victims:
                    self.patch(victim.pod.key, metadata={"deletionTimestamp": rfc3339(self.now)})
                self._remove([] if self.slow_victims else victims)
            case CreatePlaceholders(_, manifests):
                self.add(*manifests)
            case DeletePlaceholders(placeholders):
                self._remove(placeholders)
            case FailGang(members):
                self.failed += [member.pod.name for member in members]
                self._remove(members)

    def _settle(self):
        for _ in range(200):
            before = self.state
            for decision in self.step():
                self.carry_out(decision)
            if self.state is before and not self.planner.has_work and self.planner.wake_time(before) != 0:
                return
        raise AssertionError(f"the planner never comes to rest: {self.decisions[-3:]}")

    def _bind(self, entry):
        if entry.pod.name in self.failing_binds:
            self.failing_binds.remove(entry.pod.name)
            self.context.forget([entry.pod.uid])
            return
        queue = self.state.quotas.apps[entry.app].queue.path
        notes = {RECORDED_QUEUE: queue, ALLOCATION_ANNOTATION: entry.prediction or None}
        scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": rfc3339(self.now)}
        status = {"phase": "Running", "startTime": rfc3339(self.now), "conditions": [scheduled]}
        self.patch(entry.pod.key, metadata={"annotations": notes}, spec={"nodeName": entry.node}, status=status)

    def _remove(self, entries):
        self.delete(*(entry.pod.key for entry in entries))
