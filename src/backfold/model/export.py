"""One ONNX file from targets to one-pass designs. docs/export.md describes it.

The graph is a trace of the library's own `Solver` and `Space`.
"""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from backfold.data.files import PathLike, atomic, check_output
from backfold.data.parameter import Parameter
from backfold.errors import InputError
from backfold.methods.mmn import MMN
from backfold.model.parts import Parts
from backfold.search.goal import Goal
from backfold.search.query import Query
from backfold.search.region import Region
from backfold.search.solver import Solver
from backfold.spaces.space import FARTHEST, Space

FORMAT = 1
OPSET = 18


def export(model: Parts, path: PathLike, proposals: int = 1) -> None:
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
    graph = _trace(_OnePass(model, solver), len(_target_names(model.y_space)))
    graph.model.metadata_props.update(_metadata(model))
    with atomic(path) as scratch:
        scratch.write_bytes(graph.model_proto.SerializeToString())


def _metadata(model: Parts) -> dict[str, str]:
    columns = model.x_space.columns + model.y_space.columns
    entries = {
        "backfold_format": FORMAT,
        "targets": _target_names(model.y_space),
        "designs": model.x_names,
        "labels": {column.name: column.choices for column in columns if _has_words(column)},
    }
    return {key: json.dumps(value) for key, value in entries.items()}


def _has_words(column: Parameter) -> bool:
    return any(isinstance(choice, str) for choice in column.choices)


class _OnePass(nn.Module):
    """`Model.solve(refine=0)` for exact targets. The exporter drops whatever the designs do not depend on."""

    def __init__(self, model: Parts, solver: Solver) -> None:
        super().__init__()
        # The space keeps the relations by itself, and in a way that can be traced.
        region = Region(model.x_space, np.zeros(model.x_space.width, bool), (), model.surrogate.anchors)
        self.networks = nn.ModuleList([model.surrogate, model.inverse])
        self.solver, self.setting, self.x_space, self.y_space = (
            solver,
            replace(model.setting(), region=region),
            model.x_space,
            model.y_space,
        )
        self.weights = Goal.exactly(torch.zeros(1, model.y_space.width)).weights
        self.sources = [*map(_target_names(model.y_space).index, _coordinate_names(model.y_space))]

    def forward(self, targets: Tensor) -> Tensor:
        cells = list(targets[:, self.sources].split(1, -1))
        for column, span in zip(self.y_space.columns, self.y_space.spans, strict=True):
            if column.choices:  # an unknown label divides 0 by 0
                matches = (cells[span.start] == _codes(column)).double()
                position = (matches * torch.arange(len(column.choices)).double()).sum(-1, True) / matches.sum(-1, True)
                cells[span] = [position] * len(column.choices)
        exact = self.y_space.scaled(self.y_space.spread(torch.cat(cells, -1)))
        y = exact.float().clamp(-FARTHEST, FARTHEST)
        x = self.solver.solve(Query(Goal(y, y, self.weights), self.setting))[0]
        numbers = self.x_space.rounded(self.x_space.unscaled(x))
        designs = [
            (numbers[..., span] * _codes(column)).sum(-1, True) if column.choices else numbers[..., span]
            for column, span in zip(self.x_space.columns, self.x_space.spans, strict=True)
        ]
        # A graph cannot raise an error, so a target that is not finite gets NaN instead of a likely-looking design.
        total = exact.sum(1, keepdim=True)
        return (torch.cat(designs, -1) + (total - total)).transpose(0, 1)


def _codes(column: Parameter) -> Tensor:
    """A label that is a word goes by its position."""
    return torch.tensor(range(len(column.choices)) if _has_words(column) else column.choices, dtype=torch.float64)


def _coordinate_names(space: Space) -> list[str]:
    """The column of `targets` behind each coordinate. A complex output has two."""
    names = []
    for name, span, is_complex in zip(space.names, space.spans, space.complex_columns, strict=True):
        names += [f"re({name})", f"im({name})"] if is_complex else [name] * (span.stop - span.start)
    return names


def _target_names(space: Space) -> list[str]:
    return list(dict.fromkeys(_coordinate_names(space)))


def _trace(module: nn.Module, width: int) -> Any:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass
    from onnxscript import opset18 as op

    def stable_sort(values: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
        count: Any = op.Constant(value_ints=[values.shape[dim]])
        return op.TopK(values, count, axis=dim, largest=int(descending))

    def constant(value: float, like: Any) -> Any:
        number: Any = op.Constant(value_float=float(value))
        return op.CastLike(number, like)

    # onnxruntime has neither of these in float64.
    def sinh(x: Any) -> Any:
        return (op.Exp(x) - op.Exp(-x)) / constant(2, x)

    def asinh(x: Any) -> Any:
        return op.Sign(x) * op.Log(op.Abs(x) + op.Sqrt(x * x + constant(1, x)))

    aten = torch.ops.aten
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
            custom_translation_table={
                aten.sort.stable: stable_sort,
                aten.sinh.default: sinh,
                aten.asinh.default: asinh,
            },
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
