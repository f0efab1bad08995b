"""Running any simulator: here, on worker processes or on a Dask cluster, and resumably."""

from backfold.simulation.campaign import simulate
from backfold.simulation.evaluation import Evaluator, evaluate
from backfold.simulation.journal import Journal
from backfold.simulation.loading import load_problem
from backfold.simulation.pool import map_items
from backfold.simulation.runs import Runs
from backfold.simulation.workers import Workers

__all__ = ["Evaluator", "Journal", "Runs", "Workers", "evaluate", "load_problem", "map_items", "simulate"]
