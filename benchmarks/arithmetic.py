"""How close training and solving come to the rate at which one core multiplies large matrices.

    python benchmarks/arithmetic.py results

The folder holds the models of `python benchmarks/main_job.py arm shell --keep results`. Each job runs twice:
once to count the operations in its matrix products, and once to be timed.
"""

import argparse
import math
import time
from functools import partial
from pathlib import Path
from timeit import repeat

import torch
from torch.utils.flop_counter import FlopCounterMode

import backfold as bf


def in_place_product(_, left, right, **__):
    """The optimiser's, which PyTorch's counter leaves out. It is given shapes."""
    return 2 * math.prod(left) * right[-1]


def rate(job, times):
    """GFLOP per CPU second."""
    with FlopCounterMode(display=False, custom_mapping={torch.ops.aten.baddbmm_: in_place_product}) as counter:
        job()
    return counter.get_total_flops() / min(repeat(job, timer=time.process_time, number=1, repeat=times)) / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path)
    folder = parser.parse_args().models
    torch.set_num_threads(1)
    square = torch.rand(2048, 2048)
    peak = rate(lambda: square @ square, 5)
    print(f"A product of 2048 x 2048 matrices: {peak:.0f} GFLOP/s")
    for name in "arm", "shell":
        x, y = bf.problems.get(name).sample(4000)
        model = bf.load(folder / f"{name}.safetensors")
        jobs = {
            "fit, effort 0.1": (partial(bf.fit, x, y, effort=0.1), 1),
            "1,000 targets, one pass": (partial(model.solve, y[:1000], refine=0), 10),
            "1,000 targets, refined": (partial(model.solve, y[:1000]), 1),
        }
        for label, job in jobs.items():
            speed = rate(*job)
            print(f"{name}, {label}: {speed:.0f} GFLOP/s, {speed / peak:.0%}", flush=True)


if __name__ == "__main__":
    main()
