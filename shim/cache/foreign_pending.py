"""The pods that wait for kube-scheduler. They take no room here, but it may bind one at any moment."""

from immutables import Map
from msgspec import Struct

from shim.cache.copy_on_write import Index, indexed, stored, unindexed
from shim.model.pod import Pod
from shim.model.signature import PodSignature

BySignature = Index[PodSignature, str]


class ForeignPending(Struct, frozen=True, eq=False):
    pods: Map[str, Pod] = Map()
    untried: BySignature = Map()
    """It is about to place these, or has placed them and not yet sent the Binding."""
    unschedulable: BySignature = Map()
    """It tries these again when room comes free."""

    def with_pod(self, uid: str, new: Pod | None) -> "ForeignPending":
        old = self.pods.get(uid)
        if old == new:
            return self
        indexes = [self.untried, self.unschedulable]
        for pod, change in ((old, unindexed), (new, indexed)):
            if pod:
                tried = pod.condition is not None
                indexes[tried] = change(indexes[tried], pod.signature, uid)
        return ForeignPending(stored(self.pods, uid, new), *indexes)
