"""backfold predict"""

from pathlib import Path

from backfold.cli.options import ModelFile, Output, Reading, Repeated
from backfold.cli.values import rows_to_answer
from backfold.data.tables.layout import AUTOMATIC


def predict(
    model: ModelFile,
    designs: Path | None = None,
    /,
    *,
    output: Output = None,
    at: Repeated = (),
    std: bool = False,
    layout: Reading = AUTOMATIC,
) -> None:
    """Predict the outputs of designs with the forward model.

    Parameters
    ----------
    designs
        A table with the parameters of one design per row, such as `solve` writes.
    at
        NAME=VALUE of a parameter, in place of a file.
    std
        Add the standard deviation of each output, as a column "NAME std".
    """
    from backfold.data.tables.write import check_table_output, write_table

    check_table_output(output, [model, designs])

    import pandas as pd

    from backfold.model.model import load

    fitted = load(model)
    rows = rows_to_answer(designs, at, "--at", layout, expected=fitted.x_names)
    if std:
        y, deviation = fitted.predict(rows, return_std=True)
        spreads = pd.DataFrame(deviation, columns=[f"{name} std" for name in fitted.y_names]).dropna(axis=1, how="all")
        write_table(pd.concat([fitted.y_space.to_frame(y), spreads], axis=1), output)
    else:
        write_table(fitted.y_space.to_frame(fitted.predict(rows)), output)
