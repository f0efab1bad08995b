"""Recover a correlated metal from raw Monte Carlo bins with four solvers. Takes about two minutes.

python examples/continuation.py [PLOT]
"""

import sys

import numpy as np

import backfold as bf
from backfold.reports import plot_spectra


def peak(omega, centre, width):
    return np.exp(-(((omega - centre) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))


beta, error = 20, 1e-3
omega, tau = np.linspace(-6, 6, 241), np.linspace(0, beta, 101)
truth = 0.3 * peak(omega, -2.2, 0.7) + 0.25 * peak(omega, 0.05, 0.2) + 0.45 * peak(omega, 2, 0.8)
kernel = np.exp(-np.outer(tau, omega) - np.logaddexp(0, -beta * omega))
# As in a real run, the noise of neighbouring times is correlated.
colouring = np.linalg.cholesky(np.exp(-np.abs(tau[:, None] - tau)))
noise = error * np.random.default_rng(0).standard_normal((200, len(tau))) @ colouring.T
bins = -np.trapezoid(kernel * truth, omega) + noise

maxent = bf.continue_spectrum(tau, bins=bins, omega=omega)
answers = [maxent, *(maxent.using(method) for method in ("inn", "som", "tikhonov"))]
for answer in answers:
    distance = np.trapezoid(np.abs(answer.spectrum - truth), omega)
    print(f"{answer.method.name:14} chi2 {answer.chi2:5.1f}   L1 from the truth {distance:.3f}")

figure = plot_spectra(answers)
figure.axes[0].plot(omega, truth, "k--", linewidth=1, label="truth")
figure.axes[0].legend(frameon=False, fontsize="small")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "continuation.png", dpi=100)
