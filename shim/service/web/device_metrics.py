"""Gauges of the devices that DRA drivers publish, and of the claims on them."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily

from shim.cache.state import State
from shim.plugins.predicates.dra.report import count_devices, driver_of
from shim.plugins.predicates.dra.state import Devices


def device_metrics(state: State) -> Iterator[GaugeMetricFamily]:
    devices = state.of(Devices)
    pools = list(devices.pools.values())
    claimed, total = count_devices(devices, pools)
    by_state = GaugeMetricFamily("shim_devices", "Devices of DRA drivers.", labels=["driver", "state"])
    unusable = GaugeMetricFamily("shim_device_pools_unusable", "Incomplete or invalid pools.", labels=["driver"])
    faulty = Counter(driver_of(pool.key) for pool in pools if not pool.usable)
    for driver in sorted(total):
        by_state.add_metric([driver, "claimed"], claimed[driver])
        by_state.add_metric([driver, "unclaimed"], total[driver] - claimed[driver])
        unusable.add_metric([driver], faulty[driver])
    claims = GaugeMetricFamily("shim_resource_claims", "ResourceClaims, by state.", labels=["state"])
    counts = Counter(
        "pending" if not each.allocation else "reserved" if each.consumers else "unused"
        for each in devices.claims.values()
    )
    for name in ("pending", "reserved", "unused"):
        claims.add_metric([name], counts[name])
    yield from (by_state, unusable, claims)
