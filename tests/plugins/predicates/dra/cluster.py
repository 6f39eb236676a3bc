"""A cluster with a class of GPUs, and builders for pods that claim them."""

from shim.planner.decisions import Bind
from shim.plugins.predicates.dra.claims import FINALIZER
from shim.plugins.predicates.dra.state import Devices, choices_of
from shim.sandbox.devices import DRIVER, claims, device_claim, device_class
from shim.sandbox.objects import pod
from tests.cluster import Cluster
from tests.evaluating import EvaluatedCluster

CLAIM = "ResourceClaim"


class DeviceCluster(EvaluatedCluster):
    def __init__(self, *objects, **options):
        super().__init__(device_class(), *objects, **options)

    @property
    def devices(self):
        return self.state.of(Devices)

    def schedule(self):
        """The entries that one slice binds."""
        self.carry_out(decisions := Cluster.plan(self))
        return [each.entry for each in decisions if isinstance(each, Bind)]

    def fits(self, name):
        return sorted(self.explain(name).fits)

    def results(self, name):
        """Of an assumed pod: each claim's requests and devices."""
        return [[(it.request, it.device) for it in each.allocation.results] for each in choices_of(self.entry(name))]

    def in_use(self):
        """Each `pool/device`, with the number of its holders."""
        pools = self.devices.used.values()
        return {f"{it.key.split('/')[1]}/{name}": len(each) for it in pools for name, each in it.holders.items()}


def claimant(name, *requests, **devices):
    """A pod, and a claim of the same name."""
    return device_claim(name, *requests, **devices), pod(name, resourceClaims=claims(name))


def allocated(claim, node, *devices, users=()):
    """A device is a name, or a result's fields."""
    fields = [each if isinstance(each, dict) else {"device": each} for each in devices]
    results = [{"request": "gpu", "driver": DRIVER, "pool": node, **each} for each in fields]
    here = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]}
    status = {
        "allocation": {"devices": {"results": results}, "nodeSelector": here},
        "reservedFor": [{"resource": "pods", "name": each, "uid": each} for each in users],
    }
    return claim | {"metadata": claim["metadata"] | {"finalizers": [FINALIZER]}, "status": status}


def with_uid(manifest):
    """Its name as its UID."""
    return manifest | {"metadata": manifest["metadata"] | {"uid": manifest["metadata"]["name"]}}
