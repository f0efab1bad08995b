"""NumPy constants as tensors, copied to a device once for a whole training and not at every step."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

_kept: ContextVar[dict[object, Tensor] | None] = ContextVar("kept", default=None)


def constant(like: Tensor, values: ArrayLike) -> Tensor:
    """The values on the device of `like`, in their own type. The result must not be changed in place."""
    array, kept = np.asarray(values), _kept.get()
    if kept is None:
        return torch.as_tensor(array, device=like.device)
    if (key := (array.tobytes(), array.dtype, array.shape, like.device)) not in kept:
        kept[key] = torch.tensor(array, device=like.device)
    return kept[key]


@contextmanager
def keeping_constants() -> Iterator[None]:
    """Inside, equal constants are one tensor, which lives until the end."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)
