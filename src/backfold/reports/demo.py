"""The whole job on the robot arm, as a user would do it, and a picture of the result."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from backfold.data.arrays import Array
from backfold.data.tables.write import write_table
from backfold.errors import InputError
from backfold.model.designs import Designs
from backfold.model.fitting import fit
from backfold.notes import note
from backfold.problems.arm import LENGTHS, Arm
from backfold.reports.model import stated_against_true
from backfold.reports.saving import save_figure
from backfold.reports.style import COLOURS, INK, panels

RUNS = 5000
CHECKS = 500
EFFORT = 0.5
PROPOSALS = 5
PARAMETERS = ["rail", "shoulder", "elbow", "wrist"]
OUTPUTS = ["height", "reach"]
TARGET = {"height": 0.0, "reach": 1.6}
MOST_FOLDERS = 1000


@dataclass(frozen=True)
class Demo:
    """Where the files are, the designs for `TARGET`, and the stated and true misses for fresh targets."""

    folder: Path
    designs: Designs
    stated: Array
    true: Array


def run_demo(parent: Path) -> Demo:
    """Simulate, fit, solve and check, leaving the files in a new folder under `parent`."""
    folder, arm = _new_folder(parent), Arm()
    note("A robot arm slides on a rail and has three joints. Which settings put its hand on a target?")
    note(f"1. Simulating {RUNS:,} random settings, as your own table of runs would hold them.")
    runs = pd.DataFrame(np.hstack(arm.sample(RUNS, seed=0)), columns=PARAMETERS + OUTPUTS)
    write_table(runs, folder / "runs.csv")

    note("2. Fitting a model to that table alone.")
    model = fit(runs[PARAMETERS], runs[OUTPUTS], effort=EFFORT)
    model.save(folder / "model.safetensors")

    note(f"3. Solving for one target in {PROPOSALS} ways, and for {CHECKS} new targets.")
    designs = model.solve(TARGET, PROPOSALS)
    write_table(designs.to_frame(), folder / "designs.csv")
    targets = arm.sample(CHECKS, seed=1)[1]
    best = model.solve(targets)

    note("4. Checking those designs on the true simulator.")
    true = np.linalg.norm(arm.simulate(best.x[:, 0]) - targets, axis=1)
    demo = Demo(folder, designs, np.sqrt(len(OUTPUTS) * best.error[:, 0]), true)
    save_figure(_picture(demo), folder / "demo.png", dpi=130)
    return demo


def _new_folder(parent: Path) -> Path:
    for number in range(1, MOST_FOLDERS):
        folder = parent / ("backfold-demo" if number == 1 else f"backfold-demo-{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
    raise InputError("This folder is full of earlier demos; remove some, or run it elsewhere.")


def _picture(demo: Demo) -> Figure:
    figure, (poses, errors) = panels(2, size=(5.3, 3.9))
    _draw_arms(poses, demo.designs.x[0])
    poses.set_title(f"One target, {PROPOSALS} designs", loc="left", fontweight="bold")
    stated_against_true(errors, 1000 * demo.stated, 1000 * demo.true, "design")
    errors.set(xlabel="miss that backfold states (mm)", ylabel="miss on the true simulator (mm)")
    errors.set_title(f"{CHECKS} new targets, checked", loc="left", fontweight="bold")
    errors.legend(frameon=False, fontsize="small", loc="lower right")
    return figure


def _draw_arms(axes: Axes, designs: Array) -> None:
    axes.axvline(0, color="#d8d8d8", linewidth=7, zorder=0)
    links = LENGTHS * np.exp(1j * designs[:, 1:].cumsum(axis=1))
    poses = np.column_stack([1j * designs[:, 0], links]).cumsum(axis=1)
    for joints, colour in zip(poses, COLOURS, strict=False):
        axes.plot(joints.real, joints.imag, color=colour, linewidth=4.5, solid_capstyle="round")
        axes.scatter(joints.real[1:3], joints.imag[1:3], 42, "white", edgecolors=colour, linewidths=2, zorder=3)
        axes.scatter(0, joints.imag[0], 110, colour, marker="s", zorder=3)
    hand = TARGET["reach"], TARGET["height"]
    axes.scatter(*hand, 330, INK, marker="*", edgecolors="white", zorder=4)
    axes.annotate("target", hand, xytext=(12, -3), textcoords="offset points")
    axes.set(xlabel="reach (m)", ylabel="height (m)")
    axes.update_datalim([(hand[0] + 0.25, hand[1])])  # room for the word
    axes.set_aspect("equal", adjustable="datalim")
