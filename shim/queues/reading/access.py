"""Users and groups in the file: their legal names, access lists and the filters of rules."""

import re

from shim.queues import go_syntax
from shim.queues.go_syntax import Regex
from shim.queues.reading.document import Place
from shim.queues.reading.findings import Findings, quoted
from shim.queues.reading.schema import FilterSpec
from shim.queues.rules import ANYONE, Acl, Filter

LEGAL_NAME = {
    "user": re.compile(r"[_a-zA-Z][a-zA-Z0-9:#/_.@-]*[$]?"),
    "group": re.compile(r"[_a-zA-Z][a-zA-Z0-9:_.-]*"),
}
# YuniKorn drops other names from an ACL, among them every service account.
_KNOWN_IN_ACL = {
    "user": re.compile(r"[_a-zA-Z][a-zA-Z0-9_.@-]*[$]?"),
    "group": re.compile(r"[_a-zA-Z][a-zA-Z0-9_-]*"),
}
_PLAIN_NAME = re.compile(r"[\w:#/.@-]+")
_REGEX_SIGN = re.compile(r"[\^$*+?()\[{}|]")


def read_acl(text: str, at: Place, findings: Findings) -> Acl:
    if len(text.split()) > 2 or text.count(" ") > 1:
        findings.fault(at, f"{at[-1]} {quoted(text)} has more than one blank; write 'user1,user2 group1,group2'")
        return Acl()
    users, _, groups = text.partition(" ")
    if ANYONE in (text.strip(), users, groups):
        return Acl(everyone=True)
    if users.endswith(",") and groups:
        findings.slip(at, f"after the blank come groups, so {quoted(groups)} is no user; remove the blank or the comma")
        groups = ""
    return Acl(_acl_names("user", users, at, findings), _acl_names("group", groups, at, findings))


def _acl_names(kind: str, text: str, at: Place, findings: Findings) -> frozenset[str]:
    names = set()
    for name in filter(None, text.split(",")):
        if not LEGAL_NAME[kind].fullmatch(name):
            fix = "write '*' alone to admit everyone" if name == ANYONE else "remove it"
            findings.slip(at, f"{quoted(name)} is not a {kind} name; {fix}")
            continue
        if not _KNOWN_IN_ACL[kind].fullmatch(name):
            findings.warn(at, f"{kind} {quoted(name)} is admitted here, though YuniKorn ignores such a name in an ACL")
        names.add(name)
    return frozenset(names)


def read_filter(spec: FilterSpec, at: Place, findings: Findings) -> Filter:
    if spec.type.lower() not in ("", "allow", "deny"):
        findings.fault((*at, "type"), f"filter type {quoted(spec.type)} is neither allow nor deny")
    deny = spec.type.lower() == "deny"
    users = _filter_names("user", spec.users, deny, (*at, "users"), findings)
    groups = _filter_names("group", spec.groups, deny, (*at, "groups"), findings)
    return Filter(deny, users, groups)


def _filter_names(
    kind: str, entries: list[str], deny: bool, at: Place, findings: Findings
) -> frozenset[str] | Regex | None:
    if not entries:
        return None
    if len(entries) == 1 and _REGEX_SIGN.search(entries[0]):
        try:
            return findings.regexes.regex(entries[0])
        except ValueError as error:
            findings.fault((*at, 0), f"filter {kind} {quoted(entries[0])} is {error}")
            return None
    odd = {index: name for index, name in enumerate(entries) if not LEGAL_NAME[kind].fullmatch(name)}
    if odd and len(entries) == 1:
        findings.fault((*at, 0), f"filter {kind} {quoted(odd[0])} is neither a {kind} name nor a regular expression")
    elif odd and deny:
        return _denied(kind, entries, at, findings)
    else:  # to ignore an entry lets nobody more in
        for index, name in odd.items():
            fix = "a regular expression must be the only entry" if _REGEX_SIGN.search(name) else "remove it"
            findings.warn((*at, index), f"{quoted(name)} is not a {kind} name and is ignored; {fix}")
    return frozenset(entries) - frozenset(odd.values())


def _denied(kind: str, entries: list[str], at: Place, findings: Findings) -> frozenset[str] | Regex:
    """YuniKorn skips odd entries, which here would let in whom they name. An unclear one denies everybody."""
    unclear = {
        index: name
        for index, name in enumerate(entries)
        if not (LEGAL_NAME[kind].fullmatch(name) or _PLAIN_NAME.fullmatch(name))
    }
    for index, name in unclear.items():
        fix = "a regular expression must be the only entry" if _REGEX_SIGN.search(name) else "give each its own entry"
        findings.slip((*at, index), f"{quoted(name)} is not a {kind} name; {fix}")
    return go_syntax.regex(".*") if unclear else frozenset(entries)
