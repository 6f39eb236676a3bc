import json

import pytest

from shim.queues.loading import load_queues


def faults(*patterns):
    rules = [{"name": "fixed", "value": "root.a", "filter": {"type": "allow", "users": [each]}} for each in patterns]
    root = {"name": "root", "submitacl": "*", "queues": [{"name": "a"}]}
    return load_queues(
        json.dumps({"partitions": [{"name": "default", "queues": [root], "placementrules": rules}]})
    ).faults


def test_hundreds_of_ordinary_expressions_fit_the_budget():
    assert not faults(r"^\pL{1,63}$", *(f"^team-{number}-[a-z0-9-]{{1,20}}$" for number in range(500)))


@pytest.mark.parametrize("size", [50, 400])
def test_expressions_that_compile_to_too_much_are_refused(size):
    found = faults(*(rf"\pL{{{size}}}x{number}" for number in range(10)))
    assert "may compile to 200,000 instructions in all" in found[-1].message
