"""YuniKorn's health check: does everything that was kept up to date still equal a recount from the pods?"""

from shim.cache.audit import discrepancies
from shim.cache.state import State
from shim.service.web.replies import encode

_MOST_SHOWN = 20


def health_report(state: State) -> bytes:
    found = discrepancies(state)
    more = [f"and {len(found) - _MOST_SHOWN} more"] if found[_MOST_SHOWN:] else []
    check = {
        "Name": "Consistency of data",
        "Succeeded": not found,
        "Description": "The totals of nodes, queues and applications, and every index, equal a recount from the pods",
        "DiagnosisMessage": "\n".join([*found[:_MOST_SHOWN], *more]),
    }
    return encode({"Healthy": not found, "HealthChecks": [check]})
