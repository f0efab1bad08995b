"""Improving designs with runs of the true simulator."""

from backfold.studies.improve.loop import improve
from backfold.studies.improve.result import Improvement

__all__ = ["Improvement", "improve"]
