"""The pod as the real API server describes it, with the fields of features that are switched off."""

from tests.model.pod_fields import unjudged_fields


def test_every_pod_field_is_read_or_listed_as_harmless(api):
    schemas = api.json("GET", "/openapi/v3/api/v1")["components"]["schemas"]
    by_kind = {name.rpartition(".")[2]: schema for name, schema in schemas.items()}

    def kind_of(field):
        [inner] = field.get("items", field).get("allOf") or [field.get("items", field)]
        return inner.get("$ref", "").rpartition(".")[2]

    def fields_of(kind):
        return {name: kind_of(field) for name, field in by_kind[kind]["properties"].items()}

    assert fields_of("PodSpec")["containers"] == "Container"
    assert unjudged_fields(fields_of) == []
