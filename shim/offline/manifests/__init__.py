"""What `kubectl apply` would lead to: the pods that controllers would create, as the API server would store them."""

from shim.offline.manifests.apply import apply_manifests
from shim.offline.manifests.workload import Workload

__all__ = ["Workload", "apply_manifests"]
