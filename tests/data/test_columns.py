import pytest

from backfold.data.columns import match_name, select_columns
from backfold.errors import InputError

NAMES = ["t1", "t2", "t3", "gap [nm]", "S(1,1)", "cie_y", "cie_Y", "400", "402", "404"]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("t3, t1", ["t3", "t1"]),
        ("t*", ["t1", "t2", "t3"]),
        ("t2:t3,t2,", ["t2", "t3"]),
        ("1:2,4", ["t1", "t2", "gap [nm]"]),
        ("400:404", ["400", "402", "404"]),
        ("402.0", ["402"]),
        ("gap [nm]", ["gap [nm]"]),
        ("T1,S(1,1),cie_Y", ["t1", "S(1,1)", "cie_Y"]),
    ],
)
def test_selection(spec, expected):
    assert select_columns(NAMES, spec) == expected


@pytest.mark.parametrize("spec", ["", "t9", "z*", "0:2", "1:11", "t3:t1", "CIE_Y", "400:403", "1:"])
def test_a_bad_selection_is_refused(spec):
    with pytest.raises(InputError):
        select_columns(NAMES, spec)


def test_a_number_that_is_both_a_name_and_another_position_is_refused():
    with pytest.raises(InputError, match="position"):
        select_columns(["a", "b", "1", "2", "3"], "1:2")
    assert select_columns(["1", "2", "3"], "1:2") == ["1", "2"]
    assert select_columns(["a", "b", "1", "2", "3"], "a:b,2.0:3.0") == ["a", "b", "2", "3"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cie_y", "cie_y"),
        ("cie Y", "cie_Y"),
        ("Cie_y", None),
        ("Gap[nm] ", "gap [nm]"),
        ("4e2", "400"),
        ("4", None),
    ],
)
def test_matching(name, expected):
    assert match_name(name, NAMES) == expected
