"""The largest tables that are read. Sizes are checked before memory is claimed."""

from backfold.errors import InputError

MOST_ROWS = 100_000_000
MOST_COLUMNS = 1_000_000
MOST_CELLS = 1_000_000_000
MOST_BYTES = 32 * 10**9
LONGEST_LINE = 32 * MOST_COLUMNS
MOST_WORKBOOK_CELLS = 50_000_000


def check_limit(count: int, most: int, things: str) -> None:
    """Refuse more than `most` things."""
    if count > most:
        raise InputError(f"It holds {count:,} {things} and the limit is {most:,}; use a part of it.")


def check_shape(rows: int, columns: int) -> None:
    """Refuse a table past the limits."""
    check_limit(rows, MOST_ROWS, "rows")
    check_limit(columns, MOST_COLUMNS, "columns")
    check_limit(rows * columns, MOST_CELLS, "cells")
