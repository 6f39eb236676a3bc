"""Aligned pods reach a node in the planned order.

The kubelet picks CPUs and devices as pods arrive, and we only predict them. A prediction holds if the pods before it
have been admitted first. Among pods that ask for the same, the order makes no difference.
"""

import asyncio
import time
from collections.abc import Callable

from shim.cache.numa_occupancy import predicted_annotation
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.service.writer import until

ADMISSION_SECONDS = 3.0
"""How long a pod waits for the kubelet to take the one before it."""


class Ticket:
    def __init__(self, entry: PodInfo, ahead: list["Ticket"]) -> None:
        self.entry, self.ahead = entry, ahead
        self.sent = asyncio.Event()
        self.expires = float("inf")


class NodeBindOrder:
    def __init__(self, snapshot: Callable[[], State]) -> None:
        self._snapshot = snapshot
        self._by_node: dict[str, list[Ticket]] = {}

    def join(self, entry: PodInfo) -> Ticket | None:
        if not predicted_annotation(entry):
            return None
        tickets = self._by_node.setdefault(entry.node, [])
        tickets.append(Ticket(entry, list(tickets)))
        return tickets[-1]

    async def await_turn(self, ticket: Ticket) -> None:
        ahead, ticket.ahead = ticket.ahead, []
        for earlier in ahead:
            await earlier.sent.wait()
        request = ticket.entry.pod.signature.numa_request
        if unlike := [each for each in ahead if each.entry.pod.signature.numa_request != request]:
            await until(lambda: all(map(self._is_past, unlike)), ADMISSION_SECONDS)

    def leave(self, *tickets: Ticket | None) -> None:
        """Their bindings have been sent, or never will be."""
        for ticket in filter(None, tickets):
            ticket.expires = time.monotonic() + ADMISSION_SECONDS
            ticket.sent.set()
            asyncio.get_running_loop().call_later(ADMISSION_SECONDS, self._expire, ticket)

    def _expire(self, ticket: Ticket) -> None:
        tickets = self._by_node[ticket.entry.node]
        tickets.remove(ticket)
        if not tickets:
            del self._by_node[ticket.entry.node]

    def _is_past(self, ticket: Ticket) -> bool:
        state, uid = self._snapshot(), ticket.entry.pod.uid
        info = state.nodes.by_name.get(ticket.entry.node)
        entry = info.entries.get(uid) if info else None
        if not (info and info.node and entry) or time.monotonic() >= ticket.expires:
            return True
        return bool(entry.pod.started) or uid in (info.node.report or "")
