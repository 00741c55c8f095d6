import pytest
from hypothesis import given
from hypothesis import strategies as st

from knative_stack.kube.quantity import amount, canonical, value_of


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.05", "50m"),
        ("1000m", "1"),
        ("1.5", "1500m"),
        ("1024Mi", "1Gi"),
        ("1.5Gi", "1536Mi"),
        ("2000", "2k"),
        ("0m", "0"),
    ],
)
def test_quantities_are_spelt_as_the_api_server_does(text, expected):
    assert canonical(text) == expected


@given(st.integers(0, 10**7), st.sampled_from(["", "m", "k", "M", "Ki", "Mi", "Gi"]))
def test_the_spelling_keeps_the_value(number, suffix):
    assert value_of(canonical(f"{number}{suffix}")) == value_of(f"{number}{suffix}")


def test_the_scheduler_rounds_up():
    assert (amount("cpu", "1500u"), amount("memory", "1Ki")) == (2, 1024)
