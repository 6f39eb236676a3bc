"""A gang member takes the place of one of its group's placeholders."""

from shim.cache.entry import REPLACED, Entry
from shim.cache.state import State
from shim.planner.attempt import Placer
from shim.planner.decisions import Bind

_TRIES = 8


def swap(placer: Placer, state: State, member: Entry, placeholders: list[Entry]) -> Bind | None:
    """On a placeholder's node if the member passes every rule there, or else on any node. Takes it off the list."""
    for anywhere, candidates in ((False, placeholders[:_TRIES]), (True, placeholders[:1])):
        for placeholder in candidates:
            trial = without(state, placeholder)
            seated = placer.seat(trial, member) if anywhere else placer.seat_on(trial, member, placeholder.node)
            if seated:
                state.adopt(trial)
                placeholders.remove(placeholder)
                return Bind(seated, replaces=placeholder)
    return None


def without(state: State, placeholder: Entry) -> State:
    trial = state.fork()
    trial.put(placeholder.at("", REPLACED))
    return trial


def outgrows(member: Entry, placeholder: Entry) -> bool:
    return any(size > placeholder.pod.shape.request(resource) for resource, size in member.pod.shape.requests)
