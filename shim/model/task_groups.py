"""YuniKorn's gang declaration: the annotations `task-groups` and `schedulingPolicyParameters`."""

from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, field_validator
from pydantic.alias_generators import to_camel

from shim.model.quantity import Quantity, nanos

MAX_MEMBERS = 50_000
DEFAULT_TIMEOUT = 900


class TaskGroup(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)

    name: str = Field(min_length=1)
    min_member: int = Field(gt=0, strict=True)
    min_resource: dict[str, Quantity]
    node_selector: dict[str, str] | None = None
    tolerations: list[dict[str, Any]] | None = None
    affinity: dict[str, Any] | None = None
    topology_spread_constraints: list[dict[str, Any]] | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None

    @field_validator("min_resource")
    @classmethod
    def _are_quantities(cls, resources: dict[str, Quantity]) -> dict[str, Quantity]:
        for name, quantity in resources.items():
            if nanos(quantity) < 0:
                raise ValueError(f"{name} is negative")
        return resources


_TASK_GROUPS = TypeAdapter(tuple[TaskGroup, ...])


@lru_cache(maxsize=1024)
def parse_task_groups(text: str) -> tuple[TaskGroup, ...] | str:
    """The groups, or what is wrong with them."""
    try:
        groups = _TASK_GROUPS.validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        return " ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
    if len({group.name for group in groups}) < len(groups):
        return "two task groups have the same name"
    if sum(group.min_member for group in groups) > MAX_MEMBERS:
        return f"a gang may have at most {MAX_MEMBERS} members"
    return groups


def parse_gang_parameters(text: str) -> tuple[int, bool]:
    """The timeout in seconds, and whether the gang is Hard."""
    given = dict(pair.partition("=")[::2] for pair in text.split())
    seconds = given.get("placeholderTimeoutInSeconds", "")
    timeout = int(seconds) if seconds.isascii() and seconds.isdigit() and len(seconds) < 19 else 0
    return timeout or DEFAULT_TIMEOUT, given.get("gangSchedulingStyle") == "Hard"
