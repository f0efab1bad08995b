"""The state that training borrows and gives back: the random generator, the threads and Ctrl-C."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import torch

from backfold.errors import require_count

# Threads wait for each other after every small product, so on a busy machine sharing a small network stalls it.
WEIGHTS_PER_THREAD = 500_000
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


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


def count_weights(module: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def useful_threads(module: torch.nn.Module) -> int:
    """How many of PyTorch's threads the module's products repay."""
    return max(1, count_weights(module) // WEIGHTS_PER_THREAD)


def keep_freed_memory() -> None:
    """Stop glibc from returning a step's memory to the system, only to ask for it again in the next step.

    It keeps up to twice the largest block that it has seen freed, for blocks of up to 32 MB.
    """
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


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
