"""A file as people save it reads like a clean one, or the message gives the file, the line and the cause."""

import io
import json
import os
import sys

import msgspec
import pytest

from shim.model.errors import UserError
from shim.offline.reading import limits, objects
from shim.offline.reading.objects import read_objects
from shim.offline.reading.yaml_text import resolve
from shim.sandbox.objects import node
from tests.offline.builders import as_list

CLEAN = """\
apiVersion: v1
kind: Pod
metadata:
  name: a
  labels: {app: web}
spec:
  nodeSelector: {app: web}
  containers:
  - name: main
    resources:
      requests: {cpu: "0.5"}
"""
POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "a", "labels": {"app": "web"}},
    "spec": {
        "nodeSelector": {"app": "web"},
        "containers": [{"name": "main", "resources": {"requests": {"cpu": "0.5"}}}],
    },
}
JSON = json.dumps(POD, indent=2)


@pytest.fixture
def read(save):
    def run(content=None, path=None):
        warnings = []
        return [found.body for found in read_objects(path or save(content), warnings)], warnings

    return run


SAVED = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "files with marks, joined by cat": b"# one\n" + ("---\n" + CLEAN).encode("utf-8-sig"),
    "PowerShell's UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "comments and empty documents": f"# hello\n---\n---\n# Source: chart\n{CLEAN}---\n{{}}\n...\n",
    "anchors": CLEAN.replace("labels: ", "labels: &l ").replace("nodeSelector: {app: web}", "nodeSelector: *l"),
    "merges": CLEAN.replace("labels: ", "labels: &l ").replace("nodeSelector: {app: web}", "nodeSelector: {<<: *l}"),
    "a number for a quantity": CLEAN.replace('"0.5"', ".50"),
    "empty fields, as Helm leaves them": CLEAN + "  tolerations:\n  affinity: null\n",
    "no apiVersion": CLEAN.replace("apiVersion: v1\n", ""),
    "JSON": JSON,
    "JSON with tabs": json.dumps(POD, indent="\t"),
    "JSON in UTF-16": JSON.encode("utf-16"),
    "JSON with a trailing comma": JSON.replace('"0.5"', '"0.5",'),
    "JSON between dashes": JSON + "\n---\n",
    "a List": as_list(POD),
    "a List in a List": as_list(as_list(POD), as_list()),
    "an array": [POD],
    "a PodList": {"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": POD["metadata"], "spec": POD["spec"]}]},
}


@pytest.mark.parametrize("case", SAVED)
def test_reads_like_a_clean_file(read, case):
    assert read(SAVED[case]) == ([POD], [])


def test_json_documents_may_follow_one_another(read):
    assert read(JSON + JSON) == ([POD, POD], [])


@pytest.mark.parametrize("escaped", [True, False])
@pytest.mark.parametrize("text", ["😀", "\x7f\x85", "a \u2028 b", '\\ud83d "/": \t', "\uffff", "é" * 2000, "<<", ""])
def test_json_that_is_not_yaml_means_what_it_does_as_json(read, text, escaped):
    secret = {"apiVersion": "v1", "kind": "Secret", "data": {text: [text, None, -1.5, True]}}
    assert read("\t" + json.dumps(secret, ensure_ascii=escaped, separators=(",", "\n\t:"))) == ([secret], [])


def test_an_anchor_may_be_defined_again(read):
    (body,), _ = read("kind: Secret\nx: [&a 1, *a, &a 2, *a, !!str 3]")
    assert body["x"] == [1, 1, 2, 2, "3"]


@pytest.mark.parametrize("between", ["", "\n"])
def test_large_lists_are_cut_whatever_words_msgspec_has_for_its_errors(save, monkeypatch, between):
    decode = msgspec.json.decode

    def reworded(*arguments, **options):
        try:
            return decode(*arguments, **options)
        except msgspec.DecodeError as error:
            raise type(error)("no") from None

    monkeypatch.setattr(msgspec.json, "decode", reworded)
    monkeypatch.setattr(objects, "LARGE_BYTES", 0)
    text = between.join([json.dumps(as_list(node("n1")))] * 3)
    assert [json.loads(bytes(item.raw)) for item in objects.read_dump(save(text), [])] == [node("n1")] * 3
    with pytest.raises(UserError, match=f":{text.count(chr(10)) + 2}: not valid JSON: Expecting ':'"):
        list(objects.read_dump(save(text + '\n{"items" []}'), []))


