"""The Meta-Material benchmark's published stand-in for a field solver: the mean of a few trained networks."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from backfold.data.arrays import Array
from backfold.data.files import PathLike
from backfold.errors import InputError, listing
from backfold.problems.metamaterial import FREQUENCIES, Metamaterial

# The networks take (x - CENTRE) / SCALE.
CENTRE, SCALE = np.repeat([41.0, 47.0], 4), np.repeat([11.0, 5.0], 4)
STRIDES_AND_PADDINGS = ((2, 3), (1, 2), (1, 2))
ROWS_AT_ONCE = 2048


class NeuralMetamaterial(Metamaterial):
    """The mean of the networks in a folder: PyTorch state dicts (.pt, .pth), or NumPy archives (.npz).

    The archives hold the author's earlier networks, whose last linear layer also has batch norm and ReLU.
    """

    name = "metamaterial-neural"
    needs_folder = True

    def __init__(self, folder: PathLike) -> None:
        folder = Path(folder).expanduser()
        if not folder.is_dir():
            raise InputError(f"There is no folder {folder}; name the one that holds the networks, unzipped.")
        self.files = tuple(sorted(p for p in folder.glob("[!.]*") if p.suffix.lower() in (".npz", ".pt", ".pth")))
        if not self.files:
            raise InputError(f"{folder} holds no .pt, .pth or .npz file; name the folder with the networks.")
        if len({_is_archive(path) for path in self.files}) > 1:
            names = listing(path.name for path in self.files)
            raise InputError(f"{folder} mixes two different simulators ({names}); keep the .npz files apart.")
        self._networks = [_load(path) for path in self.files]

    def forward(self, x: Array, rng: np.random.Generator) -> Array:
        inputs = ((x - CENTRE) / SCALE).astype(np.float32)
        y = np.zeros((len(x), len(FREQUENCIES)))
        for start in range(0, len(x), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            for network in self._networks:
                y[rows] += network(inputs[rows])
        return y / len(self._networks)


@dataclass(frozen=True)
class _Network:
    """Affine layers (weight, bias) with a ReLU between each two."""

    layers: list[tuple[Array, Array]]

    def __call__(self, values: Array) -> Array:
        for weight, bias in self.layers[:-1]:
            values = np.maximum(values @ weight + bias, 0)
        weight, bias = self.layers[-1]
        return values @ weight + bias


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def _load(path: Path) -> _Network:
    if path.read_bytes().startswith(pickle.PROTO):
        raise InputError(
            f"{path} is in the format of PyTorch before 1.6, which cannot be opened without running code. If you trust "
            "it, save it anew with torch.save(torch.load(FILE, map_location='cpu', weights_only=False), FILE)."
        )
    try:
        arrays = _read(path)
    except Exception as error:  # the readers raise a dozen kinds on a damaged file
        raise InputError(
            f"{path} is unreadable, damaged or more than named arrays; use the network's state dict."
        ) from error
    try:
        network = _fold(arrays, last_is_plain=not _is_archive(path))
        probe = network(np.zeros((1, len(CENTRE)), np.float32))
    except KeyError as error:
        raise InputError(f"{path} is not a Meta-Material network: it lacks {error}. Move it elsewhere.") from error
    except (ValueError, IndexError) as error:
        raise InputError(f"{path} is not a Meta-Material network: its layers do not fit. Move it elsewhere.") from error
    if probe.shape[1] != len(FREQUENCIES) or not np.isfinite(probe).all():
        raise InputError(f"{path} does not give a spectrum of {len(FREQUENCIES)} finite numbers. Move it elsewhere.")
    return network


def _read(path: Path) -> dict[str, Array]:
    """Named arrays. Neither reader runs code from the file."""
    with path.open("rb") as file:
        if _is_archive(path):
            stored = np.load(file, allow_pickle=False)
        else:
            import torch

            stored = torch.load(file, map_location="cpu", weights_only=True)
        return {name: np.asarray(values).astype(float) for name, values in dict(stored).items()}


def _fold(arrays: Mapping[str, Array], last_is_plain: bool) -> _Network:
    """Fold each batch norm into its linear layer, and all the convolutions into one more."""
    count = max(1, sum(f"linears.{i}.weight" in arrays for i in range(len(arrays))))
    layers = [(arrays[f"linears.{i}.weight"].T, arrays[f"linears.{i}.bias"]) for i in range(count)]
    for i, (weight, bias) in enumerate(layers[: count - last_is_plain]):
        gain, shift, mean, variance = (
            arrays[f"bn_linears.{i}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + 1e-5)
        layers[i] = weight * gain, (bias - mean) * gain + shift

    # The convolutions are affine, so their answers to zero and to each unit vector say everything.
    width = len(layers[-1][1])
    answers = _convolutions(arrays, np.eye(width + 1, width, k=-1))
    weight, bias = answers[1:] - answers[0], answers[0]
    if last_is_plain:
        last_weight, last_bias = layers.pop()
        weight, bias = last_weight @ weight, last_bias @ weight + bias
    return _Network([(w.astype(np.float32), b.astype(np.float32)) for w, b in [*layers, (weight, bias)]])


def _convolutions(arrays: Mapping[str, Array], signals: Array) -> Array:
    """Three transposed convolutions and a sum over channels, on signals (rows, length)."""
    values = signals[..., None]
    for i, (stride, padding) in enumerate(STRIDES_AND_PADDINGS):
        kernel = arrays[f"convs.{i}.weight"]
        _, channels, taps = kernel.shape
        span = stride * (values.shape[1] - 1) + 1
        spread = np.zeros((len(values), span + taps - 1, channels))
        for tap in range(taps):
            spread[:, tap : tap + span : stride] += values @ kernel[..., tap]
        values = spread[:, padding:-padding] + arrays[f"convs.{i}.bias"]
    return values @ arrays["convs.3.weight"].ravel() + arrays["convs.3.bias"]
