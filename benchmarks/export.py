"""How fast an exported Arm model answers, against the paper's networks in PyTorch.

    python benchmarks/export.py [--model arm.safetensors] [--threads 1]

Each side runs six backward networks and a forward network that picks among them. The paper's are untrained,
which does not change their speed, and are spared the conversion of units.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch

import backfold as bf
from backfold.methods.paper import PaperManifolds

ROUNDS = 3


def seconds_each(calls, repeats):
    """Each call's median time, in rounds that take turns so that a busy machine slows all alike."""
    times = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            for _ in range(repeats):
                started = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - started)
    return {name: np.median(found) for name, found in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="an Arm model with default settings; else one is fitted")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    arm = bf.problems.get("arm")
    model = bf.load(arguments.model) if arguments.model else bf.fit(*arm.sample(10_000, seed=0))

    torch.set_num_threads(arguments.threads)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "arm.onnx")
        model.export(path)
        session, size = onnxruntime.InferenceSession(path, options), path.stat().st_size
    paper = PaperManifolds(4, 2, 6, None, 1).eval()

    targets = arm.sample(10_000, seed=1)[1]
    designs = session.run(None, {"targets": targets})[0]
    same = (abs(designs - model.solve(targets, refine=0).x).max(axis=(1, 2)) < 1e-4).mean()
    mse = np.mean((arm.simulate(designs[:, 0]) - targets) ** 2)
    print(
        f"{size / 1000:.0f} kB; true MSE {mse:.2g}; the library's design for {same:.2%} of {len(targets):,} targets\n"
    )

    print(
        "| Targets | Exported | `solve(refine=0)` | The paper's networks | Exported is faster by |\n" + "|---" * 5 + "|"
    )
    for count, repeats in ((1, 100), (100, 5), (10_000, 1)):
        y = targets[:count]
        tensor = torch.tensor(y, dtype=torch.float32)
        calls = {
            "exported": lambda y=y: session.run(None, {"targets": y}),
            "library": lambda y=y: model.solve(y, refine=0),
            "paper": lambda tensor=tensor: paper(tensor),
        }
        with torch.inference_mode():
            times = seconds_each(calls, repeats)
        cells = " | ".join(f"{1000 * seconds:,.3f} ms" for seconds in times.values())
        print(f"| {count:,} | {cells} | {times['paper'] / times['exported']:.0f} times |")


if __name__ == "__main__":
    main()
