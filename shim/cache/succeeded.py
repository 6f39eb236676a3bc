"""Gang members that have succeeded. They take no room, so only their number is kept, and not the pods.

Those that are deleted, as when their node is removed, go on counting for as long as their gang has any pod.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from immutables import Map
from msgspec import Struct

from shim.cache.copy_on_write import stored
from shim.cache.pod_info import GangKey

_MOST_PARTS = 256
"""Beyond that, a gang that outlives many jobs forgets their deleted pods at once."""


class Part(NamedTuple):
    """Members that count alike."""

    gang: GangKey
    run: str
    """Tells one job from the next, where both use the same gang."""
    role: str


class _Tally(NamedTuple):
    pods: int = 0
    existing: int = 0
    last_bound: float = 0.0


class Succeeded(Struct, frozen=True):
    by_uid: Map[str, Part] = Map()
    by_gang: Map[GangKey, Map[Part, _Tally]] = Map()

    def with_pod(self, uid: str, part: Part, bound: float) -> "Succeeded":
        if uid in self.by_uid:
            return self
        parts = self.by_gang.get(part.gang, Map())
        pods, existing, last_bound = parts.get(part, _Tally())
        parts = parts.set(part, _Tally(pods + 1, existing + 1, max(last_bound, bound)))
        return Succeeded(self.by_uid.set(uid, part), self.by_gang.set(part.gang, parts))

    def without_pod(self, uid: str) -> "Succeeded":
        part = self.by_uid[uid]
        parts = self.by_gang[part.gang]
        tally = parts[part]._replace(existing=parts[part].existing - 1)
        parts = stored(parts, part, tally if tally.existing or len(parts) <= _MOST_PARTS else None)
        return Succeeded(self.by_uid.delete(uid), self.by_gang.set(part.gang, parts))

    def without_gang(self, gang: GangKey) -> "Succeeded":
        """It has no members. It is forgotten unless one of its succeeded pods still exists."""
        if gang not in self.by_gang or any(tally.existing for tally in self.by_gang[gang].values()):
            return self
        return Succeeded(self.by_uid, self.by_gang.delete(gang))

    def by_role(self, gang: GangKey, runs: Collection[str], since: float) -> Counter[str]:
        """Those of these runs, and of any other that had a member bound after that time."""
        counts = Counter[str]()
        for part, tally in self.by_gang.get(gang, Map()).items():
            if part.run in runs or tally.last_bound >= since:
                counts[part.role] += tally.pods
        return counts
