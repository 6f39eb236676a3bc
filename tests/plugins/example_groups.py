"""A gang API in one file, as docs/architecture.md says to write one. Its kind shares its name with coscheduling's."""

from msgspec.json import decode
from msgspec.structs import replace

from shim.framework.interface import GangSource
from shim.model.resources import Resource
from shim.model.wire import Count, Decoder, Named, Wire

GROUPS = Resource("PodGroup", "example.com/v1", "podgroups", True, optional=True, other_versions=("v1beta1",))
GROUP_NAME = "example.com/group"


class Spec(Wire):
    size: Count


class Group(Wire):
    metadata: Named
    spec: Spec

    key = property(lambda self: self.metadata.key)
    uid = property(lambda self: self.metadata.uid)


class ExampleGroups(GangSource):
    name = "example group"
    kinds = {GROUPS: Decoder(lambda raw: decode(raw, type=Group), Group)}
    annotations = (GROUP_NAME,)

    def gang_of(self, pod, app_id):
        return pod.annotations.get(GROUP_NAME, "")

    def read(self, state, gang):
        group = state.listers.get(GROUPS, str(gang.key))
        return replace(gang, minimum={"": group.spec.size}) if group else replace(gang, fault="it does not exist")
