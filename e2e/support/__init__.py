"""What the tests against a real API server share."""

from e2e.support.checks import condition, events, misallocated, overcommitted, scheduled_condition, why_waiting
from e2e.support.waiting import wait_for

__all__ = ["condition", "events", "misallocated", "overcommitted", "scheduled_condition", "wait_for", "why_waiting"]
