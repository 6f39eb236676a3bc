"""Signatures are read once, and last no longer than their pods."""

import json
import weakref

from shim.model import memos
from shim.model.pod import decode_pod
from shim.sandbox.objects import pod


def signature(number, **spec):
    return decode_pod(json.dumps(pod("p", "1234m", f"{number}Ki", **spec)).encode()).signature


def test_a_pod_keeps_its_signature_when_it_is_bound_from_a_large_backlog():
    memos.forget()
    backlog = [signature(number) for number in range(1, 3000)]

    assert signature(1, nodeName="n1") is backlog[0]


def test_a_signature_that_no_pod_has_is_dropped_as_others_come():
    memos.forget()
    gone = weakref.ref(signature(1))

    for number in range(2, 3000):
        signature(number)

    assert gone() is None
