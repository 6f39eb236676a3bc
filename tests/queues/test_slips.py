"""A limit or protection with a slip in it is read as meant, or refused at its line and read protectively."""

import random
import re
from dataclasses import replace

import pytest

from shim.queues.loading import load_queues
from shim.queues.placement import RejectedError, Submission, place
from tests.queues.files import config, file, only, queue, rule

GPU = "nvidia.com/gpu"


def properties(**written):
    return file(queue("a", properties={key.replace("_", "."): value for key, value in written.items()}))


def denying(*users, type="deny"):
    return file(queue("a"), rules=[rule("provided", filter={"type": type, "users": list(users)})])


SLIPS = {
    "policy": (properties(preemption_policy="disable"), "default, fence, disabled", "preemption.policy: disable"),
    "policy left blank": (properties(preemption_policy=None), "cannot be ''", "preemption.policy: null"),
    "property's name": (properties(priority_ofset=1), "did you mean priority.offset?", "priority.ofset: 1"),
    "property's family": (properties(preemption="disabled"), "unknown property", "preemption: disabled"),
    "delay without a unit": (properties(preemption_delay=5), "45s", "preemption.delay: 5"),
    "limit among properties": (properties(maxapplications=5), "out of properties", "maxapplications: 5"),
    "mistyped resource": (file(queue("a", max={"vcores": 4})), "did you mean vcore?", "vcores: 4"),
    "short resource": (file(queue("a", max={"gpu": 4})), GPU, "gpu: 4"),
    "plural GPUs": (file(queue("a", max={GPU + "s": 4})), f"did you mean {GPU}?", f"{GPU}s: 4"),
    "ResourceQuota's limit": (file(queue("a", max={"limits." + GPU: 4})), f"mean {GPU}?", f"limits.{GPU}: 4"),
    "ResourceQuota's count": (file(queue("a", max={"count/jobs.batch": 4})), "only pods", "count/jobs.batch: 4"),
    "vendor without a domain": (file(queue("a", max={"nvidia/gpu": 0})), f"mean {GPU}?", "nvidia/gpu: 0"),
    "vendor's wrong domain": (file(queue("a", max={"nvidia.io/gpu": 0})), f"mean {GPU}?", "nvidia.io/gpu: 0"),
    "a pod's protection": (properties(**{"allow-preemption": "no"}), "unknown property", "allow-preemption: 'no'"),
    "invented protection": (properties(preemptible=False), "unknown property", "preemptible: false"),
    "property with a domain": (
        file(queue("a", properties={"yunikorn.apache.org/preemption.policy": "disabled"})),
        "did you mean preemption.policy?",
        "yunikorn.apache.org/preemption.policy: disabled",
    ),
    "memory without a unit": (file(queue("a", guaranteed={"memory": 512})), "means 512 bytes", "memory: 512"),
    "resource without a value": (file(queue("a", max={"memory": None})), "has no value", "memory: null"),
    "half an application": (file(queue("a", maxapplications=0.5)), "whole number", "maxapplications: 0.5"),
    "cpu above vcore": (file(queue("a", queue("b", max={"cpu": 2}), max={"vcore": 1})), "above the 1", "max:"),
    "second document": (file() + "---\nother: [\n", "only the first", "other: ["),
    "no default partition": ("partitions: []", "add a partition named default", "partitions: []"),
    "template on a leaf": (file(queue("a", childtemplate={"maxapplications": 1})), "no effect", "childtemplate:"),
    "blank after a comma": (file(root={"submitacl": "sue, bob"}), "'bob' is no user", "submitacl: sue, bob"),
    "wildcard among names": (file(root={"submitacl": "sue,*"}), "'*' alone", "submitacl: sue,*"),
    "expression among the denied": (denying("a", "b*"), "only entry", "- b*"),
    "mistyped tag": (file(rules=[rule("tag", "namespaces")]), "did you mean namespace?", "value: namespaces"),
    "rule that passes the queues by": (
        file(queue("a"), rules=[rule("user", parent=rule("fixed", "root"))]),
        "root.root",
        "parent:",
    ),
}


