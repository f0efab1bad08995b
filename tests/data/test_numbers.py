import cmath
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backfold.cli.values import as_effort, intervals
from backfold.data.numbers import as_number, parse_range, to_complex, to_number
from backfold.errors import InputError

SPELLINGS = {
    "0.4": 0.4,
    "0,4": 0.4,
    "0,400": 0.4,
    "1.891": 1.891,
    "1e-3": 0.001,
    "1.0D-03": 0.001,
    "\u22122.5": -2.5,
    "1,800.5": 1800.5,
    "1.800,5": 1800.5,
    "1,800,000": 1.8e6,
    "1'800": 1800,
}


@pytest.mark.parametrize(("text", "number"), SPELLINGS.items())
def test_a_number_means_the_same_everywhere(text, number):
    assert to_number(text) == as_number(text, "a") == as_effort(text) == number
    assert parse_range(text, "a") == parse_range(f"{text}..{text}", "a") == (number, number)
    assert parse_range(f">= {text}", "a") == parse_range(f"{text}..", "a") == (number, math.inf)
    assert parse_range(f"≤{text}", "a") == parse_range(f"-inf..{text}", "a") == (-math.inf, number)
    assert [as_number(end, "a") for end in intervals((f"a={text}..{text}",))["a"]] == [number, number]


@pytest.mark.parametrize("text", ["1,800", ">=1,800", "0..1,800", "-1,800..0"])
def test_a_doubtful_number_is_asked_about(text):
    with pytest.raises(InputError, match=r"as -?1800 or as -?1\.800"):
        parse_range(text, "Q")


@pytest.mark.parametrize(
    "text", ["", "nan", "inf", "10²", "1 nm", "0...5", "2..1", ">=", "..", "1..2..3", ">=inf", None]
)
def test_what_is_no_value_or_range_is_refused(text):
    with pytest.raises(InputError, match="Q"):
        parse_range(text, "Q")


def test_the_decimal_mark_settles_thousands():
    assert [to_number(text, "point") for text in ("1,800", "1.800", "0,800")] == [1800, 1.8, 0.8]
    assert [to_number(text, "comma") for text in ("1,800", "1.800", "0.800")] == [1.8, 1800, 0.8]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("2.0000-1.5E-4i", 2 - 1.5e-4j),
        ("1.5e-3i", 1.5e-3j),
        ("-2j", -2j),
        ("1.0 + 2.0i", 1 + 2j),
        ("1,5-2,5i", 1.5 - 2.5j),
        ("( 1.0D0, -2.0D0)", 1 - 2j),
        ("9.9e-01,-6.2e-03", 0.99 - 0.0062j),
        ("(-2.0e+01dB,9.0e+01°)", 0.1j),
        ("2∠180°", -2),
    ],
)
def test_complex_numbers(text, number):
    assert cmath.isclose(to_complex(text), number)


@pytest.mark.parametrize("text", ["i", "1", "(1,2)", "1+2", "Si", "1..2", "(1e9dB,0°)", ".,."])
def test_what_is_not_complex(text):
    assert to_complex(text) is None


@given(st.floats(allow_nan=False), st.floats(allow_nan=False))
def test_pythons_own_spelling_reads_back(real, imag):
    assert to_number(repr(real)) == real
    assert to_complex(f"({real}{imag:+}j)") == complex(real, imag)
