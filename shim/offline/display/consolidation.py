"""`shim consolidate` for people."""

from collections.abc import Iterator

from shim.offline.consolidation.plans import Consolidation
from shim.offline.display.forecast import nobody_waits
from shim.offline.display.page import BAD, DIM, GOOD, NOTE, STRONG, Page, count, some, styled
from shim.offline.scenario import Scenario

_NAMED_NODES = 6


def show_consolidations(scenario: Scenario, consolidations: Iterator[Consolidation]) -> Iterator[Page]:
    shown = 0
    for shown, each in enumerate(consolidations, 1):
        page, nodes = Page(), some(sorted({entry.node for entry in each.placed}), _NAMED_NODES)
        if shown > 1:
            page.line()
        if each.moves is None:
            page.line(styled(f"{each.pod} waits:", f"{STRONG} {BAD}"), f" {each.message}")
        elif not each.moves:
            page.line(styled(f"{each.pod} needs no move.", f"{STRONG} {GOOD}"), f" There is room on {nodes}.")
        else:
            gist = styled(f"{each.pod} would start after {count(len(each.moves), 'move')}", f"{STRONG} {NOTE}")
            page.line(gist, f", on {nodes}.", "" if each.proven else " Fewer may do: the search was cut short.")
            page.table(((entry.pod.key, entry.node, to) for entry, to in each.moves), ("pod", "from", "to"))
            if any(entry.pod.owner and entry.pod.owner.kind == "Job" for entry, _ in each.moves):
                page.line(styled("A Job's pod starts from scratch, and may count against its backoffLimit.", DIM))
        yield page
    if not shown:
        nobody_waits(page := Page(), scenario)
        yield page
