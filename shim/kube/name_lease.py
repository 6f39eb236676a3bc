"""The Lease of a scheduler name, which keeps two installations from leading for it together."""

import logging
import math

from shim.kube.client import Client
from shim.kube.errors import ApiError, one_line
from shim.kube.lease import Contender, Lease
from shim.model.leader_record import NAMES_NAMESPACE, lease_name

log = logging.getLogger(__name__)

HOME = "shim-scheduler/lease"
"""The annotation that tells installations apart: the NAMESPACE/NAME of the Lease on which their replicas elect."""
GRACE_SECONDS = 15
"""How much longer than the leader's own standbys another installation waits, at most."""


class NameLease(Lease):
    """Claimed only by the holder of an installation's own Lease.

    A contender that may not write it still gives way to whoever does. One that may not read it goes without:
    a release lets every authenticated user read its Leases, so a refusal shows that no release claims this name.
    """

    def __init__(self, client: Client, scheduler_name: str, me: Contender) -> None:
        super().__init__(client, NAMES_NAMESPACE, lease_name(scheduler_name), me)
        self._scheduler_name = scheduler_name
        self._rival = ""
        self._forbidden = False

    async def read(self) -> None:
        try:
            await super().read()
        except ApiError as error:
            if error.status != 403:
                raise
            self._forget()
        self._report_rival()

    async def claim(self) -> None:
        try:
            await super().claim()
            self._forbidden = False
        except ApiError as error:
            if error.status != 403:
                raise
            if not self._forbidden:
                log.warning(
                    "Nothing keeps a second scheduler from leading for %s: allow get, create and update of the Lease %s"
                    " (%s)",
                    self._scheduler_name,
                    self,
                    error,
                )
            self._forbidden = True
            await self.read()  # a refusal hides the conflict that would show a rival

    def _wait(self, duration: float | None) -> float:
        if self.annotation(HOME) == self._me.annotations[HOME]:
            return -math.inf  # our own Lease has settled it
        return (duration or self._me.duration) + min(self._me.duration, GRACE_SECONDS)

    def _report_rival(self) -> None:
        rival = self.annotation(HOME) if self.is_taken() else ""
        if rival and rival != self._rival:
            log.warning(
                "Binding nothing while another scheduler has the name %s: it elects on the Lease %s, and its leader is"
                " %s. Stop one of the two, or give this one another --scheduler-name",
                self._scheduler_name,
                one_line(rival),
                one_line(self.holder) or "gone for now",
            )
        self._rival = rival
