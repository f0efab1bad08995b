"""What each of an invertible network's losses does, on eight Gaussians with four labels. Takes about two minutes.

python examples/gaussian_mixture.py [PLOT]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import backfold as bf
from backfold.reports.style import COLOURS

problem = bf.problems.get("gaussian-mixture")
x, y = problem.sample(10_000)
labels = y[:2000, 0].astype(int)

clouds = {"Truth": x[:2000]}
variants = {"All losses": bf.INN(), "$L_y + L_z$": bf.INN(loss_x=0), "$L_x$ alone": bf.INN(loss_y=0, loss_z=0)}
for title, method in variants.items():
    model = bf.fit(x, {"label": y[:, 0]}, method, categorical=["label"])
    draws = model.sample([0, 1, 2, 3], n=2000).x
    clouds[title] = draws[labels, np.arange(2000)]  # each label as often as in the truth

figure = Figure(figsize=(11, 3.2), layout="constrained")
for panel, (title, points) in zip(figure.subplots(1, 4), clouds.items(), strict=True):
    right = np.mean(problem.simulate(points)[:, 0] == labels)
    panel.scatter(*points.T, c=np.array(COLOURS)[labels], s=4, linewidths=0)
    panel.set(title=title, xlabel=f"{right:.1%} have the label asked for", xticks=[], yticks=[], aspect=1)
    panel.set(xlim=(-3.5, 3.5), ylim=(-3.5, 3.5))
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "gaussian_mixture.png", dpi=90)
