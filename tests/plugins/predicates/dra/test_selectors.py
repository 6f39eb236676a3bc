"""CEL selectors: Kubernetes' functions, errors, and which devices share a verdict."""

import json
import subprocess
import sys

import pytest

from shim.planner.planner import Planner
from shim.plugins.predicates.dra import verdicts
from shim.plugins.predicates.dra.selectors import Selector
from shim.plugins.predicates.dra.slices import decode_slice
from shim.sandbox.devices import DRIVER, device, device_slice, request
from shim.sandbox.objects import node
from tests.plugins.predicates.dra.cluster import DeviceCluster, claimant

OWN, MEMORY = f'device.attributes["{DRIVER}"]', f'device.capacity["{DRIVER}"].memory'
GPU = device(
    "gpu-0",
    {
        "model": "NVIDIA A100-SXM4",
        "index": 3,
        "ecc": True,
        "driver": {"version": "1.10.0-rc.2+build"},
        "links": {"ints": [1, 2]},
        "resource.kubernetes.io/pcieRoot": "pci0000:00",
    },
    capacity={"memory": {"value": "40Gi"}},
)
TRUE = [
    f'{OWN}.model.lowerAscii().matches("a100") && {OWN}.model.split(" ")[0] == "NVIDIA" && {OWN}.index < 3.5',
    'device.attributes["resource.kubernetes.io"].pcieRoot.startsWith("pci") && !device.allowMultipleAllocations',
    f'cel.bind(gpu, {OWN}, gpu.ecc && gpu.?absent.orValue(7) == 7) // it\'s ["a" comment',
    '!has(device.attributes["other.io"].x) && !("other.io" in device.attributes) && size(device.capacity["x"]) == 0',
    f"device.attributes[device.driver].exists(name, name == 'ecc') && ({OWN}.absent || true)",
    f'{MEMORY} == quantity("40960Mi") && {MEMORY}.isGreaterThan(quantity("42G")) && {MEMORY}.sign() == 1',
    'quantity("1.5").add(1).sub(quantity("500m")).asInteger() == 2 && !quantity("1m").isInteger()',
    'isQuantity("1e3") && !isQuantity("1 G") && quantity("500m").asApproximateFloat() == 0.5',
    f'{OWN}.driver.isGreaterThan(semver("1.9.0")) && {OWN}.driver.isLessThan(semver("1.10.0"))',
    f'{OWN}.driver.compareTo(semver("1.10.0-rc.10")) == -1 && {OWN}.driver == semver("1.10.0-rc.2")',
    f'{OWN}.driver.minor() == 10 && semver("v01.2", true).patch() == 0 && !isSemver("v1.2") && isSemver("1", true)',
    f"{OWN}.links.includes(2) && {OWN}.index.includes(3) && !{OWN}.ecc.includes(1) && {OWN}.links.isSorted()",
    "[3, 1, 3].sum() == 7 && [3, 1].min() == 1 && [3, 1, 3].lastIndexOf(3) == 2 && 'abab'.indexOf('b', 2) == 3",
    f"{OWN}.model.find('[0-9]+') == '100' && {OWN}.model.findAll('[0-9]+') == ['100', '4']",
    r"""sets.contains([1, 2], [2]) && 'device.attributes[' + r'\d' == "device.attributes[\\d" """,
]
TEN = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"
FAULTS = {
    f"{OWN}.absent": '"absent"',
    f"{OWN}.index": "the result is not true or false",
    'quantity("many") == quantity("1")': "'many' is not a quantity",
    f'{MEMORY}.isLessThan(semver("1.0.0"))': "not a quantity",
    'url("https://example.com").getHost() == ""': "url(string)",
    "1 +": "Syntax error",
    r'"a".matches("\\pL{400}")': "pattern too large",
    rf'{TEN}.all(a, {TEN}.all(b, "a".matches(r"\pL{{5}}" + string(a) + string(b)) || true))': "take too long",
    "".join(f"{TEN}.all({name}, " for name in "abcde") + "true)))))": "Iteration budget exceeded",
    "true || " * 2000 + "true": "it has more than 10240 characters",
}


@pytest.mark.parametrize("expression", TRUE)
def test_kubernetes_functions(expression):
    both = *claimant("a", request(where=expression)), *claimant("b", request(where=f"!({expression}\n)"))
    cluster = DeviceCluster(node("n1"), device_slice("n1", [GPU]), *both)
    assert cluster.explain("a").message == ""
    assert cluster.explain("b").message.endswith("1 cannot allocate all claims.")


