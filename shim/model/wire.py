"""What every API object has in common, as it comes off the wire. Fields that are not declared are skipped unread."""

from datetime import datetime

from msgspec import Struct


class Wire(Struct, rename="camel", omit_defaults=True, gc=False):
    """Lists and maps are declared optional throughout, because dumps and manifests spell an empty one `null`."""


class OwnerReference(Struct, rename="camel", frozen=True, gc=False):
    kind: str = ""
    name: str = ""
    uid: str = ""
    api_version: str = ""
    controller: bool | None = None


class Named(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""

    @property
    def key(self) -> str:
        """Of a namespaced object."""
        return f"{self.namespace or 'default'}/{self.name}"


class Metadata(Named):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    generation: int = 0
    deletion_timestamp: str | None = None


def seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment else 0.0
