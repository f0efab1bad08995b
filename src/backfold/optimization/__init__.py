"""Improving designs with runs of the true simulator."""

from backfold.optimization.loop import improve
from backfold.optimization.result import Improvement

__all__ = ["Improvement", "improve"]
