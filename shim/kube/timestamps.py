"""Times in the two forms that the API server accepts."""

from datetime import UTC, datetime


def micro_time(seconds: float) -> str:
    """For Leases and events, which need exactly six fractional digits; `isoformat` drops them when they are zero."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
