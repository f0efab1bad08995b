"""Repeating a training step: as it is on a CPU, and as a CUDA graph on a GPU.

A step is hundreds of tiny kernels, and launching them one by one leaves a GPU slower than a CPU. A graph launches
them all at once, but it records only the device's work. So a step must not move data between host and device, no
shape in it may depend on values, and whatever changes from step to step must be a tensor that changes in place.
"""

import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager

import torch

WARM_UP_STEPS = 3


def repeat(step: Callable[[], None], device: torch.device) -> Iterator[None]:
    """Take one step for each item."""
    if device.type == "cuda":
        step = yield from _recorded(step)
    while True:
        step()
        yield


def _recorded(step: Callable[[], None]) -> Generator[None, None, Callable[[], None]]:
    current, side = torch.cuda.current_stream(), torch.cuda.Stream()
    for index in range(WARM_UP_STEPS):
        side.wait_stream(current)
        # The first step brings the constants over. One that still waits for the host fails here, without harm.
        with torch.cuda.stream(side), _synchronising("error" if index else "default"):
            step()
        current.wait_stream(side)
        yield
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


@contextmanager
def _synchronising(mode: str) -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode(mode)
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)
