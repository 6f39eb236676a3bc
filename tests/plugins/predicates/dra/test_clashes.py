"""Before the Binding: who yields a device that two claims name."""

import pytest

from shim.framework.writes import PreBindError
from shim.plugins.predicates.dra.claims import EXTENDED_RESOURCE_CLAIM
from shim.plugins.predicates.dra.pre_bind import ClaimBinding
from shim.sandbox.devices import device_claim
from tests.plugins.predicates.dra.cluster import allocated
from tests.plugins.predicates.dra.test_ledger import one_gpu, user


def joining(first):
    """The pod b is to share a claim with the pod a, and another scheduler has given its device away too."""
    ours, theirs = (allocated(device_claim(name), "n1", "gpu-0", users=pod) for name, pod in ("ca", "dx"))
    cluster = one_gpu(ours, theirs, first, user("b", "c"))
    cluster.assume("b")
    return ClaimBinding(cluster.entry("b")).awaited(cluster.state)


def test_a_pod_yields_though_its_claim_is_reserved_for_another_that_is_not_bound():
    with pytest.raises(PreBindError, match="was allocated to another claim"):
        joining(user("a", "c"))


def test_a_pod_joins_a_claim_that_is_in_use_whatever_came_later():
    assert joining(user("a", "c", nodeName="n1")) == 'resourceclaim "c" to show its allocation'


def test_a_tenant_cannot_pass_its_own_claim_off_as_one_for_extended_resources():
    forged, owner = device_claim("c"), {"kind": "Pod", "name": "a", "uid": "a", "controller": True}
    forged["metadata"] |= {"annotations": {EXTENDED_RESOURCE_CLAIM: "true"}, "ownerReferences": [owner]}
    assert "is marked as made for extended resources" in one_gpu(forged, user("a", "c")).explain("a").message
