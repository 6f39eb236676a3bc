"""Through any run of changes, an evaluator that follows them agrees with a new one, and the indexes with a recount."""

import random
from collections import Counter

import pytest

from shim.cache.pod_info import ASSUMED, WAITING
from shim.planner.status.explain import explain
from shim.plugins.predicates.volumes import binding, limits, supply
from shim.plugins.predicates.volumes.state import choices_of
from shim.sandbox.objects import HOST, ZONE, node
from tests.evaluating import new_evaluator
from tests.plugins.predicates.volumes.cluster import CLAIM, VOLUME, VolumeCluster
from tests.volumes import builders as build

NODES, VOLUMES, CLAIMS, PODS = (
    [f"{letter}{i}" for i in range(count)] for letter, count in (("n", 11), ("v", 14), ("c", 9), ("p", 9))
)
CLASSES = (build.LOCAL, build.DYNAMIC)
MODES = ("ReadWriteOnce",) * 4 + ("ReadWriteOncePod",)


class Churn:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.cluster = VolumeCluster(build.csi_driver(), nodes=())
        self.cluster.add(*(make() for make in (self.node, self.volume, self.claim, self.pod) * 12))

    def node(self):
        return node(self.pick(NODES), labels={ZONE: self.pick("ab")})

    def volume(self):
        values, key = self.pick([([self.pick(NODES)], HOST), ([self.pick("ab")], ZONE), ([], ZONE)])
        spec = {"claimRef": build.reference(self.pick(CLAIMS))} if self.random.random() < 0.15 else {}
        traits = {"storage_class": self.pick(CLASSES), "size": self.random.randint(1, 4), "mode": self.pick(MODES)}
        return build.volume(self.pick(VOLUMES), *values, key=key, **traits, **spec)

    def claim(self):
        selected = self.pick(NODES) if self.random.random() < 0.1 else None
        size = self.random.randint(1, 3)
        return build.claim(self.pick(CLAIMS), self.pick(CLASSES), size, mode=self.pick(MODES), selected=selected)

    def pod(self):
        name = self.pick(PODS)
        if ("Pod", f"default/{name}") in self.cluster.objects:  # a pod's volumes never change
            self.cluster.delete(name)
        return build.user(name, *self.random.choices(CLAIMS, k=self.random.randint(1, 3)))

    def csi_object(self):
        return self.pick(
            [
                build.csi_node(self.pick(NODES), self.random.randint(0, 2)),
                build.capacity(self.pick("abcdef"), self.pick(NODES), self.random.randint(1, 4)),
                build.attachment(self.pick(VOLUMES), self.pick(NODES)),
                build.dynamic_class(*self.random.sample(NODES, self.pick([0, 0, 7]))),
            ]
        )

    def entries(self, status):
        return sorted(
            (each for each in self.cluster.state.pods.values() if each.status is status), key=lambda e: e.rank
        )

    def create(self):
        self.cluster.add(self.pick([self.node, self.volume, self.claim, self.pod, self.csi_object, self.csi_object])())

    def delete(self):
        kind, key = self.pick([each for each in self.cluster.objects if each[0] not in ("StorageClass", "CSIDriver")])
        self.cluster.delete(key, kind=kind)

    def assume(self):
        if waiting := self.entries(WAITING):
            self.cluster.assume(self.pick(waiting).pod.name)

    def forget(self):
        if assumed := self.entries(ASSUMED):
            self.cluster.forget(self.pick(assumed).pod.name)

    def complete(self):
        for choice in (choice for entry in self.entries(ASSUMED)[:1] for choice in choices_of(entry)):
            if {(CLAIM, choice.claim), (VOLUME, choice.volume)} <= self.cluster.objects.keys():
                self.cluster.complete(choice.claim.partition("/")[2], choice.volume)

    def speculate(self):
        """A plan that is dropped takes the evaluator's arrays to a state that never comes about."""
        fork = self.cluster.state.fork()
        fork.unassign(self.entries(ASSUMED)[:1])
        for entry in self.entries(WAITING):
            if chosen := self.cluster.evaluator.select(fork, entry):
                fork.put(chosen)

    def step(self):
        self.pick([self.create] * 5 + [self.assume] * 2 + [self.delete, self.forget, self.complete, self.speculate])()


@pytest.mark.parametrize("seed", range(4))
def test_incremental_arrays_agree_with_a_fresh_evaluator(seed, monkeypatch):
    monkeypatch.setattr(supply, "_SPARE_SLOTS", seed * 4)  # so that supplies are also compacted
    churn, reasons = Churn(seed), set()
    for _ in range(150):
        churn.step()
        churn.cluster.check()
        state, evaluator = churn.cluster.state, new_evaluator()
        for entry in churn.entries(WAITING):
            explanation = explain(churn.cluster.evaluator, state, entry)
            assert explanation == explain(evaluator, state, entry)
            assert churn.cluster.evaluator.select(state, entry) == evaluator.select(state, entry)
            reasons.update(*explanation.rejected.values())
        choices = {choice for entry in churn.entries(ASSUMED) for choice in choices_of(entry) if choice.volume}
        claims_per_volume = Counter(volume for volume, _ in {(each.volume_uid, each.claim) for each in choices})
        assert max(claims_per_volume.values(), default=1) == 1
    assert reasons >= {binding.NO_VOLUME, binding.NO_SPACE, limits.TOO_MANY}
