"""The model file. docs/formats.md describes it."""

from dataclasses import asdict, fields, replace
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from backfold.data.archive import from_entries, of_type, read_archive, write_archive
from backfold.data.arrays import Array
from backfold.data.files import PathLike
from backfold.errors import InputError
from backfold.learning.networks import Size, from_arrays, to_arrays
from backfold.learning.rows import Rows
from backfold.methods import METHODS
from backfold.methods.method import Inverse
from backfold.methods.task import Noise
from backfold.model.parts import Parts
from backfold.model.quality import Quality
from backfold.search.calibration import Calibration
from backfold.spaces.relations import Relation
from backfold.spaces.space import Space
from backfold.surrogates import SURROGATES
from backfold.surrogates.support import Support
from backfold.surrogates.surrogate import Surrogate
from backfold.surrogates.validation import Validation

FORMAT = 3


def write_model(model: Parts, path: PathLike) -> None:
    """Write atomically."""
    if model.method.name not in METHODS:
        raise InputError(f"The file could not be opened again: add the method {model.method.name} to METHODS first.")
    description = {
        "method": model.method.name,
        "settings": asdict(model.method),
        "x": model.x_space.describe(),
        "y": model.y_space.describe(),
        "surrogate": model.surrogate.describe(),
        "relations": [asdict(relation) for relation in model.x_space.relations],
        "calibration": asdict(model.calibration),
        "quality": asdict(model.quality),
        "effort": model.effort,
        "seed": model.seed,
    }
    arrays = to_arrays(nn.ModuleDict({"surrogate": model.surrogate, "inverse": model.inverse}))
    arrays |= _row_arrays("held_out", model.held_out) | _row_arrays("validation", model.validation)
    arrays |= _row_arrays("runs", model.support.runs) | {
        "places": model.support.places.numpy(),
        "jumps": model.support.jumps.numpy(),
    }
    arrays |= {"failures.x": model.support.failures.x.numpy(), "failures.y": model.support.failures.y.numpy()}
    arrays["noise"] = np.stack([model.noise.absolute, model.noise.relative])
    write_archive(path, "model", FORMAT, description, arrays)


def read_model(path: PathLike) -> Parts:
    with read_archive(path, "model", FORMAT) as (description, arrays):
        x_space, y_space = Space.restore(description["x"]), Space.restore(description["y"])
        if is_old := description["format"] < 3:
            _migrate(description, arrays, y_space.width)
        x_space = replace(x_space, relations=tuple(_relation(entry, x_space) for entry in description["relations"]))
        quality = from_entries(Quality, description["quality"])
        method = from_entries(METHODS[description["method"]], description["settings"])
        noise = Noise(*arrays.pop("noise").reshape(2, y_space.width))
        held_out = Rows(**_row_tensors("held_out", arrays))
        checks = {} if is_old else _row_tensors("validation", arrays)
        runs = held_out if is_old else Rows(**_row_tensors("runs", arrays))
        places, jumps, *failures = (
            torch.tensor(arrays.pop(name)) for name in ("places", "jumps", "failures.x", "failures.y")
        )
        settings = description["surrogate"]
        kind, sketch = SURROGATES[settings.pop("kind")], Size(**settings.pop("sketch"))

        def build() -> nn.ModuleDict:
            surrogate = kind(x_space, y_space.width, len(arrays["surrogate.anchors"]), sketch, **settings)
            return nn.ModuleDict({"surrogate": surrogate, "inverse": method.build(x_space, y_space)})

        surrogate, inverse = cast(tuple[Surrogate, Inverse], from_arrays(build, arrays).values())
        if is_old:  # those surrogates had not seen the held-out runs
            checks = vars(held_out) | {
                "predicted": surrogate(held_out.x),
                "variance": surrogate.uncertainty(held_out.x).variance,
            }
        support = Support(
            x_space, y_space, runs, places, Rows(*failures), quality.repeat_noise(surrogate), quality.is_noisy, jumps
        )
        parts = Parts(
            method,
            x_space,
            y_space,
            surrogate,
            inverse,
            from_entries(Calibration, description["calibration"]),
            quality,
            noise,
            held_out,
            Validation(**checks),
            support.with_jumps(surrogate, Validation(**checks)) if is_old else support,
            of_type(float, description["effort"]),
            of_type(int, description["seed"]),
        )
        _try_out(parts)
        return parts


def _try_out(model: Parts) -> None:
    """Entries that contradict each other fail here, as damage, and not later in the user's hands."""
    for column in (*model.x_space.columns, *model.y_space.columns):
        of_type(str, column.name)
        str(column)
    str(model.quality)
    support, widths = model.support, (model.x_space.width, model.y_space.width)
    for rows in (model.held_out, model.validation, support.runs, support.failures):
        if (rows.x.shape, rows.y.shape) != tuple((len(rows), width) for width in widths):
            raise ValueError("rows")
    if (support.places.shape[1:], support.jumps.shape) != (widths[:1], widths[1:]):
        raise ValueError("support")
    model.surrogate.variance(model.surrogate.anchors[:1])
    if not 0 <= model.calibration.carry_over <= 1:
        raise ValueError("carry_over")


def _migrate(description: dict[str, Any], arrays: dict[str, Array], y_width: int) -> None:
    """Formats 1 and 2 always held networks, and format 1 had no shared manifolds."""
    if description["format"] == 1 and description["method"] in ("mmn", "tandem"):
        description["settings"]["shared"] = False
    description["surrogate"] = {"kind": "network", "sketch": description["whole"], "detail": description["detail"]}
    for old, new in ("whole", "sketch"), ("uncertainty", "uncertainty_network"):
        for name in [name for name in arrays if name.startswith(f"surrogate.{old}.")]:
            arrays[name.replace(old, new, 1)] = arrays.pop(name)
    # They kept no runs but the held-out ones, so the starting points, which resemble the runs, show where those were.
    anchors, description["relations"] = arrays["surrogate.anchors"], []
    arrays |= {"places": anchors, "failures.x": anchors[:0], "failures.y": np.zeros((0, y_width), bool)}
    arrays["jumps"] = np.zeros(y_width, np.float32)
    del description["calibration"]["refined_limit"]
    arrays |= {"surrogate.noise": np.zeros(y_width), "surrogate.calibration": np.ones(y_width)}


def _relation(entry: dict[str, Any], space: Space) -> Relation:
    coefficients = {
        name: of_type(float, entry["coefficients"][name]) for name in space.names if name in entry["coefficients"]
    }
    return Relation(coefficients, of_type(float, entry["total"]))


def _row_arrays(prefix: str, rows: Rows) -> dict[str, Array]:
    """An archive holds only finite numbers, so blanks are marked apart."""
    arrays = {f"{prefix}.{field.name}": getattr(rows, field.name).nan_to_num().numpy() for field in fields(rows)}
    return arrays | {f"{prefix}.blank": rows.y.isnan().numpy()}


def _row_tensors(prefix: str, arrays: dict[str, Array]) -> dict[str, torch.Tensor]:
    names = [name for name in arrays if name.startswith(f"{prefix}.")]
    tensors = {name.removeprefix(f"{prefix}."): torch.tensor(arrays.pop(name)) for name in names}
    blank = tensors.pop("blank")
    return tensors | {"y": tensors["y"].masked_fill(blank, torch.nan)}
