"""The shape of a queues.yaml. `python -m shim.queues.reading.schema` prints it as a JSON Schema for editors."""

import json
import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator


def _flag(value: object) -> bool:
    word = value.lower() if isinstance(value, str) else None
    if word not in ("true", "yes", "y", "on", "false", "no", "n", "off"):
        raise ValueError("must be true or false")
    return word in ("true", "yes", "y", "on")


def _number(value: object) -> int | float:
    """A number in any spelling of YAML's, where a leading zero means octal."""
    text = value.replace("_", "").strip() if isinstance(value, str) and len(value) < 64 else ""
    if re.fullmatch(r"[+-]?0[0-7]+", text):
        return int(text, 8)
    if re.fullmatch(r"[+-]?(0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+|0|[1-9][0-9]*)", text):
        return int(text, 0)
    if re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?", text):
        return float(text)
    raise ValueError("must be a number")


def _count(value: object) -> int:
    if not 0 <= (number := _number(value)) < 2**64:
        raise ValueError("must be 0 or more, and below 2^64")
    return int(number)


Flag = Annotated[bool, BeforeValidator(_flag)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_count)]
Weight = Annotated[float, BeforeValidator(_number)]
Text = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]
Quantity = Annotated[
    str, WithJsonSchema({"type": ["string", "integer"], "pattern": r"^[0-9]+\s*(m|k|[MGTPE]|[KMGTPE]i)?$"})
]
Quantities = dict[str, Quantity | None]
Properties = dict[str, Text | None]


def _allow_null(schema: dict[str, Any]) -> None:
    for key, shape in schema["properties"].items():
        shape.pop("title", None)
        about = {"description": shape.pop("description")} if "description" in shape else {}
        shape.pop("default", None)
        schema["properties"][key] = about | (shape if "anyOf" in shape else {"anyOf": [shape, {"type": "null"}]})


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, json_schema_extra=_allow_null)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        known = cls.model_fields
        return {key: value for key, value in data.items() if value is not None or key not in known}


class ResourcesSpec(Spec):
    guaranteed: Quantities = Field(default_factory=dict)
    """The share that preemption wins back and never takes away. CPU is `vcore`."""
    max: Quantities = Field(default_factory=dict)
    """The most that the queue may use. A resource that is not named is unlimited."""


class TemplateSpec(Spec):
    maxapplications: Count = 0
    properties: Properties = Field(default_factory=dict)
    resources: ResourcesSpec = Field(default_factory=ResourcesSpec)


class LimitSpec(Spec):
    limit: Text = ""
    """A description."""
    users: list[Text] = Field(default_factory=list)
    """Each gets the amount. `*` stands for every user who is not named."""
    groups: list[Text] = Field(default_factory=list)
    """Each gets the amount. `*` is one limit that all other groups share."""
    maxresources: Quantities = Field(default_factory=dict)
    maxapplications: Count = 0


class QueueSpec(Spec):
    name: Text = ""
    parent: Flag = False
    """Makes a queue without configured children a parent."""
    resources: ResourcesSpec = Field(default_factory=ResourcesSpec)
    maxapplications: Count = 0
    """How many applications may run at once; the rest wait."""
    properties: Properties = Field(default_factory=dict)
    adminacl: Text = ""
    submitacl: Text = ""
    """`user1,user2 group1,group2`, or `*` for everyone."""
    childtemplate: TemplateSpec = Field(default_factory=TemplateSpec)
    """Shapes the leaves that rules make below this queue."""
    queues: "list[QueueSpec]" = Field(default_factory=list)
    limits: list[LimitSpec] = Field(default_factory=list)


class FilterSpec(Spec):
    type: Text = ""
    """`allow` (the default) or `deny`."""
    users: list[Text] = Field(default_factory=list)
    """Names, or one regular expression."""
    groups: list[Text] = Field(default_factory=list)
    """Names, or one regular expression."""


class RuleSpec(Spec):
    name: Text = ""
    """`provided`, `user`, `fixed` or `tag`."""
    value: Text = ""
    """The queue of a `fixed` rule, or the tag of a `tag` rule: `namespace` or `namespace.parentqueue`."""
    create: Flag = False
    """May the rule make a queue that is not configured?"""
    parent: "RuleSpec | None" = None
    """The rule that gives the parent queue."""
    filter: FilterSpec = Field(default_factory=FilterSpec)


class PreemptionSpec(Spec):
    enabled: Flag = True
    quotapreemptionenabled: Flag = False
    """Accepted, and not supported."""


class NodeSortSpec(Spec):
    type: Text = ""
    """`fair` (the default) or `binpacking`."""
    resourceweights: dict[str, Weight | None] = Field(default_factory=dict)


class ResolverSpec(Spec):
    type: Text = ""
    """Accepted, and not supported: groups come from the pod."""


class PartitionSpec(Spec):
    name: Text = ""
    """Only `default` takes pods."""
    queues: list[QueueSpec] | None = None
    placementrules: list[RuleSpec] = Field(default_factory=list)
    """Tried in order, once for each application."""
    limits: list[LimitSpec] = Field(default_factory=list)
    """The limits of the root queue."""
    preemption: PreemptionSpec = Field(default_factory=PreemptionSpec)
    nodesortpolicy: NodeSortSpec = Field(default_factory=NodeSortSpec)
    usergroupresolver: ResolverSpec = Field(default_factory=ResolverSpec)


class FileSpec(Spec):
    model_config = ConfigDict(title="queues.yaml")

    partitions: list[PartitionSpec] = Field(default_factory=list)
    checksum: Text = ""
    """Ignored."""


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **FileSpec.model_json_schema()}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
