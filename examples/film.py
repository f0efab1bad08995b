"""A film's thickness and index from its reflectance, with a corner plot and the fit. Takes about a minute.

python examples/film.py [CORNER_PLOT FIT_PLOT]
"""

import sys

import numpy as np
import pandas as pd

import backfold as bf

WAVELENGTHS = np.arange(400, 901, 5)


def reflectance(d, n, k):
    """Of a layer d nm thick, of index n + ik, on silicon."""
    layer, silicon = n + 1j * k, 3.4 + 0.2 * (1000 / WAVELENGTHS) ** 2 + 0.02j
    top, bottom = (1 - layer) / (1 + layer), (layer - silicon) / (layer + silicon)
    echo = bottom * np.exp(4j * np.pi * layer * d / WAVELENGTHS)
    return abs((top + echo) / (1 + top * echo)) ** 2


rng = np.random.default_rng(0)
x = pd.DataFrame(rng.uniform([100, 1.4, 0], [600, 2, 0.02], (5000, 3)), columns=["d", "n", "k"])
y = pd.DataFrame([reflectance(*row) for row in x.to_numpy()], columns=WAVELENGTHS)
model = bf.fit(x, y, "cinn", noise=0.005)

truth = {"d": 320, "n": 1.55, "k": 0.008}
draws = model.sample(rng.normal(reflectance(**truth), 0.005), n=5000)
print(draws.summary())
corner, fit = sys.argv[1:] or ("film.png", "film_fit.png")
bf.reports.corner(draws, truth=truth).savefig(corner, dpi=90)
bf.reports.measurement_fit(model, draws).savefig(fit, dpi=90)
