"""The latest events of pods, applications and nodes, under the numbers of YuniKorn's scheduler interface."""

import uuid
import zlib
from enum import IntEnum

from msgspec import Struct, json

from shim.cache.pod_info import REPLACED, PodInfo
from shim.model.node import Node
from shim.model.sizing import Amounts
from shim.planner.eviction_record import EvictionRecord

CAPACITY = 50_000
_BLOCK = 256
_LONGEST_TEXT, _MOST_RESOURCES = 320, 16
"""Tenants write ids and requests, so an event keeps only so much of them."""


class About(IntEnum):
    REQUEST, APP, NODE = 1, 2, 3


class Verb(IntEnum):
    NONE, SET, ADD, REMOVE = 0, 1, 2, 3


class Detail(IntEnum):
    NONE, REQUEST_CANCEL = 0, 100
    APP_ALLOC, APP_REQUEST, APP_NEW = 200, 201, 203
    NODE_DECOMMISSION, NODE_SCHEDULABLE, NODE_ALLOC, NODE_CAPACITY = 300, 302, 303, 304
    ALLOC_CANCEL, ALLOC_PREEMPT, ALLOC_REPLACED = 500, 501, 503


Kind = tuple[About, Verb, Detail]
APP_ADDED, APP_REMOVED = (About.APP, Verb.ADD, Detail.APP_NEW), (About.APP, Verb.REMOVE, Detail.NONE)
_ASKED, _WITHDRAWN = (About.APP, Verb.ADD, Detail.APP_REQUEST), (About.APP, Verb.REMOVE, Detail.REQUEST_CANCEL)
_BOUND, _TOLD = (About.APP, Verb.ADD, Detail.APP_ALLOC), (About.REQUEST, Verb.NONE, Detail.NONE)
_JOINED_NODE, _LEFT_NODE = (About.NODE, Verb.ADD, Detail.NODE_ALLOC), (About.NODE, Verb.REMOVE, Detail.NODE_ALLOC)


class Event(Struct, frozen=True, array_like=True, gc=False):
    id: int
    at: float
    kind: Kind
    subject: str
    reference: str
    amounts: Amounts
    message: str


_ENCODER, _DECODER = json.Encoder(), json.Decoder(Event)


class EventLog:
    """A ring. One thread adds, and any may read.

    Events are kept as lines of JSON, in compressed blocks. As objects they would take more memory, and lie
    among those of their pods, whose memory could then not be given back.
    """

    def __init__(self, capacity: int = CAPACITY) -> None:
        self.instance = str(uuid.uuid4())
        """Ids begin at 0 in each instance."""
        self.next_id, self._capacity = 0, capacity
        self._open = bytearray()
        self._blocks: dict[int, bytes | bytearray] = {0: self._open}

    @property
    def lowest_id(self) -> int:
        return max(self.next_id - self._capacity, 0)

    def read(self, start: int, count: int) -> list[Event]:
        """Nothing, if the first has been overwritten."""
        ids = range(start, min(start + count, self.next_id))
        if not ids or start < self.lowest_id:
            return []
        blocks = [self._blocks.get(number) for number in range(start // _BLOCK, ids[-1] // _BLOCK + 1)]
        texts = [zlib.decompress(each) if isinstance(each, bytes) else bytes(each) for each in blocks if each]
        events = [event for text in texts for event in _DECODER.decode_lines(text) if event.id in ids]
        return events if len(events) == len(ids) else []

    def add(
        self, at: float, kind: Kind, subject: str, reference: str = "", amounts: Amounts = (), message: str = ""
    ) -> None:
        texts = subject[:_LONGEST_TEXT], reference[:_LONGEST_TEXT]
        event = Event(self.next_id, at, kind, *texts, amounts[:_MOST_RESOURCES], message[:_LONGEST_TEXT])
        self._open += _ENCODER.encode(event) + b"\n"
        self.next_id += 1
        if self.next_id % _BLOCK == 0:
            number = self.next_id // _BLOCK
            self._blocks[number - 1] = zlib.compress(self._open, 1)
            self._blocks[number] = self._open = bytearray()
            self._blocks.pop(self.lowest_id // _BLOCK - 1, None)

    def note_pod(self, at: float, app: str, old: PodInfo | None, new: PodInfo) -> None:
        pod, requests = new.pod, new.pod.signature.requests
        if not old:
            self.add(at, _ASKED, app, pod.uid, requests)
        if pod.node and not (old and old.pod.node):
            self.add(at, _BOUND, app, pod.uid, requests)
            self.add(at, _JOINED_NODE, pod.node, pod.uid, requests)
        elif pod.condition and not (old and old.pod.condition and old.pod.condition[0] == pod.condition[0]):
            self.add(at, _TOLD, pod.uid, app, requests, pod.condition[1])

    def note_end(self, at: float, app: str, old: PodInfo) -> None:
        pod, requests = old.pod, old.pod.signature.requests
        if not pod.node:
            self.add(at, _WITHDRAWN, app, pod.uid, requests)
            return
        how = Detail.ALLOC_PREEMPT if old.evicting else Detail.ALLOC_CANCEL
        self.add(
            at,
            (About.APP, Verb.REMOVE, Detail.ALLOC_REPLACED if old.status is REPLACED else how),
            app,
            pod.uid,
            requests,
        )
        self.add(at, _LEFT_NODE, pod.node, pod.uid, requests)

    def note_node(self, at: float, old: Node | None, new: Node | None) -> None:
        if old and not new:
            self.add(at, (About.NODE, Verb.REMOVE, Detail.NODE_DECOMMISSION), old.name)
        if new and not (old and old.allocatable == new.allocatable):
            kind = (About.NODE, Verb.SET, Detail.NODE_CAPACITY) if old else (About.NODE, Verb.ADD, Detail.NONE)
            self.add(at, kind, new.name, amounts=tuple(new.allocatable.items()))
        if old and new and old.cordoned != new.cordoned:
            message = f"schedulable: {str(not new.cordoned).lower()}"
            self.add(at, (About.NODE, Verb.SET, Detail.NODE_SCHEDULABLE), new.name, message=message)

    def note_eviction(self, record: EvictionRecord) -> None:
        self.add(record.at, _TOLD, record.victim.uid, message=record.note)
