"""An upper bound on how many members of a gang one node's devices could serve."""

from math import inf

from shim.plugins.predicates.dra.candidates import candidates, unmetered
from shim.plugins.predicates.dra.stock import Stock, places
from shim.plugins.predicates.dra.verdicts import Ask


def copies(stock: Stock, ask: Ask) -> float:
    """By each request alone. One that could get a share, or that has admin access, sets no bound."""
    classes, most = {each.key: each for each in ask.classes}, inf
    for request in (request for spec in ask.specs for request in spec.requests if not request[0].admin):
        options, free = [candidates(stock, each, classes, unmetered) for each in request], 0
        for each in options:
            free |= each.tolerated & ~stock.taken
        if not any(stock.devices[place].traits.shared for place in places(free)):
            most = min(most, free.bit_count() // max(min(each.count for each in options), 1))
    return most
