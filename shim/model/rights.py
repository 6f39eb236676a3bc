"""What an account may do on the API server, in RBAC's terms."""

from typing import NamedTuple

from shim.model.resources import Resource


class Right(NamedTuple):
    verb: str
    resource: Resource
    """Its `namespace` is empty for the whole cluster."""
    subresource: str = ""
    name: str = ""
    """Empty for any object."""

    def __str__(self) -> str:
        resource = self.resource
        kind = f"{resource.plural}.{resource.group}".removesuffix(".") + f"/{self.subresource}".removesuffix("/")
        return " ".join(filter(None, (self.verb, kind, self.name, resource.namespace and f"in {resource.namespace}")))


def rights_to(verbs: str, resource: Resource, subresource: str = "", name: str = "") -> list[Right]:
    return [Right(verb, resource, subresource, name) for verb in verbs.split()]
