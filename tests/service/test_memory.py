from shim.model import memos
from shim.service.memory import Falls


def answers(counts):
    falls = Falls()
    return [number for number, pods in enumerate(counts) if falls.has_ended(pods)]


def test_memory_is_returned_once_when_a_fall_has_ended():
    assert answers([1000, 5000, 3000, 1000, 1000, 1000]) == [4]


def test_churn_and_small_falls_return_none():
    assert answers([1000, 950, 950, 1000, 920, 920]) == []
    assert answers([20, 0, 0]) == []


def test_memory_is_returned_after_a_bulky_pod_has_gone():
    falls = Falls()
    memos.forget()
    assert [falls.has_ended(10) for _ in range(3)] == [True, False, False]
