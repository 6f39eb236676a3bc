"""What the tests against a real API server share."""

from e2e.support.checks import overcommitted, scheduled_condition
from e2e.support.waiting import wait_for

__all__ = ["overcommitted", "scheduled_condition", "wait_for"]
