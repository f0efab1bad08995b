"""backfold export"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from backfold.notes import note


def export(model: Path, /, *, output: Annotated[Path, Parameter(alias="-o")], proposals: int = 1) -> None:
    """Write one ONNX file that turns targets into one-pass designs, without Python or PyTorch.

    Parameters
    ----------
    model
        A file from `fit`, with the method mmn or tandem.
    output
        The file to write, such as model.onnx.
    proposals
        Designs per target.
    """
    from backfold.data.files import check_output

    check_output(output, [model])

    from backfold.model.model import load

    load(model).export(output, proposals)
    note(f"Saved {output}.")
