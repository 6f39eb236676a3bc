"""The keys under which the users of host ports are counted, so that finding a clash takes two look-ups."""

from msgspec import Struct

from shim.model.cached import cached_property
from shim.model.signature import ANY_ADDRESS, Port

SOME_ADDRESS = ""
MANY_PORTS = 256


class PortList(Struct, frozen=True, cache_hash=True, dict=True):
    ports: tuple[Port, ...]

    @cached_property
    def keys(self) -> set[Port]:
        return port_keys(self.ports)


def port_keys(ports: tuple[Port, ...]) -> set[Port]:
    return {*ports, *[Port(port.number, port.protocol, SOME_ADDRESS) for port in ports]}


def colliding_keys(ports: tuple[Port, ...]) -> set[Port]:
    """Those of the pods that are in the way."""
    return {
        Port(port.number, port.protocol, address)
        for port in ports
        for address in ((SOME_ADDRESS,) if port.address == ANY_ADDRESS else (port.address, ANY_ADDRESS))
    }
