"""The model file. docs/formats.md describes it."""

from dataclasses import asdict, replace
from typing import cast

import numpy as np
import torch
from torch import nn

from backfold.data.archive import read_archive, write_archive
from backfold.data.files import PathLike
from backfold.data.space import Space
from backfold.errors import InputError
from backfold.learning.forward import ForwardModel
from backfold.learning.networks import Size, from_arrays, to_arrays
from backfold.learning.rows import Rows
from backfold.learning.task import Noise
from backfold.methods import METHODS
from backfold.methods.method import Inverse
from backfold.methods.mmn import MMN
from backfold.model.model import Model
from backfold.model.quality import Quality
from backfold.search.calibration import Calibration

FORMAT = 2


def save(model: Model, path: PathLike) -> None:
    """Write atomically."""
    if model.method.name not in METHODS:
        raise InputError(f"The file could not be opened again: add the method {model.method.name} to METHODS first.")
    forward, held_out = model.forward, model.held_out
    description = {
        "method": model.method.name,
        "settings": asdict(model.method),
        "x": model.x_space.describe(),
        "y": model.y_space.describe(),
        "whole": asdict(forward.whole.size),
        "detail": None if forward.detail is None else asdict(forward.detail.network.size),
        "calibration": asdict(model.calibration),
        "quality": asdict(model.quality),
        "effort": model.effort,
        "seed": model.seed,
    }
    arrays = to_arrays(nn.ModuleDict({"surrogate": forward, "inverse": model.inverse})) | {
        "noise": np.stack([model.noise.absolute, model.noise.relative]),
        "held_out.x": held_out.x.numpy(),
        "held_out.y": held_out.y.nan_to_num().numpy(),
        "held_out.blank": held_out.y.isnan().numpy(),
    }
    write_archive(path, "model", FORMAT, description, arrays)


def load(path: PathLike) -> Model:
    """Open a saved model, on the CPU."""
    with read_archive(path, "model", FORMAT) as (description, arrays):
        x_space, y_space = Space.restore(description["x"]), Space.restore(description["y"])
        method = METHODS[description["method"]](**description["settings"])
        if description["format"] == 1 and isinstance(method, MMN):
            method = replace(method, shared=False)
        noise = Noise(*arrays.pop("noise").reshape(2, y_space.width))
        held_y = np.where(arrays.pop("held_out.blank"), np.nan, arrays.pop("held_out.y"))
        held_out = Rows(torch.tensor(arrays.pop("held_out.x")), torch.tensor(held_y))
        whole, detail = Size(**description["whole"]), description["detail"] and Size(**description["detail"])

        def build() -> nn.ModuleDict:
            forward = ForwardModel(x_space.width, y_space.width, len(arrays["surrogate.anchors"]), whole, detail)
            return nn.ModuleDict({"surrogate": forward, "inverse": method.build(x_space, y_space)})

        forward, inverse = from_arrays(build, arrays).values()
        return Model(
            method,
            x_space,
            y_space,
            cast(ForwardModel, forward),
            cast(Inverse, inverse),
            Calibration(**description["calibration"]),
            Quality(**description["quality"]),
            noise,
            held_out,
            description["effort"],
            description["seed"],
        )
