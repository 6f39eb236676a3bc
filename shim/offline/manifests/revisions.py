"""Whether a manifest changes the template of a live Deployment, and so starts a rolling update."""

from typing import Any

from shim.model.quantity import nanos
from shim.offline.manifests.workload import dig
from shim.offline.reading.shapes import Json

_SERVER_DEFAULTS: dict[str, tuple[object, ...]] = {
    "apiVersion": ("v1",),
    "defaultMode": (0o644,),
    "divisor": ("0",),
    "dnsPolicy": ("ClusterFirst",),
    "failureThreshold": (3,),
    "imagePullPolicy": ("Always", "IfNotPresent"),
    "path": ("/",),
    "periodSeconds": (10,),
    "protocol": ("TCP",),
    "restartPolicy": ("Always",),
    "schedulerName": ("default-scheduler",),
    "scheme": ("HTTP",),
    "successThreshold": (1,),
    "terminationGracePeriodSeconds": (30,),
    "terminationMessagePath": ("/dev/termination-log",),
    "terminationMessagePolicy": ("File",),
    "timeoutSeconds": (1,),
    "volumeMode": ("Filesystem",),
}
_WRITTEN_BY_OTHERS = ("serviceAccount", "kubectl.kubernetes.io/restartedAt", "yunikorn.apache.org/user.info")


def changes_template(manifest: Json, live: Json | None) -> bool:
    """Where the live template is not at hand, or not whole as in a dump, it counts as changed."""
    return live is None or not _same(dig(manifest, "spec", "template"), dig(live, "spec", "template"), "")


def _same(new: Any, old: Any, key: str) -> bool:
    if new is None and (not old or key in _WRITTEN_BY_OTHERS or old in _SERVER_DEFAULTS.get(key, ())):
        return True
    if isinstance(old, dict) and isinstance(new := new or {}, dict):
        if key in ("requests", "limits"):
            return _amounts(new) == _amounts(old)
        return all(_same(new.get(name), old.get(name), name) for name in new.keys() | old.keys())
    if isinstance(old, list) and isinstance(new, list):
        return len(new) == len(old) and all(_same(one, other, key) for one, other in zip(new, old, strict=True))
    return bool(new == old) or not (new or old)


def _amounts(resources: Json) -> dict[str, int]:
    return {name: nanos(quantity) for name, quantity in resources.items()}
