"""The study of the Mixture Manifold Networks paper: any built-in problems by any methods."""

from backfold.studies.bench.plan import Study
from backfold.studies.bench.results import Results
from backfold.studies.bench.run import run_study
from backfold.studies.bench.tables import markdown

__all__ = ["Results", "Study", "markdown", "run_study"]
