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
    layout: Reading = AUTOMATIC,
) -> None:
    """Predict the outputs of designs with the forward model.

    Parameters
    ----------
    designs
        A table with the parameters of one design per row, such as `solve` writes.
    at
        NAME=VALUE of a parameter, in place of a file.
    """
    from backfold.data.tables.write import check_table_output, write_table

    check_table_output(output, [model, designs])

    from backfold.model.file import load

    fitted = load(model)
    rows = rows_to_answer(designs, at, "--at", layout, expected=fitted.x_names)
    write_table(fitted.y_space.to_frame(fitted.predict(rows)), output)
