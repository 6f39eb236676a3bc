"""DRA devices on the dashboard and in the metrics."""

from shim.sandbox.devices import DRIVER, claims, device_claim, device_class, device_slice, request
from shim.sandbox.objects import GPU, node, pod
from tests.cluster import Cluster
from tests.plugins.predicates.dra.cluster import allocated, claimant, with_uid
from tests.service.web.server import client_for


def objects():
    return [
        device_class(extendedResourceName=GPU),
        node("n1"),
        device_slice("n1", 4),
        node("n2", resources={GPU: 2}),
        device_slice("n2", 1, "net", pool={"name": "n2", "generation": 1, "resourceSliceCount": 2}),
        allocated(device_claim("c"), "n1", "gpu-2", users="a"),
        with_uid(pod("a", nodeName="n1", resourceClaims=claims("c"))),
        *claimant("b", request(count=9)),
    ]


def devices_in(gauges):
    return {it["resource"]: (it["used"]["text"], it["max"]["text"]) for it in gauges if "." in it["resource"]}


async def test_each_device_is_shown_once_with_its_claim():
    async with client_for(Cluster(*objects())) as client:
        whole, waiting = await client.view("overview"), await client.view("waiting")
        first = (await client.view("node", id="n1"))["node"]
    assert devices_in(whole["gauges"]) == {f"{DRIVER} devices": ("1", "4"), GPU: ("0", "2")}
    assert devices_in(first["gauges"]) == {f"{DRIVER} devices": ("1", "4")}
    assert [each["holders"] for each in first["devices"]] == [[], [], ["claim default/c, for a"], []]
    assert waiting["items"][0]["asks"][-1] == "9 of class gpu"


async def test_devices_pools_and_claims_are_counted():
    async with client_for(Cluster(*objects())) as client, client.get("/metrics") as reply:
        lines = (await reply.text()).splitlines()
    assert set(lines) >= {
        f'shim_devices{{driver="{DRIVER}",state="claimed"}} 1.0',
        f'shim_devices{{driver="{DRIVER}",state="unclaimed"}} 3.0',
        'shim_device_pools_unusable{driver="net"} 1.0',
        'shim_resource_claims{state="pending"} 1.0',
        'shim_resource_claims{state="reserved"} 1.0',
    }
