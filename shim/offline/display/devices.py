"""`shim topology`: the devices that DRA drivers offer a node, and the claims that hold them."""

from shim.cache.nodes import NodeInfo
from shim.cache.state import State
from shim.model.grouping import grouped
from shim.offline.display.page import BAD, DIM, GOOD, NOTE, Cell, Page, count, some, styled
from shim.plugins.predicates.dra.report import devices_of, unusable_pools

_NAMED_DEVICES = 16


def show_devices(page: Page, state: State, info: NodeInfo) -> None:
    if info.node is None:
        return
    for driver, devices in grouped((each.driver, each) for each in devices_of(state, info.node)).items():
        held = [each for each in devices if each.holders]
        page.heading(f"Driver {driver}", styled(f"  {len(held):,} of {count(len(devices), 'device')} claimed", DIM))
        rows: list[tuple[Cell, Cell]] = [(each.device, "; ".join(each.holders)) for each in held]
        for obstacle, names in grouped((each.obstacle, each.device) for each in devices if not each.holders).items():
            rows.append((some(names, _NAMED_DEVICES), styled(obstacle, NOTE) if obstacle else styled("free", GOOD)))
        page.table(rows)
    for pool in unusable_pools(state, info.node):
        page.gap()
        page.line(styled(f"The pool {pool} is incomplete or invalid, so none of its devices is allocated.", BAD))
