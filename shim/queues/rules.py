"""Placement rules and access lists, as values. `placement.py` runs them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from shim.queues.go_syntax import Regex

RuleName = Literal["provided", "user", "fixed", "tag"]
ANYONE = "*"
NAMESPACE_TAG = "namespace"
PARENT_QUEUE_TAG = "namespace.parentqueue"

Identity = tuple[str, Sequence[str]]
"""A user and their groups."""


def is_provable(kind: str, name: str) -> bool:
    """Can a pod whose user is its service account be this user, or in this group?"""
    accounts = ("system:serviceaccount:",) if kind == "user" else ("system:serviceaccounts", "system:authenticated")
    return name == ANYONE or name.startswith(accounts)


def groups_of(user: str, groups: Sequence[str]) -> Sequence[str]:
    """A user without groups is in the group of their own name."""
    return groups or (user,)


@dataclass(frozen=True, slots=True)
class Acl:
    """Who may submit. The empty list admits nobody."""

    users: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    everyone: bool = False

    def admits(self, user: str, groups: Sequence[str]) -> bool:
        return self.everyone or user in self.users or not self.groups.isdisjoint(groups)

    def __or__(self, other: "Acl") -> "Acl":
        return Acl(self.users | other.users, self.groups | other.groups, self.everyone or other.everyone)


@dataclass(frozen=True, slots=True)
class Filter:
    """To whom a rule applies. A filter that lists nobody matches everybody."""

    deny: bool = False
    users: frozenset[str] | Regex | None = None
    groups: frozenset[str] | Regex | None = None

    def passes(self, user: str, groups: Sequence[str]) -> bool:
        if self.users is None and self.groups is None:
            return not self.deny
        return (_lists(self.users, user) or any(_lists(self.groups, group) for group in groups)) != self.deny


def _lists(names: frozenset[str] | Regex | None, name: str) -> bool:
    return names.matches(name) if isinstance(names, Regex) else name in (names or ())


@dataclass(frozen=True, slots=True)
class Rule:
    name: RuleName
    value: str = ""
    """Lower case: the queue of `fixed`, the tag of `tag`."""
    create: bool = False
    parent: "Rule | None" = None
    filter: Filter = Filter()

    def denials(self) -> Iterator[Filter]:
        """Its own `deny` filter and those of its parent rules."""
        yield from [self.filter] if self.filter.deny else ()
        yield from self.parent.denials() if self.parent else ()

    def __str__(self) -> str:
        return f"{self.name} {self.value}".strip()