@pytest.mark.parametrize("case", SLIPS)
def test_a_slip_is_an_error_at_its_line_and_starts_a_scheduler_that_evicts_nobody(case):
    text, reason, line = SLIPS[case]
    loaded = load_queues(text)
    message, at = only(loaded.errors, text)
    assert (loaded.faults, at, loaded.config.preemption_enabled) == ((), line, False)
    assert reason in message


def test_a_limit_that_cannot_be_read_holds_only_the_pods_that_it_concerns():
    bad = {"gpu": 1}
    text = file(
        queue("a", queue("below"), max=bad),
        queue("b", queue("fixed"), childtemplate={"resources": {"max": bad}}),
        queue("c", guaranteed=bad, limits=[{"users": ["sue"], "maxresources": bad}]),
        rules=[rule("provided", create=True)],
    )
    read = load_queues(text).config
    faults = {name: read.resolve(f"root.{name}", {}).fault for name in ("a.below", "a.x", "b.fixed", "b.x", "c", "x")}
    assert [name for name, fault in faults.items() if "no pod asks for 'gpu'" in fault] == ["a.below", "a.x", "b.x"]
    assert [[limit.max["pods"] for limit in read.limits("root.c", user, [])] for user in ("sue", "bob")] == [[0], []]


def test_the_siblings_of_a_root_with_limits_are_held():
    read = load_queues("partitions: [{queues: [{name: root, maxapplications: 1}, {name: a}]}]").config
    assert [path for path, one in read.queues.items() if one.fault] == ["root.a"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({GPU: 0}, {GPU: 0}),
        ({"cpu": "1500m"}, {"cpu": 1500}),
        ({"requests.cpu": 1, "count/pods": 2, "rdma/hca": 3}, {"cpu": 1000, "pods": 2, "rdma/hca": 3}),
        ({"cpu": 2, "vcore": 3}, {"cpu": 3000}),
        ({"Memory": "1Gi", "nvidia.com/GPU": 1}, {"memory": 2**30, GPU: 1}),
        ({"nvidia.com/vgpu": 1, "example.com/Fpga": 1}, {"nvidia.com/vgpu": 1, "example.com/Fpga": 1}),
    ],
)
def test_a_plain_limit_is_read_as_meant_wherever_it_stands(written, meant):
    limits, template = [{"users": ["sue"], "maxresources": written}], {"resources": {"max": written}}
    read = config(queue("a", parent=True, max=written, limits=limits, childtemplate=template)).queues["root.a"]
    assert read.max == read.template.max == read.user_limits["sue"].max == meant


@pytest.mark.parametrize(
    ("text", "admitted"),
    [
        (denying("bob", type="Deny"), ["sue", "007"]),
        (denying("bob", "007"), ["sue"]),
        (denying("bob", "s*"), []),
        (file(queue("a"), root={"submitacl": "sue, bob"}), ["sue"]),
    ],
    ids=["capital", "odd name", "unclear entry", "user or group"],
)
def test_nobody_gets_in_through_a_slip(text, admitted):
    def admits(user):
        try:
            return place(load_queues(text).config, Submission("root.a", user, [], "default"))
        except RejectedError:
            return False

    assert list(filter(admits, ["bob", "sue", "007"])) == admitted


