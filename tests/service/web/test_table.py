"""Filtering, sorting and paging, against a slow and obvious reference."""

import random
import re

import pytest

from shim.model.errors import UserError
from shim.model.selectors import Labels
from shim.service.web.pages.table import Among, Number, Table, Text

FIELDS = {
    "name": Text(lambda row: row["name"]),
    "queue": Text(lambda row: row["queue"], below="."),
    "size": Number(lambda row: row["size"]),
    "node": Among(lambda name: lambda row: name in row["nodes"]),
}
TABLE = Table(FIELDS, lambda row: row["name"], dict, labels=lambda row: row["labels"], facet="queue", size=7)


def row(name, queue="", size=None, nodes=(), labels=None):
    return {"name": name, "queue": queue, "size": size, "nodes": nodes, "labels": Labels((labels or {}).items())}


ROWS = [
    row("a-1", "root.a", 1, ["n1"], {"example.com/rack": "r1", "name": "x"}),
    row("a-10", "root.a.b", 10, ["n1", "n2"], {"example.com/rack": "r10"}),
    row("a-2", "root.ab", 2, labels={"example.com/rack": "r1", "zone": "z"}),
    row("two words"),
]


def as_people_sort(text):
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", text)]


@pytest.mark.parametrize("sort", ["", "name", "-name", "queue", "-queue", "size", "-size"])
def test_the_pages_together_are_the_whole_list_in_order(sort):
    chance, field = random.Random(1), sort.lstrip("-")
    queues, sizes = ["", "q2", "q10", "q10.x"], [None, 0, 2, 10]
    rows = [row(f"n-{number}", chance.choice(queues), chance.choice(sizes)) for number in chance.sample(range(200), 60)]
    by_name = sorted(rows, key=lambda each: as_people_sort(each["name"]))
    filled = [each for each in by_name if field and each[field] not in (None, "")]
    filled.sort(key=lambda each: each[field] if field == "size" else as_people_sort(each[field]), reverse="-" in sort)
    pages = [TABLE.view(rows, {"sort": sort, "page": str(page)}) for page in range(1, 10)]
    assert [item for page in pages for item in page["items"]] == filled + [it for it in by_name if it not in filled]
    assert TABLE.view(rows, {"sort": sort, "page": "99"}) == pages[-1]


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ({"q": "A-1"}, ["a-1", "a-10"]),
        ({"q": "name=a-1"}, ["a-1"]),
        ({"queue": "root.a"}, ["a-1", "a-10"]),
        ({"q": "queue!=root.a"}, ["a-2", "two words"]),
        ({"q": "queue="}, ["two words"]),
        ({"q": "rack=r1"}, ["a-1", "a-2"]),
        ({"q": "example.com/rack=r1 zone=z"}, ["a-2"]),
        ({"rack": "r1", "q": "zone!=z"}, ["a-1"]),
        ({"q": "label:name=x"}, ["a-1"]),
        ({"q": "size>=2 size<10"}, ["a-2"]),
        ({"q": "node=n2"}, ["a-10"]),
        ({"q": 'name="two words"'}, ["two words"]),
        ({"q": '"o w'}, ["two words"]),
        ({"q": "=<img"}, []),
    ],
)
def test_a_field_matches_whole_values_and_a_word_any_part(given, names):
    assert [item["name"] for item in TABLE.view(ROWS, given)["items"]] == names


def test_a_facet_counts_what_the_other_terms_leave():
    assert TABLE.view(ROWS, {"queue": "root.a", "rack": "r1"})["values"] == [["root.a", 1], ["root.ab", 1]]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"q": "size>big"}, "size>big: write a number"),
        ({"q": "name>a"}, "name is text"),
        ({"sort": "node"}, "only by name, queue, size"),
        ({"page": "two"}, "whole number"),
        ({"q": "a " * 17}, "16 terms at most"),
    ],
)
def test_what_cannot_be_done_is_refused_and_not_ignored(given, cause):
    with pytest.raises(UserError, match=cause):
        TABLE.view(ROWS, given)