PLAIN = {"y": True, "Off": False, "~": None, "1e3": 1000, ".5": 0.5}
PLAIN |= {"010": 8, "08": 8, "0o17": 15, "0x1F": 31, "1_000": 1000, "-0b11": -3}
PLAIN |= {text: text for text in ("yEs", "1:30", "2020-01-01", "=", "1e999", "500m", "-")}


@pytest.mark.parametrize(("plain", "value"), PLAIN.items())
def test_plain_scalars_mean_what_they_do_to_kubectl(plain, value):
    assert (resolve(plain), type(resolve(plain))) == (value, type(value))


def test_a_merge_overrides_the_keys_above_it_as_in_kubectl(read):
    (body,), warnings = read("kind: Secret\nx: {a: 1, <<: [{a: 2, b: 1, c: 2}, {b: 2}], c: 3}")
    assert (body["x"], warnings) == ({"a": 2, "b": 1, "c": 3}, [])


@pytest.mark.parametrize("written", ["1.10", "yes", "007", "1e3"])
def test_a_label_keeps_its_spelling_and_earns_a_warning(read, written):
    (body,), warnings = read(CLEAN.replace("labels: {app: web}", f"labels: {{v: {written}}}"))
    assert body["metadata"]["labels"] == {"v": written}
    assert warnings == [f"in.yaml:5: metadata.labels.v: the API server would refuse {written}; put it in quotes"]


@pytest.mark.parametrize("written", ["2026-01-31T12:00:00Z", "2026-01-31 12:00:00+00:00", "2026-01-31T13:00:00+01:00"])
def test_times_come_out_as_the_server_writes_them(read, written):
    (body,), warnings = read(CLEAN.replace("  name: a\n", f"  name: a\n  creationTimestamp: {written}\n"))
    assert (body["metadata"]["creationTimestamp"], warnings) == ("2026-01-31T12:00:00Z", [])


WARNED = {
    "  nodeSelecter: {a: b}\n": "spec.nodeSelecter is ignored: did you mean nodeSelector?",
    "  TOLERATIONS: []\n": "spec.TOLERATIONS is ignored: did you mean tolerations?",
    "      limit: {cpu: 1}\n": "spec.containers[0].resources.limit is ignored: did you mean limits?",
    "    tolerations: []\n": "spec.containers[0].tolerations is ignored: it belongs in the pod's spec",
    "  nodeAffinity: {}\n": "spec.nodeAffinity is ignored: it belongs under affinity",
    "  nodeSelector: {a: b}\n": '"nodeSelector" repeats line 7; only the last one counts',
    "  priority: '5'\n": "spec.priority: the API server would refuse 5; remove the quotes",
    "  preemptionPolicy: never\n": 'spec.preemptionPolicy is "never", not one of PreemptLowerPriority, Never',
}


@pytest.mark.parametrize("addition", WARNED)
def test_slips_that_change_scheduling_are_warned_of(read, addition):
    assert read(CLEAN + addition)[1] == [f"in.yaml:12: {WARNED[addition]}"]


def test_warnings_are_few(read):
    _, warnings = read(CLEAN + "  priority: 1\n" * 101)
    assert warnings[20:] == ["in.yaml: 80 more warnings are not shown"]


