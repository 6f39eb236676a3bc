"""Finds which version of a kind the API server serves."""

import msgspec

from shim.kube.client import Client
from shim.kube.errors import ApiError
from shim.model.resources import Resource
from shim.model.wire import Named


class _GroupVersion(msgspec.Struct):
    resources: list[Named]


async def discover(client: Client, resource: Resource) -> Resource:
    """The resource at the first of its versions that is served. If none is, it is unchanged, and a list gives 404."""
    for candidate in resource.at_each_version() if resource.other_versions else ():
        try:
            body = await client.request("GET", candidate.root)
        except ApiError as error:
            if error.status != 404:
                raise
        else:
            if any(each.name == resource.plural for each in msgspec.json.decode(body, type=_GroupVersion).resources):
                return candidate
    return resource
