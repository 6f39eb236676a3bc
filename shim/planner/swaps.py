"""A gang member takes the place of one of its group's placeholders."""

from shim.cache.entry import REPLACED, RESERVED, Entry
from shim.cache.state import State
from shim.planner.attempt import Placer
from shim.planner.decisions import Bind
from shim.planner.holds import restore_holds

_TRIES = 8


def swap(placer: Placer, state: State, member: Entry, placeholders: list[Entry]) -> Bind | None:
    """On a placeholder's node if the member passes every rule there, or else on any node. Takes it off the list."""
    for anywhere, candidates in ((False, placeholders[:_TRIES]), (True, placeholders[:1])):
        for placeholder in candidates:
            trial = without(state, placeholder)
            node = placeholder.node
            seated = placer.seat(trial, member) if anywhere else _over_reservations(placer, trial, member, node)
            if seated:
                state.adopt(trial)
                placeholders.remove(placeholder)
                return Bind(seated, replaces=placeholder)
    return None


def _over_reservations(placer: Placer, trial: State, member: Entry, node: str) -> Entry | None:
    """The room is the gang's already. A reservation waits for it to come free, and so must not keep the gang out."""
    reserved = [hold for hold in trial.holds.values() if hold.status is RESERVED and hold.gang != member.gang]
    trial.lift(reserved)
    seated = placer.seat_on(trial, member, node)
    restore_holds(trial, reserved, [])
    return seated


def without(state: State, placeholder: Entry) -> State:
    trial = state.fork()
    trial.put(placeholder.at("", REPLACED))
    return trial


def outgrows(member: Entry, placeholder: Entry) -> bool:
    return any(size > placeholder.pod.shape.request(resource) for resource, size in member.pod.shape.requests)
