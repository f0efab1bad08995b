"""Where training runs, and the fastest arithmetic there."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Literal

import torch

from backfold.errors import InputError
from backfold.notes import note

CPU = torch.device("cpu")
Hardware = Literal["float32", "bfloat16", "gpu"]
_wide_products: ContextVar[torch.dtype | None] = ContextVar("wide_products", default=None)


def pick_device(name: str | None, is_small: bool = False) -> torch.device:
    """The named device, or a CUDA GPU where there is one that works and the job is large enough to gain by it."""
    gpus = torch.cuda.device_count()
    known = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{index}" for index in range(gpus))]
    if name not in (None, "auto", *known):
        raise InputError(f"This machine has no device {name!r}; choose from auto, {', '.join(known)}.")
    device = torch.device(name if name in known else "cuda" if gpus and not is_small else "cpu")
    if device.type == "cpu" or not (fault := _fault(device)):
        return device
    if name in known:
        raise InputError(f"PyTorch cannot use the device {name} ({fault}); choose cpu.")
    note(f"Training on the CPU, because PyTorch cannot use the GPU ({fault}).")
    return CPU


def with_fallback[Result](work: Callable[[torch.device], Result], device: torch.device) -> Result:
    """`work(device)`, or `work(CPU)` if a GPU fails at it: by running out of memory, or on a step it cannot replay."""
    if device.type != "cpu":
        try:
            return work(device)
        except InputError:
            raise
        except Exception as error:  # torch has no common class for these
            note(f"Training on the CPU, because the GPU could not do it ({_first_sentence(error)}).")
    return work(CPU)


def _fault(gpu: torch.device) -> str:
    """Why a GPU that is counted cannot compute: an old driver, a chip that this build lacks, or no free memory."""
    try:
        with warnings.catch_warnings(action="ignore"):
            matrix = torch.ones(2, 2, device=gpu)
            (matrix @ matrix).sum().item()
    except Exception as error:
        return _first_sentence(error)
    return ""


def _first_sentence(error: Exception) -> str:
    return re.split(r"\.\s|\n", str(error).strip())[0] or type(error).__name__


def hardware(device: torch.device) -> Hardware:
    """A GPU, or a CPU by the fastest numbers that it multiplies. Sizes of networks and batches follow from this."""
    return "gpu" if device.type != "cpu" else "bfloat16" if _has_bfloat16() else "float32"


def _has_bfloat16() -> bool:
    """Only where the processor has the instructions: emulated bfloat16 is slower than float32."""
    is_native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return bool(is_native and torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported())


@contextmanager
def coarse_products(device: torch.device, wanted: bool = True) -> Iterator[None]:
    """Inside, wide layers multiply several times faster, to two or three digits: in TF32 or bfloat16, if at hand."""
    with ExitStack() as stack:
        if wanted and (kind := hardware(device)) == "bfloat16":
            stack.callback(_wide_products.reset, _wide_products.set(torch.bfloat16))
        elif wanted and kind == "gpu":
            matmul = torch.backends.cuda.matmul
            stack.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
            matmul.fp32_precision = "tf32"
        yield


def wide_products() -> torch.dtype | None:
    """The type that wide layers should multiply in, if it is not their own."""
    return _wide_products.get()
