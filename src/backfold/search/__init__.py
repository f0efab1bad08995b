"""What every method shares: goals, constraints, ranking, refinement and the verdict."""
