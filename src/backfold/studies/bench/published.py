"""The sizes and results in "Mixture Manifold Networks" (Spell, Ren, Collins and Malof, 2022)."""

# The dipole form of Meta-Material is another function, so it has no published figures.
_PROBLEMS = ("sine", "arm", "metamaterial-neural", "shell")


def _table(rows: dict[str, tuple[float, ...]]) -> dict[tuple[str, str], float]:
    return {
        (problem, method): value for method, row in rows.items() for problem, value in zip(_PROBLEMS, row, strict=True)
    }


def sizes(problem: str) -> tuple[int, int]:
    """Training plus validation rows, and test targets (Table 1)."""
    return (50_000, 500) if problem == "shell" else (10_000, 1000)


# Re-simulation MSE by the number of proposals (Tables 2 and 3).
ERRORS = {
    1: _table(
        {
            "mdn": (3.68e-1, 4.41e-3, 2.65e-3, 1.07e-1),
            "inn": (6.78e-1, 6.26e-3, 2.84e-2, 1.79e-2),
            "cinn": (3.43e-1, 4.17e-3, 4.68e-3, 7.33e-2),
            "cvae": (8.18e-1, 2.32e-2, 1.20e-2, 7.51e-3),
            "tandem": (1.27e-2, 2.38e-3, 1.36e-3, 7.41e-3),
            "ga": (8.15e-3, 1.65e-4, 2.66e-4, 2.89e-3),
            "na": (3.25e-3, 1.17e-4, 1.97e-4, 2.88e-3),
            "mmn": (1.32e-3, 4.33e-4, 3.50e-4, 3.75e-3),
        }
    ),
    6: _table(
        {
            "mdn": (3.06e-2, 2.83e-4, 1.00e-3, 3.85e-2),
            "inn": (1.25e-1, 5.38e-3, 2.83e-3, 1.71e-2),
            "cinn": (3.97e-3, 3.20e-5, 1.52e-3, 2.90e-2),
            "cvae": (3.88e-2, 2.61e-2, 3.84e-3, 3.15e-3),
            "tandem": (1.27e-2, 2.38e-3, 1.36e-3, 7.41e-3),
            "ga": (7.47e-3, 1.64e-4, 2.60e-4, 2.64e-3),
            "na": (1.44e-4, 2.47e-5, 1.39e-4, 2.13e-3),
            "mmn": (1.25e-4, 1.19e-4, 2.82e-4, 2.42e-3),
        }
    ),
}

# Seconds for 1,000 solutions on a Titan Xp (Table 4).
SECONDS = _table(
    {
        "mdn": (0.27, 0.27, 0.49, 0.18),
        "inn": (0.03, 0.03, 0.25, 0.20),
        "cinn": (0.03, 0.03, 0.26, 0.43),
        "cvae": (0.02, 0.02, 0.24, 0.18),
        "tandem": (0.02, 0.02, 0.23, 0.20),
        "ga": (28.28, 28.20, 97.98, 71.93),
        "na": (1.83, 1.84, 80.44, 54.57),
        "mmn": (0.13, 0.15, 3.26, 1.22),
    }
)
