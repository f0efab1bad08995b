"""What `simulate` costs beyond the simulator itself, and what a second worker gains.

    python benchmarks/dispatch.py [--sleep]

Every time includes starting the workers, saving each run and writing the table. It needs two idle cores;
--sleep swaps the two slow simulators for ones that wait, which checks the dispatch on a busy machine.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import backfold as bf
from backfold.notes import quiet

SLOW_RUNS, MEDIUM_RUNS, FAST_RUNS = 160, 800, 100_000


def compute(seconds, x):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass
    return x[0] * x[1]


def sleep(seconds, x):
    time.sleep(seconds)
    return x[0] * x[1]


def simulate_seconds(simulator, n, workers):
    with tempfile.TemporaryDirectory() as folder, quiet():
        started = time.perf_counter()
        parameters = {"a": (0, 1), "b": (0, 1)}
        bf.simulate(simulator, n, Path(folder, "runs.csv"), parameters=parameters, workers=workers)
        return time.perf_counter() - started


def loop_seconds(simulator, n):
    started = time.perf_counter()
    for _ in range(n):
        simulator((0.5, 0.5))
    return time.perf_counter() - started


def both(one, two):
    return f"1 worker {one:.2f} s, 2 workers {two:.2f} s | {one / two:.2f} times as fast"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sleep", action="store_true", help="simulators that wait instead of computing")
    slow = sleep if parser.parse_args().sleep else compute
    simulate_seconds(partial(compute, 0), 1, workers=0)  # imports SciPy and pandas

    print("| Simulator | Runs | Measured | Result |\n|---|---|---|---|")
    one, two = (simulate_seconds(partial(slow, 0.05), SLOW_RUNS, workers) for workers in (1, 2))
    print(f"| 50 ms | {SLOW_RUNS} | {both(one, two)} |")
    loop, one = loop_seconds(partial(slow, 0.01), MEDIUM_RUNS), simulate_seconds(partial(slow, 0.01), MEDIUM_RUNS, 1)
    print(f"| 10 ms | {MEDIUM_RUNS} | plain loop {loop:.2f} s, 1 worker {one:.2f} s | {one / loop - 1:.1%} added |")
    one, two = (simulate_seconds(partial(compute, 1e-5), FAST_RUNS, workers) for workers in (1, 2))
    print(f"| 10 µs | {FAST_RUNS:,} | {both(one, two)} |")


if __name__ == "__main__":
    main()
