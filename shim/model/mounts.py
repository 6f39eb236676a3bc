"""The volumes of a pod that decide where it can run."""

from typing import Any

from msgspec import Struct

from shim.model.wire import Wire


class WireVolume(Wire):
    name: str = ""
    persistent_volume_claim: dict[str, Any] | None = None
    ephemeral: dict[str, Any] | None = None

    def matters(self) -> bool:
        """Most volumes (tokens, ConfigMaps, scratch space) do not, and their random names would defeat the memo."""
        return self.persistent_volume_claim is not None or self.ephemeral is not None


class Mounts(Struct, frozen=True, cache_hash=True, gc=False):
    claims: tuple[str, ...] = ()
    ephemeral: tuple[str, ...] = ()
    """Names of volumes. Each stands for a claim that is named after the pod."""


def read_mounts(volumes: list[WireVolume] | None) -> Mounts | None:
    if not volumes:
        return None
    return Mounts(
        tuple(each.persistent_volume_claim.get("claimName", "") for each in volumes if each.persistent_volume_claim),
        tuple(each.name for each in volumes if each.ephemeral is not None),
    )
