"""A Context fed with plain manifests, through the decoders that the informers use."""

from itertools import count

import msgspec

from shim.cache.audit import discrepancies
from shim.cache.context import Context
from shim.kube.timestamps import rfc3339
from shim.model.change import Change
from shim.model.kinds import DECODERS
from shim.queues.loading import load_queues

EPOCH = 1_800_000_000.0


class Cluster:
    """Like an API server, it gives each new object a UID and a creation time."""

    def __init__(self, *objects, queues=None, ownership=None):
        self.context = Context(ownership)
        self.now = EPOCH
        self.objects = {}
        self._serial = count()
        if queues:
            self.configure(queues)
        self.add(*objects)

    @property
    def state(self):
        return self.context.snapshot()

    def configure(self, text):
        loaded = load_queues(text)
        assert loaded.config, loaded.faults
        self.context.configure(loaded.config)

    def add(self, *objects):
        """Create or replace."""
        self.context.apply([self._change(each) for each in objects])

    def patch(self, name, kind="Pod", **changes):
        """A JSON merge patch."""
        self.add(_merged(self.get(name, kind), changes))

    def delete(self, *names, kind="Pod"):
        gone = [_decoded(self.objects.pop(self._key(name, kind))) for name in names]
        self.context.apply([Change(kind, each.key, each.uid, None) for each in gone])

    def get(self, name, kind="Pod"):
        return self.objects[self._key(name, kind)]

    def entry(self, name):
        return self.state.pods[self.get(name)["metadata"]["uid"]]

    def check(self):
        """Every total and index equals a recount from the pods."""
        assert discrepancies(self.state) == []

    def _key(self, name, kind):
        return (kind, name) if (kind, name) in self.objects else (kind, f"default/{name}")

    def _change(self, manifest):
        key = manifest["kind"], _decoded(manifest).key
        known = self.objects.get(key, {}).get("metadata", {})
        identity = {
            "uid": known.get("uid") or f"uid-{next(self._serial)}",
            "creationTimestamp": known.get("creationTimestamp") or rfc3339(self.now),
        }
        manifest = self.objects[key] = manifest | {"metadata": identity | manifest["metadata"]}
        value = _decoded(manifest)
        return Change(manifest["kind"], value.key, value.uid, value)


def _decoded(manifest):
    return DECODERS[manifest["kind"]](msgspec.json.encode(manifest))


def _merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        merged[key] = _merged(merged.get(key), value)
    return {key: value for key, value in merged.items() if value is not None}
