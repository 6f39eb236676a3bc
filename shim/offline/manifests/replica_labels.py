"""The labels that a controller gives to each of its pods alone, such as an index.

They make each replica unlike the others, to be planned and explained by itself. So they are added only if read.
"""

from collections.abc import Iterable, Mapping

import msgspec

from shim.model.cached import cached_property
from shim.offline.cluster_objects import Inventory
from shim.offline.manifests.controllers import TEMPLATE_PATHS
from shim.offline.manifests.workload import dig
from shim.offline.reading.shapes import Json

COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
POD_NAME, POD_INDEX = "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"


class _Rules(msgspec.Struct, rename="camel"):
    affinity: msgspec.Raw = msgspec.Raw()
    topology_spread_constraints: msgspec.Raw = msgspec.Raw()


class _Pod(msgspec.Struct):
    spec: _Rules = msgspec.field(default_factory=_Rules)


def first_indexes(manifest: Json) -> dict[str, int]:
    """The labels that count a built-in controller's pods, each with its value on the first."""
    if manifest["kind"] == "StatefulSet":
        return dict.fromkeys((POD_NAME, POD_INDEX), dig(manifest, "spec", "ordinals", "start") or 0)
    spec = dig(manifest, *TEMPLATE_PATHS[manifest["kind"]][:-1])
    return {COMPLETION_INDEX: 0} if spec.get("completionMode") == "Indexed" else {}


class ReplicaLabels:
    def __init__(self, manifests: Iterable[Json], inventory: Inventory) -> None:
        self._manifests, self._inventory = list(manifests), inventory
        self._is_read: dict[str, bool] = {}

    def of(self, indexes: Mapping[str, int], names: list[str]) -> list[dict[str, str]]:
        """For each of these pods. Empty if nothing reads any of them."""
        if not (read := {key: first for key, first in indexes.items() if self._reads(key)}):
            return []
        return [
            {key: name if key == POD_NAME else str(first + number) for key, first in read.items()}
            for number, name in enumerate(names)
        ]

    def _reads(self, key: str) -> bool:
        if key not in self._is_read:
            self._is_read[key] = key.rpartition("/")[2].encode() in self._rules  # JSON may escape the slash
        return self._is_read[key]

    @cached_property
    def _rules(self) -> bytes:
        """All of the manifests, and the rules by which the cluster's pods select others."""
        specs = (each.spec for each in self._inventory.views("Pod", _Pod))
        live = {bytes(rule) for spec in specs for rule in (spec.affinity, spec.topology_spread_constraints)}
        return b"".join((*map(msgspec.json.encode, self._manifests), *live))
