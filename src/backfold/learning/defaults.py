"""PyTorch's global settings, as backfold needs them whatever the user's program has chosen."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def default_torch() -> Iterator[None]:
    """Inside, new tensors are float32 and can have gradients. It also serves as a decorator."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False):
            yield
    finally:
        torch.set_default_dtype(dtype)
