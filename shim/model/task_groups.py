"""YuniKorn's gang declaration: the annotations `task-groups` and `schedulingPolicyParameters`."""

import re
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, field_validator, model_validator
from pydantic.alias_generators import to_camel

from shim.model.memos import memo
from shim.model.quantity import Quantity, nanos

MAX_MEMBERS = 50_000
MAX_GROUPS = 128
MAX_VALUES = 4096
DEFAULT_TIMEOUT = 900

_LONGEST_PARAMETERS = 1024
_TIMEOUT, _STYLE = "placeholderTimeoutInSeconds", "gangSchedulingStyle"


class GangParameters(NamedTuple):
    timeout: int = DEFAULT_TIMEOUT
    hard: bool = False
    given: bool = False
    """Whether the pod names a style or a timeout, and so asks for its gang to give up."""


class TemplatedClaim(BaseModel):
    """An entry of a pod's `resourceClaims`. A placeholder cannot pass on a claim that it shares by name."""

    model_config = ConfigDict(alias_generator=to_camel, frozen=True)

    resource_claim_template_name: str = Field(min_length=1)


class TaskGroup(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)

    name: str = Field(min_length=1)
    min_member: int = Field(ge=0)
    min_resource: dict[str, Quantity]
    node_selector: dict[str, str] | None = None
    tolerations: list[dict[str, Any]] | None = None
    affinity: dict[str, Any] | None = None
    topology_spread_constraints: list[dict[str, Any]] | None = None
    resource_claims: list[TemplatedClaim] | None = Field(None, max_length=32)
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None

    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, given: object) -> object:
        """As Go reads JSON. Operators written in Go send `MinMember`."""
        spellings = {field.alias.lower(): field.alias for field in cls.model_fields.values() if field.alias}
        return {spellings.get(k.lower(), k): v for k, v in given.items()} if isinstance(given, dict) else given

    @field_validator("min_member", mode="before")
    @classmethod
    def _is_no_flag(cls, given: object) -> object:
        return str(given) if isinstance(given, bool) else given

    @field_validator("min_resource")
    @classmethod
    def _are_quantities(cls, resources: dict[str, Quantity]) -> dict[str, Quantity]:
        for name, quantity in resources.items():
            if nanos(quantity) < 0:
                raise ValueError(f"{name} is negative")
        return resources


_TASK_GROUPS = TypeAdapter(tuple[TaskGroup, ...])


@memo(maxsize=1024)
def parse_task_groups(text: str) -> tuple[TaskGroup, ...] | str:
    """The groups, or what is wrong with them."""
    if (values := text.count(",")) > MAX_VALUES:
        return f"it has {values} values; the limit is {MAX_VALUES}"
    try:
        groups = _TASK_GROUPS.validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        return " ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
    if len(groups) > MAX_GROUPS:
        return f"it has {len(groups)} task groups; the limit is {MAX_GROUPS}"
    if len({group.name for group in groups}) < len(groups):
        return "two task groups have the same name"
    if sum(group.min_member for group in groups) > MAX_MEMBERS:
        return f"a gang may have at most {MAX_MEMBERS} members"
    return groups


def parse_gang_parameters(text: str) -> GangParameters | str:
    """The parameters, or what is wrong with them."""
    if len(text) > _LONGEST_PARAMETERS:
        return f"it has {len(text)} characters; the limit is {_LONGEST_PARAMETERS}"
    timeout, style = 0, ""
    for pair in re.findall(r"[^\s,;]+", re.sub(r"\s*=\s*", "=", re.sub("[\"']", "", text))):
        key, _, value = pair.lower().partition("=")
        if key == _TIMEOUT.lower() and (time := re.fullmatch(r"([0-9]{1,18})([smh]?)", value)):
            timeout = int(time[1]) * {"m": 60, "h": 3600}.get(time[2], 1)
        elif key == _STYLE.lower() and value in ("soft", "hard"):
            style = value
        else:
            return f"{pair[:80]!r} is neither {_TIMEOUT}=SECONDS nor {_STYLE}=Soft or Hard"
    return GangParameters(timeout or DEFAULT_TIMEOUT, style == "hard", bool(timeout or style))
