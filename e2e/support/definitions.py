"""A CRD that takes any fields, in place of the one that an operator would bring."""

from shim.sandbox.objects import manifest


def definition(resource):
    group, version = resource.api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    spec = {"group": group, "scope": "Namespaced" if resource.namespaced else "Cluster", "versions": [served]}
    spec["names"] = {"kind": resource.kind, "plural": resource.plural}
    name, notes = f"{resource.plural}.{group}", {"api-approved.kubernetes.io": "unapproved"}
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, annotations=notes, spec=spec)
