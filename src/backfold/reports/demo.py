"""The whole job on an optical coating, as a user would do it, and a picture of the result."""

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
from backfold.posterior.draws import Draws
from backfold.problems.antireflection import WAVELENGTHS, Antireflection
from backfold.reports.saving import save_figure
from backfold.reports.style import COLOURS, FAINT, INK, panels
from backfold.simulation import simulate

RUNS = 100
EFFORT = "quick"
BAND, LIMIT, TOO_TIGHT = (420, 680), 0.5, 0.3  # nm, and % of reflectance
REQUIREMENT = f"R[{BAND[0]}:{BAND[1]}]"
MADE, NOISE = (92.0, 126.0, 76.0), 0.02  # the thicknesses of the part that is measured, and the instrument's noise
MOST_FOLDERS = 1000


@dataclass(frozen=True)
class Demo:
    """Spectra of the runs, the answers to both specifications, the design's true spectrum, and a measured part."""

    folder: Path
    runs: Array
    designs: Designs
    too_tight: Designs
    true: Array
    draws: Draws


def run_demo(parent: Path) -> Demo:
    """Simulate, fit, solve, check and measure, leaving the files in a new folder under `parent`."""
    folder, coating = _new_folder(parent), Antireflection()
    note(f"Simulating {RUNS} three-layer coatings, as your own table of runs would hold them.")
    runs = simulate(coating, RUNS, workers=0)
    write_table(runs, folder / "runs.csv")
    x, y = runs[list(coating.x_names)], runs[list(coating.y_names)]
    model = fit(x, y, effort=EFFORT)
    model.save(folder / "model.safetensors")

    designs, too_tight = (model.solve({REQUIREMENT: f"<={limit}"}) for limit in (LIMIT, TOO_TIGHT))
    write_table(designs.to_frame(), folder / "designs.csv")
    measured = np.random.default_rng(0).normal(coating.simulate(MADE), NOISE)
    write_table(pd.DataFrame([measured], columns=y.columns), folder / "measured.csv")
    draws = model.sample(measured, noise=NOISE)

    demo = Demo(folder, y.to_numpy(), designs, too_tight, coating.simulate(designs.x[0, 0]), draws)
    save_figure(_picture(demo), folder / "demo.png", dpi=130)
    return demo


def highest_in_band(spectra: Array) -> Array:
    return spectra[..., np.clip(WAVELENGTHS, *BAND) == WAVELENGTHS].max(axis=-1)


def _new_folder(parent: Path) -> Path:
    for number in range(1, MOST_FOLDERS):
        folder = parent / ("backfold-demo" if number == 1 else f"backfold-demo-{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
    raise InputError("This folder is full of earlier demos; remove some, or run it elsewhere.")


def _picture(demo: Demo) -> Figure:
    figure, (spectra, thicknesses) = panels(2, size=(5.3, 3.6))
    _draw_design(spectra, demo)
    _draw_posterior(thicknesses, demo.draws.of(0))
    spectra.set_title(f"Design to a specification. Verdict: {demo.designs.verdict[0]}", loc="left", fontweight="bold")
    thicknesses.set_title("Thicknesses from one noisy spectrum", loc="left", fontweight="bold")
    for axes in spectra, thicknesses:
        axes.legend(fontsize="small", loc="upper center" if axes is spectra else "upper left", framealpha=0.95)
    return figure


def _draw_design(axes: Axes, demo: Demo) -> None:
    axes.fill_between(BAND, 0, LIMIT, color=COLOURS[2], alpha=0.2, linewidth=0, label="specification")
    axes.plot(WAVELENGTHS, demo.runs.T, color=FAINT, linewidth=0.5, alpha=0.4)
    best = demo.runs[highest_in_band(demo.runs).argmin()]
    axes.plot(WAVELENGTHS, best, color=COLOURS[1], linestyle="--", label=f"best of {RUNS} runs (the others are grey)")
    axes.plot(WAVELENGTHS, demo.designs.y[0, 0], color=COLOURS[0], linewidth=2.5, label="design, as predicted")
    axes.scatter(WAVELENGTHS, demo.true, 12, INK, zorder=3, label="design, on the true simulator")
    axes.set(xlabel="wavelength (nm)", ylabel="reflectance (%)", xlim=WAVELENGTHS[[0, -1]], ylim=(0, 4 * LIMIT))


def _draw_posterior(axes: Axes, x: Array) -> None:
    axes.scatter(x[:, 1], x[:, 2], 7, COLOURS[0], alpha=0.35, linewidths=0, label="what the measurement allows")
    axes.scatter(*MADE[1:], 220, INK, marker="*", edgecolors="white", label="the truth")
    axes.set(xlabel="Ta₂O₅ layer (nm)", ylabel="Al₂O₃ layer (nm)")
