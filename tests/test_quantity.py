import pytest

from shim.model.quantity import QuantityError, amount, approximate, spell


@pytest.mark.parametrize(
    ("resource", "text", "expected"),
    [
        ("memory", "0.5Gi", 2**29),
        ("memory", "1e3", 1000),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "1Ei", 2**60),
        ("memory", "50E", 50 * 10**18),
        ("memory", "1500m", 2),
        ("memory", "1500e-3", 2),
        ("memory", "+100k", 100_000),
        ("cpu", "1500m", 1500),
        ("cpu", "0.1m", 1),
        ("cpu", ".5", 500),
        ("cpu", 0.5, 500),
        ("cpu", 1e-05, 1),
        ("cpu", 2, 2000),
    ],
)
def test_quantities_are_exact(resource, text, expected):
    assert amount(resource, text) == expected
    assert amount(resource, spell(resource, expected)) == expected


@pytest.mark.parametrize("text", ["1K", "", "Gi", "1GB", "1 Gi", "1e", "one", "1e99999", "9" * 100, "\u0661", True])
def test_a_bad_quantity_is_an_error_never_zero(text):
    with pytest.raises(QuantityError):
        amount("memory", text)


def test_amounts_read_well():
    assert [approximate("cpu", n) for n in (0, 250, 1500, 10_000)] == ["0", "250m", "1.5", "10"]
    assert [approximate("memory", n) for n in (512, 3 * 2**29, 2**30)] == ["512", "1.5Gi", "1Gi"]
