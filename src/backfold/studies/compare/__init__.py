"""The methods side by side on the user's own runs. docs/methods.md describes the rules."""

from backfold.studies.compare.contest import compare
from backfold.studies.compare.leaderboard import Leaderboard

__all__ = ["Leaderboard", "compare"]
