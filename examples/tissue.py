"""What eight reflectances say about living tissue, by cinn and by rejection ABC. Takes about two minutes.

python examples/tissue.py [PLOT]
"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import backfold as bf
from backfold.reports.style import COLOURS
from backfold.studies.abc import rejection_abc

problem = bf.problems.get("tissue")
x, y = problem.sample(100_000)
x, y = pd.DataFrame(x, columns=problem.x_names), pd.DataFrame(y, columns=problem.y_names)
truth = pd.Series([0.7, *[0.04] * 3, *[20] * 3, *[0.87] * 3, 800, 600, 500], problem.x_names)
observed = problem.simulate(truth, seed=1)

model = bf.fit(x[:10_000], y[:10_000], "cinn")
draws = model.sample(observed, n=5000, refine=0)
print(draws.summary())
network, reference = draws.to_frame(), rejection_abc(x, y, observed, n=200).to_frame()

figure = Figure(figsize=(10, 5.6), layout="constrained")
*panels, pair = figure.subplots(2, 3).flat
shown = ["oxygen_saturation", "blood_fraction_1", "a_mie_1", "anisotropy_1", "thickness_1"]
for panel, name in zip(panels, shown, strict=True):
    bins = np.linspace(x[name].min(), x[name].max(), 26)
    panel.hist(x[name], bins, density=True, color="0.85", label="prior")
    panel.hist(network[name], bins, density=True, color=COLOURS[0], alpha=0.6, label="cinn, 10,000 runs")
    panel.hist(reference[name], bins, density=True, color=COLOURS[1], histtype="step", label="ABC, 100,000 runs")
    panel.axvline(truth[name], color="black", linestyle=":", label="truth")
    panel.set(xlabel=name, yticks=[])
panels[0].legend(frameon=False, fontsize="small")
for frame, colour in ((x, "0.85"), (network, COLOURS[0]), (reference, COLOURS[1])):
    pair.scatter(frame["blood_fraction_1"][:1500], frame["a_mie_1"][:1500], s=5, color=colour, linewidths=0)
pair.set(xlabel="blood_fraction_1", ylabel="a_mie_1")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "tissue.png", dpi=90)
