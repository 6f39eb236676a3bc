"""What a check says."""

from enum import StrEnum

from msgspec import Struct


class Status(StrEnum):
    """The gravest comes first."""

    FAILED = "failed"
    UNCHECKED = "unchecked"
    WARNING = "warning"
    OK = "ok"


class Finding(Struct, frozen=True, rename="camel"):
    status: Status
    summary: str
    advice: str = ""
    details: tuple[str, ...] = ()
    check: str = ""
    scheduler_name: str | None = None
    """The first name of the installation that it is about; None if it is about the cluster."""


class UncheckedError(Exception):
    """A check cannot see what it needs."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause)
        self.finding = Finding(Status.UNCHECKED, cause, advice)


def gravest(findings: list[Finding]) -> Status:
    return min((each.status for each in findings), key=list(Status).index)