@pytest.mark.parametrize("expression", FAULTS, ids=FAULTS.values())
def test_a_selector_that_fails_stops_its_own_pod_with_the_reason(expression):
    cluster = DeviceCluster(
        node("n1"), device_slice("n1", [GPU]), *claimant("a", request(where=expression)), *claimant("b")
    )
    message = cluster.explain("a").message
    assert f"request gpu: selector #0 on device {DRIVER}/n1/gpu-0: " in message and FAULTS[expression] in message
    assert cluster.fits("b") == ["n1"]


@pytest.mark.parametrize(
    ("expression", "reads"),
    [
        (f'device.driver == "x" && {MEMORY}.sign() > 0 && "x" in device.attributes && "y" in {OWN}', set()),
        (f'{OWN}.a == {OWN}["b"] && {OWN}.?c.orValue({OWN}[?"d"].value())', {"a", "b", "c", "d"}),
        (f"cel.bind(g, {OWN}, g.a && cel.bind(h, g.b, h))", {"a", "b"}),
        (f"cel.bind(g, {OWN}, g.exists(k, g[k] == 1))", None),
        (f"cel.bind(g, {OWN}, cel.bind(h, g, h.a))", {"a"}),
        (f"cel.bind(g, {OWN}, [g][0].a)", None),
        (f'{OWN}["a" + "b"]', None),
        (f'{OWN}["\\141"]', None),
        (f'{OWN} == {{"a": 1}}', None),
        (f"1 in {OWN}.links", {"links"}),
        ('device["attributes"]["x"].a', None),
        ("cel.bind(d, device, true)", None),
    ],
)
def test_only_the_attributes_that_a_selector_surely_ignores_are_left_out(expression, reads):
    assert Selector(expression).reads == reads


def test_a_costly_selector_is_evaluated_once_for_like_devices_and_refused_on_many_different_ones(monkeypatch):
    monkeypatch.setattr(verdicts, "_BUDGET", 100_000)
    costly = f"{TEN}.all(a, {TEN}.all(b, {OWN}.%s != ''))"
    gpus = {f"n{i}": [device(f"gpu-{j}", {"uuid": f"{i}-{j}", "model": "a100"}) for j in range(8)] for i in range(20)}
    cluster = DeviceCluster(
        *(each for name in gpus for each in (node(name), device_slice(name, gpus[name]))),
        *claimant("by-uuid", request(where=costly % "uuid")),
        *claimant("by-model", request(where=costly % "model")),
    )
    assert "take too long to evaluate" in cluster.explain("by-uuid").message
    assert len(cluster.fits("by-model")) == 20


@pytest.mark.parametrize(
    "costly",
    [
        r'!"a".matches("\\pL{5}")',
        f'"{"a" * 3000}".split("").all(x, isQuantity("1"))',
        f'{OWN}.all(x, {OWN}.all(y, x.find("q") == ""))',
        f'"{"a" * 1000}".replace("a", "{"a" * 2000}").lowerAscii() != ""',
        f'"{"a" * 500}".findAll("a").size() > 0',
    ],
    ids=["large regex", "loop over a string", "loops over attributes", "long string", "many matches"],
)
def test_work_that_a_short_expression_hides_is_charged(costly):
    """Each takes a millisecond or more."""
    charged, gpu = [], decode_slice(json.dumps(device_slice("n1", [GPU])).encode()).devices[0]
    assert Selector(costly).matches(gpu, charged.append)
    assert sum(charged) >= 10_000


@pytest.mark.parametrize(("attribute", "in_thread"), [("uuid", True), ("model", False)])
def test_long_work_on_selectors_leaves_the_event_loop(attribute, in_thread):
    gpus = [device(f"gpu-{i}", {"uuid": str(i), "model": "a100"}) for i in range(64)]
    costly = f"{TEN}.all(a, {TEN}.all(b, {OWN}.{attribute} != ''))"
    cluster = DeviceCluster(node("n1"), device_slice("n1", gpus), *claimant("a", request(where=costly)))
    planner = Planner(cluster.profile)
    planner.update(cluster.state, cluster.state.pending, 0)
    on_the_loop = planner.plan(cluster.state, 0, overdue=lambda: True).decisions
    assert (not on_the_loop, planner.next_is_long) == (in_thread, in_thread)
    assert [each.entry.node for each in on_the_loop or planner.plan(cluster.state, 0).decisions] == ["n1"]


def test_the_library_is_not_loaded_until_a_selector_is_evaluated():
    code = "import sys, shim.plugins.registry as r; r.new_profile(); sys.exit('cel_expr_python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
