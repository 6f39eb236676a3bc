"""The new claims that a ResourceQuota would refuse, and the pods that need them."""

from collections import Counter

from shim.model.quantity import nanos
from shim.model.text import printable
from shim.offline.inventory import Inventory
from shim.offline.manifests.claims import CLAIM, class_of
from shim.offline.manifests.workload import Workload, dig, planned_uid, title
from shim.offline.reading.shapes import Json


def check_storage(workloads: list[Workload], quotas: list[Json], inventory: Inventory) -> None:
    """For the workloads and quotas of one namespace."""
    used, refusals = Counter[str](), {}
    for claim in sorted(inventory.objects(CLAIM, workloads[0].namespace), key=_is_new):
        cost = _cost(claim)
        exceeded = [
            f"exceeded quota: {title(quota)}: {title(claim)} would take {key} above {most}"
            for quota in (quotas if _is_new(claim) else ())
            for key, most in (dig(quota, "spec", "hard") or {}).items()
            if key in cost and used[key] + cost[key] > nanos(most)
        ]
        if exceeded:
            refusals[claim["metadata"]["name"]] = printable(exceeded[0])
        else:
            used.update(cost)
    for workload in workloads:
        for volume in workload.template["spec"].get("volumes", ()):
            own = f"{workload.names[0]}-{volume['name']}" if "ephemeral" in volume else None
            workload.refusal = workload.refusal or refusals.get(
                own or dig(volume, "persistentVolumeClaim", "claimName"), ""
            )


def _is_new(claim: Json) -> bool:
    return bool(claim["metadata"].get("uid") == planned_uid(claim))


def _cost(claim: Json) -> dict[str, int]:
    size = nanos(dig(claim, "spec", "resources", "requests", "storage") or 0)
    cost = {"requests.storage": size, "persistentvolumeclaims": nanos(1)}
    by_class = {f"{class_of(claim)}.storageclass.storage.k8s.io/{key}": each for key, each in cost.items()}
    return cost | by_class | {"count/persistentvolumeclaims": nanos(1)}
