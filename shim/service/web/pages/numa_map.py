"""A node's CPUs, devices and memory by NUMA node, with the names of the pods that hold them."""

from shim.cache.nodes import NodeInfo
from shim.cache.numa_occupancy import residents, trusted_report
from shim.model.node_resource_topology import Zone, Zones
from shim.model.quantity import CPU
from shim.model.report import Report
from shim.numa.holders import CpuSlot, DeviceSlot, layout
from shim.service.web.pages.usage_bars import gauge
from shim.service.web.yunikorn_records import Record


def numa_map(info: NodeInfo) -> Record | None:
    """None if nothing reports the node's topology."""
    report = trusted_report(info)
    if isinstance(report, Report):
        return _from_report(report, info)
    if report is not None:
        return {"policy": "", "zones": [], "faults": [f"The topology report is not used: {report.detail}"]}
    return _from_exporter(info.zones) if info.zones else None


def _from_report(report: Report, info: NodeInfo) -> Record:
    pods = {entry.pod.mirror_of or entry.pod.uid: entry.pod.key for entry in info.entries.values()}
    drawn = layout(report, residents(info.entries.values()))

    def slot(own: CpuSlot | DeviceSlot) -> Record:
        kind = "CPU" if isinstance(own, CpuSlot) else own.resource
        expected = own.state == "held" and all(holder.predicted for holder in own.holders)
        holders = list(dict.fromkeys(pods[holder.pod] for holder in own.holders))
        return {"kind": kind, "id": own.id, "state": "predicted" if expected else own.state, "pods": holders}

    zones = [
        {
            "name": f"NUMA {numa.id}",
            "cores": [[slot(cpu) for cpu in core.cpus] for core in numa.cores],
            "devices": [slot(device) for device in numa.devices],
            "gauges": [_in_use(each.resource, each.allocatable, each.free) for each in numa.memory if each.allocatable],
        }
        for numa in drawn.numa
    ]
    if drawn.other_devices:
        zones.append({"name": "No NUMA node", "devices": [slot(device) for device in drawn.other_devices]})
    return {"policy": report.topology_policy, "zones": zones, "faults": list(drawn.faults)}


def _from_exporter(zones: Zones) -> Record:
    """A NodeResourceTopology has only counts."""

    def gauges(zone: Zone) -> list[Record]:
        sized = ((each, 1000 if each.name == CPU else 1) for each in zone.resources if each.allocatable)
        return [_in_use(each.name, each.allocatable * unit, each.available * unit) for each, unit in sized]

    drawn = [{"name": f"NUMA {zone.id}", "gauges": gauges(zone)} for zone in zones.zones]
    return {"policy": zones.policy, "zones": drawn, "faults": [zones.problem] if zones.problem else []}


def _in_use(resource: str, allocatable: int, free: int) -> Record:
    return gauge(resource, used=allocatable - free, max=allocatable)
