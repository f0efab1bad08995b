"""The state that training borrows and gives back: the random generator, the threads and Ctrl-C."""

import re
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import torch

from backfold.errors import InputError, require_count
from backfold.notes import note

_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


def pick_device(name: str | None) -> torch.device:
    """The named device, or a CUDA GPU where there is one that works."""
    gpus = torch.cuda.device_count()
    known = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{index}" for index in range(gpus))]
    if name not in (None, "auto", *known):
        raise InputError(f"This machine has no device {name!r}; choose from auto, {', '.join(known)}.")
    device = torch.device(name if name in known else "cuda" if gpus else "cpu")
    if device.type == "cpu" or not (fault := _fault(device)):
        return device
    if name in known:
        raise InputError(f"PyTorch cannot use the device {name} ({fault}); choose cpu.")
    note(f"Training on the CPU, because PyTorch cannot use the GPU ({fault}).")
    return torch.device("cpu")


def _fault(gpu: torch.device) -> str:
    """Why a GPU that is counted cannot compute: an old driver, a chip that this build lacks, or no free memory."""
    try:
        with warnings.catch_warnings(action="ignore"):
            matrix = torch.ones(2, 2, device=gpu)
            (matrix @ matrix).sum().item()
    except Exception as error:  # torch has no common class for these
        return re.split(r"\.\s|\n", str(error).strip())[0] or type(error).__name__
    return ""


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Inside, torch's random numbers follow from `seed` and new tensors are made on `device`."""
    require_count("seed", seed, least=0)
    gpus = [device] if device is not None and device.type == "cuda" else []
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=gpus))
        torch.default_generator.manual_seed(int(seed) % 2**63)
        for gpu in gpus:
            stack.enter_context(gpu)
            stack.enter_context(torch.cuda.device(gpu))
            torch.cuda.manual_seed(int(seed) % 2**63)
        yield


@contextmanager
def threads(most: int) -> Iterator[None]:
    """Use at most this many threads: small matrices lose more by sharing than they gain."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, most))
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def finishing_on_interrupt() -> Iterator[threading.Event]:
    """Inside, the first Ctrl-C sets the event and makes all training wind up; a second one stops at once."""
    stop = threading.Event()

    def wind_up(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stop.set()

    with ExitStack() as stack:
        stack.callback(_stop.reset, _stop.set(stop))
        ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if ours and threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, wind_up))
        yield stop


def hurried() -> bool:
    """Whether the user has asked training to wind up."""
    stop = _stop.get()
    return stop is not None and stop.is_set()
