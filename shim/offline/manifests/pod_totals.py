"""Questions about plain JSON that the model already answers: what a pod adds up to, and what a selector selects."""

import msgspec

from shim.model.pod import decode_pod
from shim.model.selectors import Selector, WireSelector, read_selector
from shim.offline.manifests.workload import dig
from shim.offline.reading.shapes import Json


def container_totals(spec: Json, side: str) -> dict[str, int]:
    """The containers' `requests` or `limits`, added up by the rules for sidecars and init containers."""
    return _requests(_as_requests(spec, side))


def pod_totals(spec: Json, side: str) -> dict[str, int]:
    """With pod-level resources and overhead. Overhead adds only to a limit that is set."""
    own = _as_requests(spec, side) | {"resources": {"requests": dig(spec, "resources", side) or {}}}
    overhead = spec.get("overhead", {})
    if overhead and side == "limits":
        limited = _requests(own)
        overhead = {resource: quantity for resource, quantity in overhead.items() if resource in limited}
    return _requests(own | {"overhead": overhead})


def _as_requests(spec: Json, side: str) -> Json:
    return {
        group: [
            {**container, "resources": {"requests": dig(container, "resources", side) or {}}}
            for container in spec.get(group, ())
        ]
        for group in ("initContainers", "containers")
    }


def _requests(spec: Json) -> dict[str, int]:
    return dict(decode_pod(msgspec.json.encode({"metadata": {"name": "total"}, "spec": spec})).signature.requests)


def selector_of(selector: Json | None) -> Selector:
    return read_selector(None if selector is None else msgspec.convert(selector, WireSelector))
