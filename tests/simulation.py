"""The planner on a Cluster, with a clock that is set by hand and a record of what was decided."""

from collections import Counter

from shim.cache.context import Context
from shim.cache.state import State
from shim.planner.decisions import Bind, CreatePlaceholders, FailGang, Preempt
from shim.planner.planner import Planner
from tests.cluster import Cluster


class Simulation(Cluster):
    def __init__(self, *objects, slow_victims=False, **options):
        """`slow_victims` stay, terminating, until the test deletes them."""
        super().__init__(*objects, **options)
        self.context.keep_vacancies(True)
        self.slow_victims, self.grace_seconds = slow_victims, 10**6
        self.decisions, self.evicted, self.failed = [], [], []
        self.failing_binds = set()
        """Names of pods whose next bind fails."""

    def run(self, seconds=0):
        """Let the time pass, and plan until nothing is left to do. Returns the decisions."""
        start, end = len(self.decisions), self.now + seconds
        self._settle()
        while self.now < end:
            self.now = min(self.next_time() or end, end)
            self._settle()
        return self.decisions[start:]

    def step(self):
        """Plan one slice and assume it, but do not carry it out."""
        self.decisions += (decisions := self.plan())
        return decisions

    def restart(self):
        """Keep only what the API server holds."""
        old = self.state
        self.context, self.planner = Context(State(self.profile, old.ownership)), Planner(self.profile)
        self.context.configure(old.quotas.config)
        self.context.keep_vacancies(True)
        self.publish(sorted(self.stored.values(), key=lambda each: (each.kind == "Pod", each.key.rpartition("/")[2])))

    def pods(self):
        return {each.value.name: each.value for each in self.stored.values() if each.kind == "Pod"}

    def placements(self):
        return {name: pod.node for name, pod in self.pods().items() if pod.node}

    def placeholders(self):
        return {e.pod.name: e.node for e in self.state.pods.values() if e.pod.membership.placeholder and not e.vacancy}

    def placeholder_manifests(self):
        return [each for made in self.decisions if isinstance(made, CreatePlaceholders) for each in made.manifests]

    def why(self, name):
        """The reason and message on the pod."""
        return self.entry(name).pod.condition

    def reasons(self):
        return Counter(self.state.pods[uid].pod.condition[0] for uid in self.state.pending)

    def apply(self, decision):
        if isinstance(decision, Bind) and decision.entry.pod.name in self.failing_binds:
            self.failing_binds.remove(decision.entry.pod.name)
            self.remove(filter(None, [decision.replaces]))
            self.context.forget([decision.entry.pod.uid])
            return
        self.carry_out([decision])
        if isinstance(decision, FailGang):
            self.failed += [member.pod.name for member in decision.members]
        if isinstance(decision, Preempt):
            self.evicted += [victim.pod.name for victim in decision.victims]
            self.remove(() if self.slow_victims else decision.victims)

    def _settle(self):
        for _ in range(200):
            before = self.state
            for decision in self.step():
                self.apply(decision)
            if self.state is before and not self.planner.has_work and self.planner.requeuer.next_time(before) != 0:
                return
        raise AssertionError(f"the planner never comes to rest: {self.decisions[-3:]}")
