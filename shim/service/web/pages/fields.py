"""Fields that several tables have."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from shim.model.durations import positive_duration
from shim.model.quantity import CPU, MEMORY, amount
from shim.service.web.pages.table import Number
from shim.views.amounts import gpus

T = TypeVar("T")


def amount_fields(read: Callable[[T], Mapping[str, int]], prefix: str = "") -> dict[str, Number[T]]:
    return {
        f"{prefix}cpu": Number(lambda item: read(item).get(CPU, 0), partial(amount, CPU)),
        f"{prefix}memory": Number(lambda item: read(item).get(MEMORY, 0), partial(amount, MEMORY)),
        f"{prefix}gpu": Number(lambda item: gpus(read(item))),
    }


def age_field(now: float, created: Callable[[T], float | None]) -> Number[T]:
    return Number(lambda item: now - at if (at := created(item)) else None, positive_duration)
