"""What queues and users have held over time. It is the one part of the state that does not derive from the pods."""

from collections import Counter
from collections.abc import Mapping
from heapq import nlargest

from immutables import Map
from msgspec import Struct
from msgspec.structs import replace

from shim.model.quantity import CLASS_RESOURCE, is_extended

Owner = tuple[str, str]
"""A queue's path, and one of a leaf's users or `WHOLE_QUEUE`."""
WHOLE_QUEUE = ""

MOST_ACCOUNTS = 5000


class Account(Struct, frozen=True, gc=False):
    at: float = 0.0
    halflife: float = 0.0
    average: Mapping[str, float] = {}
    """Of what was held up to `at`, each moment weighed by its age. Empty without a half-life."""
    hours: Mapping[str, float] = {}
    """Device-hours. They never decay."""

    def average_at(self, now: float) -> dict[str, float]:
        """If nothing has been held since."""
        left = 0.5 ** (max(now - self.at, 0) / self.halflife) if self.halflife else 0.0
        return {resource: size * left for resource, size in self.average.items()}

    def charged(self, held: Mapping[str, int], since: float, now: float, halflife: float) -> "Account":
        average, hours = self.average_at(now) if halflife else {}, dict(self.hours)
        for resource, size in held.items():
            if halflife:
                average[resource] = average.get(resource, 0) + size * (1 - 0.5 ** ((now - since) / halflife))
            if "@" not in resource and (is_extended(resource) or resource.startswith(CLASS_RESOURCE)):
                hours[resource] = hours.get(resource, 0) + size * (now - since) / 3600
        return Account(now, halflife, average, hours)


class UsageHistory(Struct, frozen=True):
    accounts: Map[Owner, Account] = Map()
    at: float = 0.0
    """Until when usage has been charged. 0 before the time is first told."""
    capacity: Mapping[str, float] = {}
    """The cluster's at that time."""
    uniform_parents: frozenset[str] = frozenset()
    """The queues all of whose children had a half-life then."""

    def average(self, owner: Owner) -> dict[str, float]:
        return account.average_at(self.at) if (account := self.accounts.get(owner)) else {}

    def hours(self) -> list[tuple[str, str, str, float]]:
        """The queue, the user, the device and its hours, in that order."""
        return sorted((*owner, *each) for owner, account in self.accounts.items() for each in account.hours.items())

    def trimmed(self, most: int) -> "UsageHistory":
        """Any tenant can make up users, so queues are kept first, and then each leaf's heaviest users in turn."""
        if len(self.accounts) <= most:
            return self
        places, keys = Counter[str](), dict[Owner, int]()
        for owner in sorted(self.accounts, key=self._weight, reverse=True):
            places[owner[0]] += owner[1] != WHOLE_QUEUE
            keys[owner] = -places[owner[0]] if owner[1] else 0
        kept = nlargest(most, keys, key=keys.__getitem__)
        return replace(self, accounts=Map({owner: self.accounts[owner] for owner in kept}))

    def _weight(self, owner: Owner) -> tuple[float, float, Owner]:
        shares = (size / (self.capacity.get(resource) or 1) for resource, size in self.average(owner).items())
        return max(shares, default=0.0), sum(self.accounts[owner].hours.values()), owner
