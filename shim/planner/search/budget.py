"""How long a search may run, and how much of the planner one namespace's searches may take.

The planner reads no clock, so both are in steps. A step tries one member on a node, or counts the room for one shape.
"""

import threading

STEPS = 10_000
STEPS_A_TURN = 400
"""Other pods are planned between two turns."""
STEPS_A_SECOND = 200
"""What a namespace earns, up to STEPS. It is a few hundredths of what the planner can do."""


class GaveUpError(Exception):
    """It is not known whether the gang fits."""

    def __init__(self, why: str, retry_at: float | None = None) -> None:
        super().__init__(f"the search for a placement gave up, since {why}; the gang may yet fit")
        self.retry_at = retry_at
        """When a longer search is allowed, if this one was cut short."""


class Budget:
    def __init__(self, owed: int = 0, whole_at: float | None = None) -> None:
        self.spent, self._steps, self._whole_at = 0, max(STEPS - owed, 0), whole_at

    def spend(self, steps: int) -> None:
        if self.spent + steps <= self._steps:
            self.spent += steps
        elif self._whole_at is None:
            raise GaveUpError(f"it reached its limit of {STEPS:,} steps")
        else:
            raise GaveUpError("its namespace has used its share of searching for now", self._whole_at)


class SearchAllowance:
    """A long turn shares it with the others."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._whole_at: dict[str, float] = {}
        """For each namespace that has searched lately, when it has earned the steps back."""

    def budget(self, namespace: str, now: float) -> Budget:
        with self._lock:
            self._whole_at = {name: at for name, at in self._whole_at.items() if at > now}
        owed = round((self._whole_at.get(namespace, now) - now) * STEPS_A_SECOND)
        return Budget(owed, now + STEPS / STEPS_A_SECOND if owed else None)

    def charge(self, namespace: str, now: float, steps: int) -> None:
        with self._lock:
            self._whole_at[namespace] = max(self._whole_at.get(namespace, now), now) + steps / STEPS_A_SECOND
