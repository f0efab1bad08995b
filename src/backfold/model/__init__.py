"""Fitting, the fitted model, its results and its file."""
