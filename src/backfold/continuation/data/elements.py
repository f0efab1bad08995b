"""A matrix-valued Green's function as the real components of its Hermitian spectrum."""

from typing import NamedTuple

import numpy as np

from backfold.continuation.data.measurement import error_bars
from backfold.data.arrays import Array


class Components(NamedTuple):
    """Component c is trace(basis[c] @ matrix); the diagonal elements come first.

    `values` and `errors` are (components, points). Each is the Green's function of a real spectrum.
    """

    basis: Array
    values: Array
    errors: Array | None


def components(values: Array, errors: Array | None, kind: str) -> Components:
    """Split (points, n, n). Components that are zero at every point are left out, and stay zero."""
    size = values.shape[1]
    units = np.eye(size**2).reshape(size, size, size, size)
    rows, columns = np.triu_indices(size, 1)
    upper, lower = units[rows, columns], units[columns, rows]
    basis = np.concatenate([units[range(size), range(size)], (upper + lower) / 2, 1j * (upper - lower) / 2])
    found = np.einsum("cij,pji->cp", basis, values)
    if kind == "tau" or not np.iscomplexobj(values):
        found = found.real
    present = np.abs(found).max(axis=1) > 1e-13 * np.abs(values).max()
    present[:size] = True
    if errors is None:
        return Components(basis[present], found[present], None)

    bars = error_bars(errors[:, None, None] if errors.ndim == 1 else errors, values.shape)
    real, imaginary = bars.real**2, (bars.imag if np.iscomplexobj(bars) else bars) ** 2
    # A code that has symmetrised its output has copied one measurement, and not made two.
    copied = np.allclose(values, values.mT, rtol=1e-13, atol=0) or np.allclose(values, values.conj().mT, 1e-13, 0)
    shares = np.abs(basis) if copied else np.abs(basis) ** 2
    turned = np.any(basis.imag, axis=(1, 2))[:, None]
    same, swapped = (np.sqrt(np.einsum("cij,pij->cp", shares, part)) for part in (real, imaginary))
    spread = np.where(turned, swapped, same)
    if np.iscomplexobj(found):
        spread = spread + 1j * np.where(turned, same, swapped)
    return Components(basis[present], found[present], spread[present])
