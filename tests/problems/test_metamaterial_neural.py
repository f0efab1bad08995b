import numpy as np
import pytest

from backfold import InputError, problems

NORMALISED = np.random.default_rng(0).uniform(-1, 1, (2100, 8))


def load(folder):
    return problems.get("metamaterial-neural", folder=folder)


def physical(x):
    return np.hstack([41 + 11 * x[:, :4], 47 + 5 * x[:, 4:]])


def save(state, path, zipped=True):
    import torch

    if path.suffix == ".npz":
        np.savez(path, **{name: np.asarray(values) for name, values in state.items()})
    else:
        torch.save(state, path, _use_new_zipfile_serialization=zipped)


def test_the_published_arrays_reproduce_the_field_solver(public_data):
    folder = public_data / "metamaterial"
    x, y = np.loadtxt(folder / "x_192.txt"), np.loadtxt(folder / "y_192.txt")
    assert np.mean((load(folder).simulate(physical(x)) - y) ** 2) == pytest.approx(3.36e-4, rel=0.01)


@pytest.mark.parametrize("suffix", [".pth", ".pt", ".npz"])
def test_the_mean_of_the_files_agrees_with_torch(tmp_path, make_network, suffix):
    outputs = []
    for seed in range(2):
        state, run = make_network(seed, last_is_plain=suffix != ".npz")
        save(state, tmp_path / f"mm{seed}{suffix}")
        outputs.append(run(NORMALISED))
    (tmp_path / f"._mm0{suffix}").write_text("left by macOS")
    (tmp_path / "notes.txt").write_text("not a network")
    expected = np.mean(outputs, axis=0)
    assert expected.std(axis=0).min() > 1e-3
    np.testing.assert_allclose(load(str(tmp_path)).simulate(physical(NORMALISED)), expected, atol=1e-5)


def test_the_old_format_is_refused_with_a_cure_that_works(tmp_path, make_network):
    import torch

    state, run = make_network(0)
    save(state, file := tmp_path / "old.pth", zipped=False)
    with pytest.raises(InputError, match=r"before 1\.6") as refusal:
        load(tmp_path)
    eval(str(refusal.value).split("anew with ")[1].removesuffix("."), {"torch": torch, "FILE": file})
    np.testing.assert_allclose(load(tmp_path).simulate(physical(NORMALISED)), run(NORMALISED), atol=1e-5)


@pytest.mark.parametrize("suffix", [".pt", ".npz"])
def test_a_file_cannot_run_code(tmp_path, suffix):
    marker = tmp_path / "ran"

    class Touch:
        def __reduce__(self):
            return marker.touch, ()

    save({"linears.0.weight": Touch()}, tmp_path / f"a{suffix}")
    with pytest.raises(InputError, match="more than named arrays"):
        load(tmp_path)
    assert not marker.exists()


@pytest.mark.parametrize("suffix", [".pt", ".npz"])
def test_damaged_and_foreign_files_are_named(tmp_path, make_network, suffix):
    state, _ = make_network(0)
    path = tmp_path / f"net{suffix}"
    save(state, path)
    whole = path.read_bytes()
    for content in (b"", b"<html>", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"net{suffix} is unreadable"):
            load(tmp_path)
    for changed, cause in (
        ({"weight": state["convs.3.bias"]}, "lacks 'linears.0.weight'"),
        ({**state, "linears.0.weight": state["linears.0.weight"][:, :5]}, "do not fit"),
        ({**state, "convs.1.weight": state["convs.1.weight"][..., :3]}, "300 finite"),
        ({**state, "convs.3.bias": state["convs.3.bias"] * np.nan}, "300 finite"),
    ):
        save(changed, path)
        with pytest.raises(InputError, match=cause):
            load(tmp_path)


def test_missing_empty_and_mixed_folders(tmp_path):
    with pytest.raises(InputError, match="no folder"):
        load(tmp_path / "absent")
    with pytest.raises(InputError, match="holds no"):
        load(tmp_path)
    (tmp_path / "a.pt").touch()
    (tmp_path / "b.npz").touch()
    with pytest.raises(InputError, match="mixes two"):
        load(tmp_path)