# Every limit, ACL, filter and protection. «Marks» enclose the words of the format and ⟨marks⟩ the free names.
MARKED = """\
partitions:
  - name: «default»
    «preemption»:
      «enabled»: «false»
    placementrules:
      - name: «provided»
        «filter»:
          «type»: «deny»
          «users»: [⟨bob⟩, ⟨eve⟩]
          «groups»: [⟨guests⟩]
      - name: «tag»
        «value»: «namespace»
        «create»: «false»
        «filter»:
          «type»: «allow»
          «users»: [⟨sue⟩]
    queues:
      - name: root
        queues:
          - name: a
            «submitacl»: ⟨sue⟩ ⟨dev⟩
            «adminacl»: ⟨ann⟩
            «maxapplications»: «5»
            «resources»:
              «guaranteed»:
                «vcore»: «2»
                «memory»: «4Gi»
              «max»:
                «vcore»: «8»
                «memory»: «64Gi»
                «pods»: «30»
                «ephemeral-storage»: «9Ti»
                «hugepages-2Mi»: «1Gi»
                «nvidia.com/gpu»: «0»
            «properties»:
              «preemption.policy»: «disabled»
              «preemption.delay»: «90s»
              «preemption.inside»: «disabled»
              «preemption.reclaim»: «surplus»
              «preemption.budgets»: «respect»
              «priority.policy»: «fence»
              «priority.offset»: «7»
              «gang.policy»: «strict»
            «limits»:
              - «users»: [⟨sue⟩]
                «maxapplications»: «2»
                «maxresources»:
                  «vcore»: «1»
              - «groups»: [⟨dev⟩]
                «maxresources»:
                  «memory»: «8Gi»
          - name: b
            «parent»: «true»
            «submitacl»: ⟨sue⟩
            «childtemplate»:
              «maxapplications»: «3»
              «properties»:
                «preemption.policy»: «fence»
              «resources»:
                «max»:
                  «vcore»: «4»
"""


def unmarked(text):
    return re.sub("[«»⟨⟩]", "", text)


def slips_of(word, rng):
    """Another digit or unit would be another valid amount, so those stay."""
    letters = [match.start() for match in re.finditer("[a-z]", word)] if not re.search(r"\d", word) else []
    yield from (word.upper(), word.lower(), word.title(), word + rng.choice("bcdfjqx"))
    if amount := re.fullmatch(r"(\d+)\D+", word):
        yield amount[1]
    for at in rng.sample(letters, min(4, len(letters))):
        yield word[:at] + word[at + 1 :]
        yield word[:at] + word[at] + word[at:]
        yield word[:at] + rng.choice("jqxz") + word[at + 1 :]
        yield word[:at] + word[at + 1 : at + 2] + word[at] + word[at + 2 :]


def drafts(rng):
    for match in re.finditer("«(.*?)»", MARKED):
        for slipped in slips_of(match[1], rng):
            yield MARKED.count("\n", 0, match.start()) + 1, MARKED[: match.start()] + slipped + MARKED[match.end() :]
    for match in re.finditer("(?<=[ [])[«⟨][^:,\\]\n]*[»⟩]", MARKED):  # a whole key or value
        for slipped in (f'"{match[0]}"', f"'{match[0]}'", f"“{match[0]}”", f"\"'{match[0]}'\""):
            yield MARKED.count("\n", 0, match.start()) + 1, MARKED[: match.start()] + slipped + MARKED[match.end() :]


def meaning(read):
    """Without the texts as written."""

    def bare(one):
        template = one.template and replace(one.template, properties=lower_case(one.template.properties))
        return replace(one, properties={}, template=template)

    return replace(read, text="", queues={path: bare(one) for path, one in read.queues.items()})


def lower_case(written):
    return {key: value.lower() for key, value in written.items()}


@pytest.mark.parametrize("seed", range(2))
def test_one_slip_anywhere_gives_the_clean_files_meaning_or_a_refusal_at_its_line(seed):
    clean = load_queues(unmarked(MARKED))
    assert (clean.errors, clean.warnings) == ((), ())
    wrong, refused = [], 0
    for line, draft in drafts(random.Random(seed)):
        loaded = load_queues(text := unmarked(draft))
        refused += bool(loaded.errors)
        if line not in [each.line for each in loaded.errors] and (
            loaded.errors or meaning(loaded.config) != meaning(clean.config)
        ):
            wrong.append((text.splitlines()[line - 1].strip(), loaded.errors))
    assert not wrong, "\n".join(map(str, wrong))
    assert refused > 1000
