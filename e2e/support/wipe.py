"""Put a sandbox back as it started.

It is done in etcd, which takes milliseconds for any number of objects and needs no controller to clear finalizers.
The API server follows etcd, so its caches and watches see ordinary deletions.
"""

import base64
import itertools
import json
import urllib.request

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Baseline:
    def __init__(self, etcd):
        self._etcd = etcd
        self._keys = set(self._read(b"/registry/", keys_only=True))
        self._namespaces = self._read(b"/registry/namespaces/")

    def restore(self, under=b"/registry/"):
        keys = self._read(under, keys_only=True)
        for original, run in itertools.groupby(sorted(keys), self._keys.__contains__):
            if not original:
                added = list(run)
                self._call("deleterange", key=added[0], range_end=added[-1] + b"\0")
        now = self._read(b"/registry/namespaces/")
        for key, value in self._namespaces.items():  # tests label and annotate "default"
            if now.get(key) != value:
                self._call("put", key=key, value=value)

    def _read(self, prefix, keys_only=False):
        reply = self._call("range", key=prefix, range_end=prefix + b"\xff", keys_only=keys_only)
        return {base64.b64decode(kv["key"]): base64.b64decode(kv.get("value", "")) for kv in reply.get("kvs", [])}

    def _call(self, verb, **fields):
        body = json.dumps(fields, default=lambda raw: base64.b64encode(raw).decode()).encode()
        with DIRECT.open(f"{self._etcd}/v3/kv/{verb}", body, timeout=60) as reply:
            return json.load(reply)
