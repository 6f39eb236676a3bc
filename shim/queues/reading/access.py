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
_REGEX_SIGN = re.compile(r"[\^$*+?()\[{}|]")


def read_acl(text: str, at: Place, findings: Findings) -> Acl:
    if len(text.split()) > 2 or text.count(" ") > 1:
        findings.fault(at, f"{at[-1]} {quoted(text)} has more than one blank; write 'user1,user2 group1,group2'")
        return Acl()
    users, _, groups = text.partition(" ")
    if ANYONE in (text.strip(), users, groups):
        return Acl(everyone=True)
    if users.endswith(",") and groups:
        findings.warn(at, f"after the blank come groups, so {quoted(groups)} is no user; remove the blank")
    return Acl(_acl_names("user", users, at, findings), _acl_names("group", groups, at, findings))


def _acl_names(kind: str, text: str, at: Place, findings: Findings) -> frozenset[str]:
    names = set()
    for name in filter(None, text.split(",")):
        if not LEGAL_NAME[kind].fullmatch(name):
            fix = "write '*' alone to admit everyone" if name == ANYONE else "remove it"
            findings.warn(at, f"{quoted(name)} is not a {kind} name and is ignored; {fix}")
            continue
        if not _KNOWN_IN_ACL[kind].fullmatch(name):
            findings.warn(at, f"{kind} {quoted(name)} is admitted here, though YuniKorn ignores such a name in an ACL")
        names.add(name)
    return frozenset(names)


def read_filter(spec: FilterSpec, at: Place, findings: Findings) -> Filter:
    if spec.type.lower() not in ("", "allow", "deny"):
        findings.fault((*at, "type"), f"filter type {quoted(spec.type)} is neither allow nor deny")
    elif spec.type.lower() == "deny" != spec.type:
        findings.warn((*at, "type"), f"filter type {spec.type} acts as allow; write deny in lower case")
    users = _filter_names("user", spec.users, (*at, "users"), findings)
    groups = _filter_names("group", spec.groups, (*at, "groups"), findings)
    return Filter(spec.type == "deny", users, groups)


def _filter_names(kind: str, entries: list[str], at: Place, findings: Findings) -> frozenset[str] | Regex | None:
    if not entries:
        return None
    if len(entries) == 1 and _REGEX_SIGN.search(entries[0]):
        try:
            return go_syntax.regex(entries[0])
        except ValueError as error:
            findings.fault((*at, 0), f"filter {kind} {quoted(entries[0])} is {error}")
            return None
    for index, name in enumerate(entries):
        if LEGAL_NAME[kind].fullmatch(name):
            continue
        if len(entries) == 1:
            findings.fault((*at, 0), f"filter {kind} {quoted(name)} is neither a {kind} name nor a regular expression")
        else:
            fix = "a regular expression must be the only entry" if _REGEX_SIGN.search(name) else "remove it"
            findings.warn((*at, index), f"{quoted(name)} is not a {kind} name and is ignored; {fix}")
    return frozenset(filter(LEGAL_NAME[kind].fullmatch, entries))
