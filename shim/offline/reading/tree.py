"""Where the errors and warnings about a file go, and how they quote it."""

from collections.abc import Callable
from dataclasses import dataclass

from shim.model.errors import UserError
from shim.model.text import printable

_EXCERPT = 60


def excerpt(text: object) -> str:
    """A user's text, fit for a one-line message."""
    whole = str(text)
    return printable(whole if len(whole) <= _EXCERPT else whole[:_EXCERPT] + "...")


@dataclass(frozen=True)
class Source:
    """A file being read, and where its warnings go."""

    name: str
    report: Callable[[str], None]
    config_maps: tuple[str, ...] = ()
    """The ConfigMaps that are read. Any other is passed over unchecked."""

    def error(self, line: int, cause: str) -> UserError:
        return UserError(f"{self.name}:{line}: {cause}")

    def warn(self, line: int, cause: str) -> None:
        self.report(f"{self.name}:{line}: {cause}")
