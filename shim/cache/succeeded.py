"""Gang members that have succeeded. They take no room, so only their number is kept, and not the pods."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from immutables import Map
from msgspec import Struct

from shim.cache.copy_on_write import stored
from shim.cache.pod_info import GangKey


class Part(NamedTuple):
    """Members that count alike."""

    gang: GangKey
    run: str
    """Tells one job from the next, where both use the same gang."""
    role: str


class _Tally(NamedTuple):
    pods: int
    last_bound: float


class Succeeded(Struct, frozen=True):
    by_uid: Map[str, Part] = Map()
    by_gang: Map[GangKey, Map[Part, _Tally]] = Map()

    def with_pod(self, uid: str, part: Part, bound: float) -> "Succeeded":
        if uid in self.by_uid:
            return self
        parts = self.by_gang.get(part.gang, Map())
        pods, last_bound = parts.get(part, (0, 0.0))
        parts = parts.set(part, _Tally(pods + 1, max(last_bound, bound)))
        return Succeeded(self.by_uid.set(uid, part), self.by_gang.set(part.gang, parts))

    def without(self, uid: str) -> "Succeeded":
        if (part := self.by_uid.get(uid)) is None:
            return self
        pods, last_bound = self.by_gang[part.gang][part]
        parts = stored(self.by_gang[part.gang], part, _Tally(pods - 1, last_bound) if pods > 1 else None)
        return Succeeded(self.by_uid.delete(uid), stored(self.by_gang, part.gang, parts or None))

    def by_role(self, gang: GangKey, runs: Collection[str], since: float) -> Counter[str]:
        """Those of these runs, and of any other that had a member bound after that time."""
        counts = Counter[str]()
        for part, tally in self.by_gang.get(gang, Map()).items():
            if part.run in runs or tally.last_bound >= since:
                counts[part.role] += tally.pods
        return counts
