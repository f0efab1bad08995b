"""One ONNX file from targets to one-pass designs. docs/export.md describes it.

The graph is a trace of the library's own `Solver`. Only the scaling, which `Space` does in NumPy, is restated.
"""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from backfold.data.arrays import Array
from backfold.data.files import PathLike, atomic, check_output
from backfold.data.parameter import Parameter
from backfold.data.space import FARTHEST, Space
from backfold.errors import InputError
from backfold.methods.mmn import MMN
from backfold.search.goal import Goal
from backfold.search.query import Query
from backfold.search.region import Region
from backfold.search.solver import Solver

if TYPE_CHECKING:
    from backfold.model.model import Model

FORMAT = 1
OPSET = 18


def export(model: "Model", path: PathLike, proposals: int = 1) -> None:
    """Write `targets` (batch, M) -> `designs` (batch, proposals, D), both float64 in the user's units."""
    if not isinstance(model.method, MMN):
        raise InputError(f"Only mmn and tandem models can be exported, not {model.method.name}; fit one of those.")
    solver = Solver(model.inverse.propose, proposals, steps=0)
    if proposals > model.method.manifolds:
        raise InputError(
            f"One pass gives one design for each manifold, and this model has {model.method.manifolds}; "
            "ask for fewer proposals, or fit with more manifolds."
        )
    if find_spec("onnxscript") is None:
        raise InputError("Export needs the onnx extra: pip install onnx onnxscript onnxruntime.")
    check_output(path)
    graph = _trace(_OnePass(model, solver), len(model.y_names))
    graph.model.metadata_props.update(_metadata(model))
    with atomic(path) as scratch:
        scratch.write_bytes(graph.model_proto.SerializeToString())


def _metadata(model: "Model") -> dict[str, str]:
    columns = model.x_space.columns + model.y_space.columns
    entries = {
        "backfold_format": FORMAT,
        "targets": model.y_names,
        "designs": model.x_names,
        "labels": {column.name: column.choices for column in columns if _has_words(column)},
    }
    return {key: json.dumps(value) for key, value in entries.items()}


def _has_words(column: Parameter) -> bool:
    return any(isinstance(choice, str) for choice in column.choices)


class _Scaling:
    """`Space.encode` and `Space.decode` on float64 tensors. A label that is a word goes by its position.

    onnxruntime has no float64 sinh or asinh, so they are spelled out.
    """

    def __init__(self, space: Space) -> None:
        self.space, self.warped = space, bool(space.knee.any())
        self.has_categories, self.has_steps = bool(space.categorical.any()), bool(space.stepped.any())
        self.centre, self.scale, (self.low, self.high) = map(torch.tensor, (space.centre, space.scale, space.limits))
        self.is_warped, self.knee = torch.tensor(space.knee > 0), torch.tensor(np.where(space.knee > 0, space.knee, 1))
        self.is_stepped = torch.tensor(space.stepped)
        grids = [(column.step, 10.0**column.digits) if column.step else (1, 1) for column in space.columns]
        self.step, self.decimals = torch.tensor(space.per_coordinate(np.array(grids, float).T))
        self.codes = [torch.tensor(_codes(column)) for column in space.columns]

    def encode(self, values: Tensor) -> Tensor:
        """Coordinates; NaN for a label that is not one of the choices."""
        if self.has_categories:
            cells = zip(values.split(1, -1), self.codes, strict=True)
            values = torch.cat([_one_hot(cell, codes) if len(codes) else cell for cell, codes in cells], -1)
        if self.warped:
            ratio = values / self.knee
            values = torch.where(
                self.is_warped, ratio.sign() * (ratio.abs() + (ratio * ratio + 1).sqrt()).log(), values
            )
        return (values - self.centre) / self.scale

    def decode(self, coordinates: Tensor) -> Tensor:
        """The nearest allowed values."""
        numbers = coordinates.double() * self.scale + self.centre
        if self.warped:
            numbers = torch.where(self.is_warped, (numbers.exp() - (-numbers).exp()) / 2 * self.knee, numbers)
        if self.has_steps:
            on_grid = self.low + self.step * ((numbers - self.low) / self.step).round()
            numbers = torch.where(self.is_stepped, (on_grid * self.decimals).round() / self.decimals, numbers)
        numbers = numbers.clamp(self.low, self.high)
        if not self.has_categories:
            return numbers
        parts = [
            codes[coordinates[..., span].argmax(-1, keepdim=True)] if len(codes) else numbers[..., span]
            for span, codes in zip(self.space.spans, self.codes, strict=True)
        ]
        return torch.cat(parts, -1)


def _codes(column: Parameter) -> Array:
    return np.array(range(len(column.choices)) if _has_words(column) else column.choices, float)


def _one_hot(cell: Tensor, codes: Tensor) -> Tensor:
    matches = (cell == codes).double()
    return matches / matches.sum(-1, keepdim=True)


class _TraceableRegion(Region):
    """All of a model's bounds, grids and choices."""

    def __init__(self, model: "Model") -> None:
        super().__init__(model.x_space, np.zeros(model.x_space.width, bool), (), model.forward.anchors)
        self.scaling = _Scaling(model.x_space)

    def settle(self, x: Tensor) -> Tensor:
        return self.scaling.encode(self.scaling.decode(x)).float() if self.discrete else super().settle(x)


class _OnePass(nn.Module):
    """`Model.solve(refine=0)` for exact targets. The exporter drops whatever the designs do not depend on."""

    def __init__(self, model: "Model", solver: Solver) -> None:
        super().__init__()
        self.networks = nn.ModuleList([model.forward, model.inverse])
        self.solver, self.y_scaling, self.region = solver, _Scaling(model.y_space), _TraceableRegion(model)
        self.setting = replace(model.setting(), region=self.region)
        self.weights = Goal.exactly(torch.zeros(1, model.y_space.width)).weights

    def forward(self, targets: Tensor) -> Tensor:
        exact = self.y_scaling.encode(targets)
        y = exact.float().clamp(-FARTHEST, FARTHEST)
        x = self.solver.solve(Query(Goal(y, y, self.weights), self.setting))[0]
        # A graph cannot raise an error, so a target that is not finite gets NaN instead of a likely-looking design.
        total = exact.sum(1, keepdim=True)
        return (self.region.scaling.decode(x) + (total - total)).transpose(0, 1)


def _trace(module: nn.Module, width: int) -> Any:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass
    from onnxscript import opset18 as op

    def stable_sort(values: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
        count: Any = op.Constant(value_ints=[values.shape[dim]])
        return op.TopK(values, count, axis=dim, largest=int(descending))

    with _exporter_silenced(), torch.no_grad():
        example = (torch.zeros(7, width, dtype=torch.float64),)
        # Unlike `torch.onnx.export`, this fails where the trace would fix the batch size.
        program = torch.export.export(module, example, dynamic_shapes=[{0: torch.export.Dim("batch")}])
        graph: Any = torch.onnx.export(
            program,
            input_names=["targets"],
            output_names=["designs"],
            dynamic_shapes=[{0: "batch"}],
            opset_version=OPSET,
            custom_translation_table={torch.ops.aten.sort.stable: stable_sort},
            verbose=False,
        )
    # The exporter notes on each node the source line and the path of its file.
    ClearMetadataAndDocStringPass()(graph.model)
    return graph


@contextmanager
def _exporter_silenced() -> Iterator[None]:
    """It reports on its own deprecations, and on torchvision's absence."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
