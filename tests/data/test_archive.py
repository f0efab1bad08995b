from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np
import pytest

import backfold as bf
from backfold.data.archive import from_entries, read_archive, write_archive

DESCRIPTION = {"name": 'é, "checksum": 1', "scale": 1.2345678901234567e-05, "inner": {"a": 1, "checksum": 2}}
ARRAYS = {"a": np.arange(6, dtype=np.float32).reshape(2, 3), "b": np.array(True), "none": np.empty((0, 2))}


def opened(path, newest=3):
    with read_archive(path, "model", newest) as content:
        return content


def test_what_is_written_reads_back(tmp_path):
    write_archive(tmp_path / "m", "model", 3, DESCRIPTION, ARRAYS)
    description, arrays = opened(tmp_path / "m")
    assert description.items() >= DESCRIPTION.items()
    np.testing.assert_equal(arrays, ARRAYS)
    with pytest.raises(bf.InputError, match="m has the newer format 3; upgrade"):
        opened(tmp_path / "m", newest=2)


def test_every_flipped_bit_is_detected(tmp_path):
    path = tmp_path / "m"
    write_archive(path, "model", 3, DESCRIPTION, ARRAYS)
    whole = path.read_bytes()
    for bit in range(8 * len(whole)):
        path.write_bytes((int.from_bytes(whole) ^ 1 << bit).to_bytes(len(whole)))
        with pytest.raises(bf.InputError, match=r"damaged|not written by backfold"):
            opened(path)


@dataclass
class Entries:
    count: int
    share: float | None
    shares: dict[str, float]
    size: Literal["paper"] | None = "paper"


@pytest.mark.parametrize(
    "change", [{"count": 1.5}, {"size": "a"}, {"share": True}, {"shares": {"a": [1]}}, {"share": 10**400}]
)
def test_an_entry_of_another_type_is_damage(tmp_path, change):
    good = Entries(1, None, {"a": 1})
    assert from_entries(Entries, asdict(good)) == good
    write_archive(tmp_path / "m", "model", 3, {"entries": asdict(good) | change}, {})
    with pytest.raises(bf.InputError, match="damaged"), read_archive(tmp_path / "m", "model", 3) as (description, _):
        from_entries(Entries, description["entries"])
