"""An EvaluatedCluster with two nodes and two storage classes."""

from shim.plugins.predicates.volumes.state import choices_of
from shim.sandbox.objects import node
from tests.evaluating import EvaluatedCluster
from tests.volumes.builders import BIND_COMPLETED, dynamic_class, local_class, reference

CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"


class VolumeCluster(EvaluatedCluster):
    def __init__(self, *objects, nodes=("n1", "n2")):
        super().__init__(*map(node, nodes), local_class(), dynamic_class(), *objects)

    def fits(self, name):
        return set(self.explain(name).fits)

    def assume(self, name):
        """None if the pod fits nowhere."""
        return self.best(name) and super().assume(name)

    def chosen(self, name):
        """For each of the pod's unbound claims, its volume; "" for a new one."""
        return {choice.claim.partition("/")[2]: choice.volume for choice in choices_of(self.entry(name))}

    def uid(self, name, kind="Pod"):
        return self.get(name, kind)["metadata"]["uid"]

    def complete(self, claim, volume):
        """Play the volume controller."""
        claim_ref = reference(claim, uid=self.uid(claim, CLAIM))
        self.patch(volume, VOLUME, spec={"claimRef": claim_ref}, status={"phase": "Bound"})
        self.patch(claim, CLAIM, metadata={"annotations": BIND_COMPLETED}, spec={"volumeName": volume})
