"""Manifests for Dynamic Resource Allocation."""

from typing import Any

from shim.sandbox.objects import Object, manifest

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
_TYPES = {bool: "bool", int: "int", str: "string"}


def selectors(*expressions: str) -> list[Object]:
    return [{"cel": {"expression": text}} for text in expressions]


def device_class(name: str = "gpu", driver: str = DRIVER, **spec: Any) -> Object:
    return manifest(API, "DeviceClass", name, spec={"selectors": selectors(f'device.driver == "{driver}"'), **spec})


def device(name: str, attributes: Object | None = None, **fields: Any) -> Object:
    """An attribute is a plain value, or a typed one as the API spells it."""
    typed = {key: it if isinstance(it, dict) else {_TYPES[type(it)]: it} for key, it in (attributes or {}).items()}
    return {"name": name, "attributes": typed, **fields}


def device_slice(node: str, devices: int | list[Object], driver: str = DRIVER, **spec: Any) -> Object:
    """The one slice of a node's pool."""
    listed = [device(f"gpu-{i}") for i in range(devices)] if isinstance(devices, int) else devices
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": listed} | spec
    return manifest(API, "ResourceSlice", f"{node}.{driver}", spec=spec)


def request(name: str = "gpu", of: str = "gpu", where: str = "", **fields: Any) -> Object:
    return {"name": name, "exactly": {"deviceClassName": of, "selectors": selectors(*[where] * bool(where)), **fields}}


def device_claim(name: str, *requests: Object, namespace: str = "default", **devices: Any) -> Object:
    spec = {"devices": {"requests": list(requests) or [request()], **devices}}
    return manifest(API, "ResourceClaim", name, namespace=namespace, spec=spec)


def claim_template(name: str, *requests: Object, namespace: str = "default", **devices: Any) -> Object:
    spec = {"spec": device_claim(name, *requests, **devices)["spec"]}
    return manifest(API, "ResourceClaimTemplate", name, namespace=namespace, spec=spec)


def claims(*names: str, templates: bool = False) -> list[Object]:
    """For a pod's `resourceClaims`."""
    field = "resourceClaimTemplateName" if templates else "resourceClaimName"
    return [{"name": f"c{number}", field: name} for number, name in enumerate(names)]
