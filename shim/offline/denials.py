"""Why a pod would not run, where that is known before any scheduler sees it, or cannot be known at all."""

from typing import NamedTuple

REFUSED = "Refused"
EVICTION_REFUSED = "EvictionRefused"
LOST = "Lost"
ROLLOUT_STALLED = "RolloutStalled"
UNCERTAIN = "Uncertain"


class Denial(NamedTuple):
    reason: str
    message: str
