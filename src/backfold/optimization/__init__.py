"""Spending runs of the true simulator well: one rule for choosing them, and one loop around it."""

from backfold.optimization.optimize import improve, optimize
from backfold.optimization.result import Improvement
from backfold.optimization.suggest import suggest

__all__ = ["Improvement", "improve", "optimize", "suggest"]
