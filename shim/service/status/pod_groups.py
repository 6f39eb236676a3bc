"""The status of each PodGroup whose pods we schedule, as the coscheduling plugin's controller writes it."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterable
from urllib.parse import urlencode

from cachetools import LRUCache

from shim.cache.event_handlers import POD_GROUP_GANG
from shim.cache.state import State
from shim.kube.client import MERGE_PATCH
from shim.kube.errors import ApiError
from shim.kube.resources import POD_GROUPS, PODS
from shim.model.membership import POD_GROUP
from shim.model.objects import PodGroup
from shim.service.handle import Handle
from shim.service.writer import field

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 1.0


def status_of(group: PodGroup, phases: Counter[str]) -> dict[str, object]:
    running, succeeded, failed = phases["Running"], phases["Succeeded"], phases["Failed"]
    if succeeded >= group.min_member:
        phase = "Finished"
    elif failed and running + succeeded + failed >= group.min_member > running + succeeded:
        phase = "Failed"
    elif running + succeeded >= group.min_member:
        phase = "Running"
    else:
        phase = "Scheduling" if phases.total() >= group.min_member else "Pending"
    return {"phase": phase, "running": running, "succeeded": succeeded, "failed": failed}


class PodGroupStatuses:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._changed = {gang for gang in handle.informers.snapshot().gangs if gang.startswith(POD_GROUP_GANG)}
        self._written: LRUCache[str, dict[str, object]] = LRUCache(4096)

    def notice(self, before: State, after: State, uids: Iterable[str]) -> None:
        groups = after.listers.pod_groups
        if groups is not before.listers.pod_groups:
            new = (key for key, group in groups.items() if before.listers.pod_groups.get(key) != group)
            self._changed.update(gang for key in new if (gang := POD_GROUP_GANG + key) in after.gangs)
        for uid in uids if groups else ():
            old, entry = before.pods.get(uid), after.pods.get(uid)
            same_phase = old and entry and old.pod.phase == entry.pod.phase
            if (member := entry or old) and member.gang.startswith(POD_GROUP_GANG) and not same_phase:
                self._changed.add(member.gang)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_INTERVAL_SECONDS)
            changed, self._changed = self._changed, set()
            for key in sorted(gang.removeprefix(POD_GROUP_GANG) for gang in changed):
                if group := self._handle.informers.snapshot().listers.pod_groups.get(key):
                    try:
                        await self._update(group)
                    except ApiError as error:
                        log.log(
                            logging.DEBUG if error.status == 404 else logging.WARNING, "PodGroup %s: %s", key, error
                        )

    async def _update(self, group: PodGroup) -> None:
        writer, (namespace, _, name) = self._handle.writer, group.key.partition("/")
        # The cache has no finished pods.
        query = urlencode({"labelSelector": f"{POD_GROUP}={name}"})
        pods = field(await writer.with_retry("GET", f"{PODS.path(namespace)}?{query}"), "items") or ()
        status = status_of(group, Counter(pod["status"].get("phase") for pod in pods))
        if self._written.get(group.uid) != status:
            await writer.with_retry(
                "PATCH", POD_GROUPS.path(namespace, name, "status"), {"status": status}, MERGE_PATCH
            )
            self._written[group.uid] = status
