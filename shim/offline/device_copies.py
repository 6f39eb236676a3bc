"""For `--add-nodes`: a copy of a node gets its devices, and its DaemonSet pods get theirs."""

from shim.model.grouping import grouped
from shim.model.placement import NODE_NAME_FIELD
from shim.offline.cluster_objects import Inventory
from shim.offline.manifests.device_claims import DEVICE_CLAIM, owned_claim
from shim.offline.manifests.workload import dig
from shim.offline.reading.shapes import Json


class LocalDevices:
    """The slices that name one node. Those that select nodes by label reach its copies as they are."""

    def __init__(self, inventory: Inventory, node: str) -> None:
        self._inventory, self._pools = inventory, dict[tuple[str, str], list[Json]]()
        by_pool = grouped(((it["spec"]["driver"], _pool(it)["name"]), it) for it in inventory.objects("ResourceSlice"))
        for key, slices in by_pool.items():
            newest = max(_pool(each).get("generation", 0) for each in slices)
            current = [each for each in slices if _pool(each).get("generation", 0) == newest]
            if local := [each for each in current if each["spec"].get("nodeName") == node]:
                self._pools[key] = local
            for each in local:
                _pool(each)["resourceSliceCount"] = _pool(each).get("resourceSliceCount", 1) - len(current) + len(local)
                for device in each["spec"].get("devices", ()):
                    device.pop("taints", None)  # the health of one machine

    def copy_slices(self, node: str) -> None:
        for (_, pool), slices in self._pools.items():
            for each in slices:
                spec = each["spec"] | {"nodeName": node, "pool": _pool(each) | {"name": _pool_on(node, pool)}}
                self._inventory.add(each | {"metadata": {"name": f"{each['metadata']['name']}-{node}"}, "spec": spec})

    def copy_claims(self, copy: Json) -> None:
        """`copy` is of a pod on the node, and still names the original's claims."""
        metadata, node, statuses = copy["metadata"], copy["spec"]["nodeName"], []
        for entry in dig(copy, "status", "resourceClaimStatuses") or ():
            if old := self._inventory.get(DEVICE_CLAIM, entry.get("resourceClaimName", ""), metadata["namespace"]):
                claim = owned_claim(copy, entry["name"], old["spec"])
                results = [
                    each | {"pool": _pool_on(node, each["pool"])}
                    for each in dig(old, "status", "allocation", "devices", "results") or ()
                    if (each.get("driver"), each.get("pool")) in self._pools
                ]
                here = {"matchFields": [{"key": NODE_NAME_FIELD, "operator": "In", "values": [node]}]}
                claim["status"] = {
                    "allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [here]}},
                    "reservedFor": [{"resource": "pods", "name": metadata["name"], "uid": metadata["uid"]}],
                }
                self._inventory.add(claim)
                statuses.append(entry | {"resourceClaimName": claim["metadata"]["name"]})
        if statuses:
            copy["status"] = copy["status"] | {"resourceClaimStatuses": statuses}


def _pool(body: Json) -> Json:
    pool: Json = body["spec"]["pool"]
    return pool


def _pool_on(node: str, original: str) -> str:
    return f"{node}/{original}"
