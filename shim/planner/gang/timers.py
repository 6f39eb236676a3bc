"""What the planner remembers of a gang between two steps."""

from msgspec import Struct

from shim.planner.gang.allowance import Grant


class GangState(Struct):
    """What the pods do not show. Losing it in a restart only restarts the timers."""

    first_seen: float
    size: int = 0
    grew: float = 0.0
    """When it last gained a pending member."""
    asked: float | None = None
    """When placeholders were last asked for."""
    grant: Grant = Grant()
    timer: float | None = None
    """When the timeout began to run."""
    resumed: float | None = 0.0
    """When it last ceased to have a suspended member, which restarts the timeout. None while it has one."""
    was_whole: bool = False
    """Known, or taken to be so because none of its members was waiting."""
    may_have_given_up: bool = False
    """It is Soft, has members placed, and has not been seen at its minimum."""
    reached_minimum: bool = False
    granted: int | None = None
    """The minimum that it started with or has reached since. Only up to that do its members go before all others."""
    gave_up: frozenset[str] = frozenset()
    """Its members at a Soft timeout."""
    replacements: set[str] = set()
    """Members that have replaced a placeholder, and are not bound yet."""
    lost: int = 0
    """How many members have failed, and are not replaced yet."""
    degraded_since: float | None = None
    followers_due: float = 0.0
    """Until then it is still starting, and so not degraded."""
    warned_degraded: bool = False
    warned_late: bool = False

    @property
    def may_evict(self) -> bool:
        """A part of a gang is not worth an eviction."""
        return not (self.gave_up or self.may_have_given_up)

    def start_timer(self, now: float) -> None:
        if self.timer is None:
            self.timer = now

    def settled_at(self, pending: int, now: float, seconds: float) -> float:
        """When its controller can be taken to have created all the members that it will for now."""
        if pending > self.size:
            self.size, self.grew = pending, now
        return self.grew + seconds
