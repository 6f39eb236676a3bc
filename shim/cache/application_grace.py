"""The places under a `maxapplications` that applications keep for a while after their last pod has ended."""

from immutables import Map
from msgspec import Struct

from shim.queues.tree import Limit

_Account = tuple[str, str]


class _Kept(Struct, frozen=True):
    accounts: tuple[_Account, ...]
    seconds: float
    until: float = 0.0
    """0 until the time is next told, because an event has none."""


class Grace(Struct, frozen=True):
    by_app: Map[str, _Kept] = Map()
    by_account: Map[_Account, frozenset[str]] = Map()

    @property
    def next_time(self) -> float | None:
        return min((each.until for each in self.by_app.values()), default=None)

    def keepers(self, limit: Limit) -> frozenset[str]:
        return self.by_account.get((limit.account, limit.queue), frozenset())

    def begun(self, app: str, limits: tuple[Limit, ...], seconds: float) -> "Grace":
        accounts = tuple((limit.account, limit.queue) for limit in limits if limit.max_applications)
        if not accounts:
            return self
        joined = {account: self.by_account.get(account, frozenset()) | {app} for account in accounts}
        return Grace(self.by_app.set(app, _Kept(accounts, seconds)), self.by_account.update(joined))

    def at(self, now: float) -> "Grace":
        by_app, by_account = {}, dict[_Account, set[str]]()
        for app, kept in self.by_app.items():
            if (until := kept.until or now + kept.seconds) > now:
                by_app[app] = _Kept(kept.accounts, kept.seconds, until)
                for account in kept.accounts:
                    by_account.setdefault(account, set()).add(app)
        return Grace(Map(by_app), Map({account: frozenset(apps) for account, apps in by_account.items()}))
