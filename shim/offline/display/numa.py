"""`shim topology`: a node's NUMA nodes drawn with one mark for each CPU and device."""

import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from rich.text import Text

from shim.cache.nodes import NodeInfo
from shim.cache.numa_occupancy import residents, trusted_report
from shim.cache.state import State
from shim.model.cpulist import format_cpulist, mask_of
from shim.model.grouping import grouped
from shim.model.node_resource_topology import Counts, Zones
from shim.model.quantity import approximate, is_bytes
from shim.model.report import Report
from shim.numa.holders import CpuSlot, DeviceSlot, Layout, NumaLayout, layout
from shim.numa.refusal import Refused
from shim.offline.display.devices import show_devices
from shim.offline.display.page import BAD, DIM, GOOD, NOTE, STRONG, Cell, Page, count, joined, styled

_MARKS = {"free": (".", GOOD), "reserved": ("#", DIM), "unhealthy": ("!", BAD)}
_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_MORE = "+"
_COLOURS = ("cyan", "magenta", "yellow", "blue")

Slot = CpuSlot | DeviceSlot


def show_topology(state: State, node: str) -> Page:
    info = state.nodes.by_name[node]
    page, report = Page(), trusted_report(info)
    if isinstance(report, Report):
        _show_report(page, info, report)
    elif isinstance(report, Refused):
        page.line(styled(f"{info.name} has a topology report that cannot be trusted:", f"{STRONG} {BAD}"))
        page.line(f"{report.detail}. Aligned pods are kept off it.")
    elif info.zones:
        _show_zones(page, info.name, info.zones)
    else:
        page.line(styled(f"{info.name} has no topology report,", STRONG), " so it is scheduled by totals.")
        page.line("`shim agent` on the node would publish one.")
    show_devices(page, state, info)
    return page


def _show_report(page: Page, info: NodeInfo, report: Report) -> None:
    drawn = layout(report, residents(info.entries.values()))
    page.line(styled(info.name, STRONG), f": topology policy {report.topology_policy} ({report.topology_scope} scope)")
    page.line(styled(f"CPU policy {report.cpu_policy}, memory policy {report.memory_policy}", DIM))
    for fault in drawn.faults:
        page.line(styled(f"The kubelet has erred: {fault}", BAD))
    held = _holdings(drawn)
    marks = {
        uid: styled(_LETTERS[place : place + 1] or _MORE, f"{STRONG} {_COLOURS[place % len(_COLOURS)]}")
        for place, uid in enumerate(held)
    }
    for numa in drawn.numa:
        _show_numa(page, numa, marks)
    if drawn.other_devices:
        page.heading("On no NUMA node")
        page.table(_device_rows(drawn.other_devices, marks))
    if held:
        names = {entry.pod.mirror_of or uid: entry.pod.key for uid, entry in info.entries.items()}
        page.heading("Held by")
        page.table((marks[uid], names.get(uid, "a static pod"), _describe(uid, held[uid])) for uid in held)
    page.gap()
    key = (joined(styled(mark, style), styled(f" {state}   ", DIM)) for state, (mark, style) in _MARKS.items())
    page.line(*key, styled("A held   (a core's threads side by side)", DIM))


def _show_numa(page: Page, numa: NumaLayout, marks: dict[str, Text]) -> None:
    cpus = [cpu for core in numa.cores for cpu in core.cpus]
    sockets = format_cpulist(mask_of(max(core.socket, 0) for core in numa.cores))
    about = f"socket {sockets}, {count(len(numa.cores), 'core')}, CPUs {_cpulist(cpus)}" if cpus else "no CPUs"
    page.heading(f"NUMA node {numa.id}", styled(f"  {about}", DIM))
    cores = Text(" ").join(joined(*(_mark(cpu, marks) for cpu in core.cpus)) for core in numa.cores)
    rows: list[Sequence[Cell]] = [("cpu", _free(cpus), cores)] if cpus else []
    rows += _device_rows(numa.devices, marks)
    for use in numa.memory:
        free, most = (approximate(use.resource, size) for size in (use.free, use.allocatable))
        rows.append((use.resource, f"{free} of {most} free", ""))
    page.table(rows, numeric=[1])


def _device_rows(devices: Iterable[DeviceSlot], marks: dict[str, Text]) -> list[Sequence[Cell]]:
    kinds = grouped((device.resource, device) for device in devices)
    return [(name, _free(slots), Text(" ").join(_mark(s, marks) for s in slots)) for name, slots in kinds.items()]


def _mark(slot: Slot, marks: dict[str, Text]) -> Text:
    return marks[slot.holders[-1].pod] if slot.state == "held" else styled(*_MARKS[slot.state])


def _free(slots: Sequence[Slot]) -> str:
    return f"{sum(slot.state == 'free' for slot in slots)} of {len(slots)} free"


def _cpulist(slots: Iterable[Slot]) -> str:
    return format_cpulist(mask_of(slot.id for slot in slots if isinstance(slot, CpuSlot)))


def _holdings(drawn: Layout) -> dict[str, dict[Slot, None]]:
    """By pod, in the order of the drawing. A device that several NUMA nodes list counts once."""
    slots: list[Slot] = [cpu for numa in drawn.numa for core in numa.cores for cpu in core.cpus]
    slots += [*(device for numa in drawn.numa for device in numa.devices), *drawn.other_devices]
    held: dict[str, dict[Slot, None]] = defaultdict(dict)
    for slot in slots:
        for holder in slot.holders:
            held[holder.pod][slot] = None
    return held


def _describe(uid: str, slots: dict[Slot, None]) -> Text:
    parts = [f"CPUs {cpus}"] if (cpus := _cpulist(slots)) else []
    devices = Counter(slot.resource for slot in slots if isinstance(slot, DeviceSlot))
    parts += [f"{number} {resource}" for resource, number in devices.items()]
    predicted = any(holder.predicted for slot in slots for holder in slot.holders if holder.pod == uid)
    return joined(", ".join(parts), styled(" (predicted)" if predicted else "", NOTE))


def _show_zones(page: Page, name: str, zones: Zones) -> None:
    page.line(styled(name, STRONG), f": topology policy {zones.policy} ({zones.scope} scope)")
    page.line(styled("From its NodeResourceTopology, which gives counts but not who holds them.", DIM))
    if zones.problem:
        page.line(styled(f"It cannot be used: {zones.problem}", BAD))
    for zone in zones.zones:
        page.heading(f"NUMA node {zone.id}")
        page.table(((each.name, _left(each)) for each in zone.resources), numeric=[1])


def _left(counts: Counts) -> str:
    """A zone counts whole CPUs, not thousandths."""
    sizes = counts.available, counts.allocatable
    free, most = (approximate(counts.name, size) if is_bytes(counts.name) else size for size in sizes)
    return f"{free} of {most} free"