BOMB = "kind: Secret\na0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
TOWER = "kind: Secret\na0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
REFUSED = {
    "bad quantity": (CLEAN.replace("0.5", "1GB"), ":11: spec.containers[0].resources.requests.cpu must be a quantity"),
    "negative quantity": (CLEAN.replace("0.5", "-1"), ":11: spec.containers[0].resources.requests.cpu must be a"),
    "bad quantity in JSON": (JSON.replace("0.5", "lots"), ":19: spec.containers[0].resources.requests.cpu must be a"),
    "mapping for a list": (CLEAN + "  tolerations: {a: b}", ":12: spec.tolerations must be a list, but is a mapping"),
    "text for a number": (CLEAN + "  priority: high", ':12: spec.priority must be a whole number, but is "high"'),
    "misspelt required field": (CLEAN.replace("spec:", "spek:\n  a: b\nspecs:"), ':1: spec is missing (is "specs" a'),
    "no name": (CLEAN.replace("  name: a\n", ""), ":3: metadata.name is missing"),
    "no kind": ("replicas: 3", ":1: kind is missing"),
    "misspelt kind": (CLEAN.replace("Pod", "pod"), ':1: there is no kind "pod"; did you mean Pod?'),
    "wrong group": ("apiVersion: apps/v1\nkind: Job", ":1: a Job has apiVersion batch/v1, not apps/v1"),
    "plain text": ("No resources found", ":1: expected a Kubernetes object"),
    "tab": (CLEAN.replace("  labels", "\tlabels"), ":5: not valid YAML: a tab indents this line"),
    "no-break space": (CLEAN.replace("kind: ", "kind:\xa0"), "has a no-break space"),
    "Markdown": (f"```yaml\n{CLEAN}```", ":1: not valid YAML: remove the ``` lines"),
    "C comment": (f"// a pod\n{JSON}", "comments start with #"),
    "unrendered template": (CLEAN.replace("name: a", "name: {{ .Name }}"), ":4: a key must be text; if this is a {{"),
    "open quote": (CLEAN + '  a: "b\n', ":12: not valid YAML: found unexpected end of stream"),
    "control character": (CLEAN + "  a: \x1b[0m", ":12: not valid YAML: it holds the control character U+001B"),
    "not Unicode": (CLEAN.encode() + b"# caf\xe9\n", "line 12: byte 0xe9 is not UTF-8"),
    "cut-off JSON": (JSON[:-2], ":24: not valid JSON: it ends too early"),
    "half a surrogate pair": (JSON.replace("main", "\\ud800"), ":16: not valid"),
    "anchor of another document": ("kind: &k Secret\n---\nkind: *k", ":3: *k names no anchor"),
    "alias of itself": ("kind: Secret\na: &a [*a]", ":2: *a names no anchor"),
    "alias bomb": (BOMB, "aliases expand beyond the limit of 1,048,576 values"),
    "deep YAML": ("a: " + "[" * 500, ":1: nested deeper than the limit of 100"),
    "deep JSON": ('{"a":' * 5000, ":1: nested deeper than the limit of 100"),
    "deep through aliases": (TOWER, ":101: nested deeper than the limit of 100"),
    "escape codes stay text": (CLEAN + '  priority: "\\e[2J"', 'but is "\\x1b[2J"'),
}


@pytest.mark.parametrize("case", REFUSED)
def test_faults_are_named_with_their_place(read, case):
    content, message = REFUSED[case]
    with pytest.raises(UserError, match=r"^in\.yaml:") as refusal:
        read(content)
    assert message in str(refusal.value)


@pytest.mark.parametrize(("start", "limit"), [("kind: Pod", limits.YAML_BYTES), ('{"kind"', limits.JSON_BYTES)])
def test_a_file_that_is_too_large_is_refused_unread(read, save, start, limit):
    os.truncate(save(start), limit + 1)
    with pytest.raises(UserError, match="larger than the limit"):
        read(path="in.yaml")


def test_standard_input_is_read_up_to_the_limit(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert read(path="-") == ([POD], [])
    monkeypatch.setattr(limits, "YAML_BYTES", 10_000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode() * 100)))
    with pytest.raises(UserError, match="<stdin>: larger than the limit"):
        read(path="-")


def test_a_folder_gives_its_manifests_at_any_depth(read, save):
    for name in ("b.YML", "a.yaml", "sub/c.json", ".git/d.yaml", "notes.txt"):
        save(CLEAN.replace("name: a", f"name: {name}"), f"app/{name}")
    save("replicas: 3", "app/values.yaml")
    bodies, warnings = read(path="app")
    assert [body["metadata"]["name"] for body in bodies] == ["a.yaml", "b.YML", "sub/c.json"]
    assert warnings == ["app/values.yaml:1: skipped, because it holds no Kubernetes object"]


@pytest.mark.parametrize(
    ("path", "cause"), [("gone.yaml", "No such file"), ("https://a.test/b", "URLs are not fetched")]
)
def test_a_path_that_cannot_be_read_is_named(read, path, cause):
    with pytest.raises(UserError, match=f"{path}: {cause}"):
        read(path=path)
