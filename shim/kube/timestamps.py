"""Times in the two forms that the API server accepts."""

from datetime import UTC, datetime


def micro_time(seconds: float) -> str:
    """For Leases and events, which need exactly six fractional digits, even zeros."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
