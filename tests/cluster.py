"""A simulated cluster that is fed with plain manifests, through the decoders that the informers use."""

from itertools import count

import msgspec
from msgspec.structs import asdict, replace

from shim.cache.audit import discrepancies
from shim.cache.context import Context
from shim.cache.state import State
from shim.kube.timestamps import rfc3339
from shim.model.change import Change
from shim.plugins.registry import new_profile
from shim.queues.loading import load_queues
from shim.simulator.cluster import SimulatedCluster

EPOCH = 1_800_000_000.0
DECODERS = {resource.kind: each.decode for resource, each in reversed(new_profile().kinds.items())}
"""Of several kinds with one name, the first."""


class Cluster(SimulatedCluster):
    """Like an API server, it gives each new object a UID and a creation time."""

    def __init__(self, *objects, queues=None, ownership=None, settings=None):
        profile = new_profile(settings)
        super().__init__(Context(State(profile, ownership)), profile, EPOCH)
        self.objects = {}
        """The manifests, as the test gave them."""
        self.stored = {}
        """By kind and key, the last change to each object, also by a decision."""
        self._uids = count()
        self._resources = {(at.api_version, at.kind): each for each in profile.kinds for at in each.at_each_version()}
        if queues:
            self.configure(queues)
        self.add(*objects)

    def configure(self, text):
        loaded = load_queues(text)
        assert loaded.config, loaded.faults
        self.context.configure(loaded.config)

    def publish(self, changes):
        for change in changes:
            key = change.kind.partition(".")[0], change.key
            if change.value is not None:
                self.stored[key] = change
            elif key in self.stored and self.stored[key].uid == change.uid:
                del self.stored[key]
                self.objects.pop(key, None)
        super().publish(changes)

    def add(self, *objects):
        """Create or replace."""
        self.publish([self.change(each) for each in objects])

    def patch(self, name, kind="Pod", **changes):
        """A JSON merge patch. What decisions have changed stays, unless the patch changes it too."""
        key = self._key(name, kind)
        before, change = self._decoded(self.objects[key]), self.change(_merged(self.objects[key], changes))
        patched = {field: value for field, value in asdict(change.value).items() if value != getattr(before, field)}
        self.publish([replace(change, value=replace(self.stored[key].value, **patched))])

    def delete(self, *names, kind="Pod"):
        self.publish([replace(self.stored[self._key(name, kind)], value=None) for name in names])

    def get(self, name, kind="Pod"):
        return self.objects[self._key(name, kind)]

    def entry(self, name):
        return self.state.pods[self.stored[self._key(name, "Pod")].uid]

    def check(self):
        """Every total and index equals a recount from the pods."""
        assert discrepancies(self.state) == []

    def _key(self, name, kind):
        return (kind, name) if (kind, name) in self.stored else (kind, f"default/{name}")

    def change(self, manifest):
        key = manifest["kind"], self._decoded(manifest).key
        known = self.objects.get(key, {}).get("metadata", {})
        identity = {
            "uid": known.get("uid") or f"uid-{next(self._uids)}",
            "creationTimestamp": known.get("creationTimestamp") or rfc3339(self.now),
        }
        manifest = self.objects[key] = manifest | {"metadata": identity | manifest["metadata"]}
        value = self._decoded(manifest)
        return Change(self._resource(manifest).key, value.key, value.uid, value)

    def _resource(self, manifest):
        exact = self._resources.get((manifest.get("apiVersion"), manifest["kind"]))
        return exact or next(each for each in self.profile.kinds if each.kind == manifest["kind"])

    def _decoded(self, manifest):
        return self.profile.kinds[self._resource(manifest)].decode(msgspec.json.encode(manifest))


def _merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        merged[key] = _merged(merged.get(key), value)
    return {key: value for key, value in merged.items() if value is not None}
