import errno
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import backfold as bf

STORED = Path(__file__).parent / "format-1"
MODEL = STORED / "mmn.safetensors"


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("*.safetensors")))
def test_a_file_of_the_first_format_gives_its_recorded_outputs(name):
    recorded, model = json.loads((STORED / "outputs.json").read_text())[name], bf.load(STORED / f"{name}.safetensors")
    np.testing.assert_allclose(model.predict(recorded["x"]), recorded["y"], atol=1e-4)
    designs = model.solve(recorded["y"], refine=0)
    np.testing.assert_allclose(designs.x[:, 0], recorded["designs"], atol=5e-3)
    np.testing.assert_allclose(designs.error[:, 0], recorded["error"], rtol=0.02, atol=1e-5)


def rewritten(path, change):
    with safe_open(MODEL, "numpy") as file:
        description = json.loads(file.metadata()["backfold"])
    change(description)
    save_file(load_file(MODEL), path, {"backfold": json.dumps(description)})
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(format=2), "newer format 2; upgrade"),
        (lambda d: d.update(kind="recipe"), "holds a recipe"),
        (lambda d: d.update(method="os.system"), "damaged"),
        (lambda d: d.pop("x"), "damaged"),
        (lambda d: d["settings"].update(width=10**6, manifolds=10**4), "damaged"),
        (lambda d: d["whole"].update(depth=10**9), "damaged"),
        (lambda d: d["x"][0].update(scale=0), "damaged"),
        (lambda d: d["x"][0].update(low="one"), "damaged"),
    ],
)
def test_a_file_that_claims_too_much_is_refused(tmp_path, change, message):
    with pytest.raises(bf.InputError, match=message):
        bf.load(rewritten(tmp_path / "m", change))


def test_damaged_and_foreign_files_are_refused(tmp_path):
    whole, path = MODEL.read_bytes(), tmp_path / "m"
    flipped = whole[:-900] + bytes([whole[-900] ^ 1]) + whole[-899:]
    for content in b"", whole[:100], whole[:-1], flipped, (2**60).to_bytes(8, "little") + b"{}":
        path.write_bytes(content)
        with pytest.raises(bf.InputError, match="damaged"):
            bf.load(path)
    torch.save({"weight": torch.ones(2)}, path)
    with pytest.raises(bf.InputError, match="not a backfold model"):
        bf.load(path)
    save_file({"weight": np.ones(2)}, path)
    with pytest.raises(bf.InputError, match="not written by backfold"):
        bf.load(path)


def test_a_full_disk_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    model, path = bf.load(MODEL), tmp_path / "m"
    path.write_text("earlier")

    def fill_up(self, data):
        self.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(bf.InputError, match="No space left"):
        model.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
