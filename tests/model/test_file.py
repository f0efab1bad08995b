import errno
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import backfold as bf

STORED = Path(__file__).parent
MODEL = STORED / "format-1" / "mmn.safetensors"


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("format-*/*.safetensors")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_a_file_of_any_format_gives_its_recorded_outputs_also_when_saved_again(path, tmp_path):
    bf.load(path).save(tmp_path / "again")
    recorded, model = json.loads(path.with_name("outputs.json").read_text())[path.stem], bf.load(tmp_path / "again")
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
        (lambda d: d.update(format=4), "newer format 4; upgrade"),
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


def test_opening_a_model_does_not_import_sympy():
    script = "import sys, backfold; backfold.load(sys.argv[1]); sys.exit('sympy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, STORED / "format-3" / "network.safetensors"], check=True)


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


def test_a_method_that_could_not_be_opened_again_is_not_saved(tmp_path):
    class Mine(bf.MMN):
        name = "mine"

    with pytest.raises(bf.InputError, match="add the method mine"):
        replace(bf.load(MODEL), method=Mine()).save(tmp_path / "m")
