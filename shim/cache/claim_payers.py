"""Which of the pods that share a claim is charged for it."""

from collections.abc import Iterable, Iterator

from immutables import Map
from msgspec import Struct
from msgspec.structs import replace

from shim.cache.copy_on_write import stored
from shim.cache.pod_info import BOUND, HELD, ClaimCharge, PodInfo


class SharedClaim(Struct, frozen=True, gc=False):
    payer: PodInfo
    users: Map[str, PodInfo]
    """By UID, those that are charged to a node, and so could pay."""


class ClaimPayers(Struct, frozen=True, gc=False):
    claims: Map[str, SharedClaim] = Map()

    def owed_by(self, entry: PodInfo) -> tuple[ClaimCharge, ...]:
        """Those of its claims that no other pod pays for."""
        uid, known = entry.pod.uid, self.claims.get
        return tuple([each for each in entry.claims if not (it := known(each.key)) or it.payer.pod.uid == uid])

    def once_each(self, entries: Iterable[PodInfo]) -> Iterator[PodInfo]:
        """The pods, each with only the claims that it would add to those before it."""
        seen = set[str]()
        for entry in entries:
            yield replace(entry, claims=tuple([each for each in self.owed_by(entry) if each.key not in seen]))
            seen.update(each.key for each in entry.claims)

    def after(self, old: PodInfo | None, new: PodInfo | None) -> tuple["ClaimPayers", list[PodInfo]]:
        """With a pod's change. Also the other pods that now start or cease to pay."""
        claims, payers, uids = self.claims, dict[str, PodInfo](), {each.pod.uid for each in (old, new) if each}
        kept = _keys(new)
        for key in _keys(old) | kept:
            before = claims.get(key)
            users = stored(before.users if before else Map(), min(uids), new if key in kept else None)
            after = SharedClaim(min(users.values(), key=_paying_order), users) if users else None
            claims = stored(claims, key, after)
            if before and after and before.payer.pod.uid != after.payer.pod.uid:
                payers |= {each.payer.pod.uid: each.payer for each in (before, after)}
        return ClaimPayers(claims), [entry for uid, entry in payers.items() if uid not in uids]


def _keys(entry: PodInfo | None) -> set[str]:
    return {each.key for each in entry.claims} if entry and entry.node and not entry.overdue else set()


def _paying_order(entry: PodInfo) -> tuple[bool, bool, bool, float, float, str]:
    """The first to be bound of those that stay, so that the charge counts as departing only if all of them are."""
    pod = entry.pod
    return entry.departing, entry.status in HELD, entry.status is not BOUND, pod.scheduled, pod.created, pod.key
