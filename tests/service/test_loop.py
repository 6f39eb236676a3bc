from shim.sandbox.objects import node, pod
from shim.service import loop


async def test_while_requeueing_is_put_off_a_quiet_namespace_still_gets_freed_room(harness, monkeypatch):
    monkeypatch.setattr(loop, "_PAUSE_PER_FUTILE_SECOND", 1e12)
    monkeypatch.setattr(loop, "_LONGEST_PAUSE", 3600)
    harness.lead(node("n1", 4), pod("running", 4, nodeName="n1"), pod("quiet", 3))
    await harness.told("quiet")
    harness.add(node("tiny", 2))
    await harness.settle()  # a requeue, which puts off the next for an hour
    harness.delete("running")
    assert await harness.bind("quiet") == "n1"
