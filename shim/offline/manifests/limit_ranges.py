"""LimitRanges: the requests and limits that they fill in, and the pods that they refuse."""

from collections.abc import Iterator

from shim.model.quantity import amount, spell
from shim.offline.manifests.pod_totals import pod_totals
from shim.offline.manifests.workload import containers_of, dig, title
from shim.offline.reading.shapes import Json


def fill_in(spec: Json, limit_range: Json) -> None:
    limits: Json = {}
    requests: Json = {}
    for item in _items(limit_range, "Container"):
        # The server completes the LimitRange itself in this way, which one from a manifest has not had yet.
        default = item.get("max", {}) | item.get("default", {})
        limits |= default
        requests |= item.get("min", {}) | default | item.get("defaultRequest", {})
    for container in containers_of(spec):
        resources = container.setdefault("resources", {})
        for side, defaults in (("limits", limits), ("requests", requests)):
            if defaults:
                resources[side] = defaults | resources.get(side, {})


def breaches(spec: Json, limit_range: Json) -> Iterator[str]:
    for item in _items(limit_range, "Container"):
        for container in containers_of(spec):
            requests, limits = (_amounts(dig(container, "resources", side)) for side in ("requests", "limits"))
            for bound in _broken_bounds(item, requests, limits):
                yield f"{title(limit_range)} demands {bound} per container"
    for item in _items(limit_range, "Pod"):
        for bound in _broken_bounds(item, pod_totals(spec, "requests"), pod_totals(spec, "limits")):
            yield f"{title(limit_range)} demands {bound} per pod"


def _items(limit_range: Json, scope: str) -> list[Json]:
    return [item for item in dig(limit_range, "spec", "limits") or () if item.get("type") == scope]


def _amounts(resources: Json | None) -> dict[str, int]:
    return {resource: amount(resource, quantity) for resource, quantity in (resources or {}).items()}


def _broken_bounds(item: Json, requests: dict[str, int], limits: dict[str, int]) -> Iterator[str]:
    for resource, least in _amounts(item.get("min")).items():
        if requests.get(resource, 0) < least:
            yield f"a {resource} request of at least {spell(resource, least)}"
    for resource, most in _amounts(item.get("max")).items():
        if resource not in limits or limits[resource] > most:
            yield f"a {resource} limit of at most {spell(resource, most)}"
    for resource, ratio in item.get("maxLimitRequestRatio", {}).items():
        request, limit = requests.get(resource), limits.get(resource)
        if not request or not limit or limit * 1000 > request * amount("cpu", ratio):
            yield f"a {resource} limit of at most {ratio} times the request"
