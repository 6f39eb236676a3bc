"""The findings, for people."""

from collections import Counter

from shim.doctor.findings import Finding, Status
from shim.offline.display.page import BAD, DIM, GOOD, NOTE, Cell, Page, joined, styled

_LABELS = {
    Status.FAILED: ("failed", BAD),
    Status.UNCHECKED: ("not checked", NOTE),
    Status.WARNING: ("warning", NOTE),
    Status.OK: ("ok", GOOD),
}
_MOST_DETAILS = 5


def show_findings(findings: list[Finding]) -> Page:
    several = len({each.scheduler_name for each in findings} - {None}) > 1
    page, rows = Page(), list[tuple[Cell, Cell, Cell]]()
    for each in findings:
        check = f"{each.check} of {each.scheduler_name}" if several and each.scheduler_name else each.check
        rows.append((styled(*_LABELS[each.status]), check, each.summary))
        rows += [("", "", styled(f"- {detail}", DIM)) for detail in each.details[:_MOST_DETAILS]]
        if more := len(each.details[_MOST_DETAILS:]):
            rows.append(("", "", styled(f"- and {more:,} more, which -o json lists", DIM)))
        if each.advice:
            rows.append(("", "", joined(each.advice)))
    page.table(rows)
    page.gap()
    counts = Counter(each.status for each in findings)
    page.line(", ".join(f"{label}: {counts[status]}" for status, (label, _) in _LABELS.items() if counts[status]))
    return page
