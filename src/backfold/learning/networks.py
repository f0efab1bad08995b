"""Small smooth networks, several at once."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import silu
from torch.overrides import TorchFunctionMode

from backfold.data.arrays import Array
from backfold.errors import InputError, require_count
from backfold.learning.hardware import wide_products

MOST_LAYERS = 64
FEW_COLUMNS = 16
WIDE = 64  # inputs and outputs from which a layer gains by coarse products
FARTHEST_INPUT = 30.0  # in coordinates; a y beyond this is clamped, so that a network's answer stays finite


@dataclass(frozen=True)
class Size:
    """`depth` hidden layers of `width` units. If `periodic`, the first `sines` of them suit oscillating outputs."""

    width: int = 64
    depth: int = 3
    periodic: bool = False
    sines: int = 1

    def __post_init__(self) -> None:
        require_count("width", self.width)
        require_count("depth", self.depth)
        require_count("sines", self.sines)
        require_layers("depth", self.depth)

    def is_sine(self, layer: int) -> bool:
        return self.periodic and layer < self.sines


def require_layers(name: str, count: int) -> None:
    """Refuse a count of layers or blocks that would take for ever to build."""
    if count > MOST_LAYERS:
        raise InputError(f"{name} must be at most {MOST_LAYERS}, not {count}.")


class Network(nn.Module):
    """`copies` independent SiLU perceptrons, run as one stacked computation.

    Maps (rows, inputs) or (copies, rows, inputs) to (copies, rows, outputs). The last row of each weight is
    the bias, so that the optimiser preconditions the two together.
    """

    def __init__(
        self, inputs: int, outputs: int, size: Size, copies: int = 1, first_gain: float = 1.0, last_gain: float = 0.3
    ) -> None:
        super().__init__()
        self.size = size
        widths = [inputs, *[size.width] * size.depth, outputs]
        gains = [first_gain, *[1.0] * (size.depth - 1), last_gain]
        self.weights = nn.ParameterList(
            torch.empty(copies, fan_in + 1, fan_out).uniform_(-1, 1).mul_(gain * math.sqrt(3 / (fan_in + 1)))
            for (fan_in, fan_out), gain in zip(pairwise(widths), gains, strict=True)
        )

    def layer(self, index: int) -> Tensor:
        """`weights[index]`, without the checks that make it slow."""
        return getattr(self.weights, str(index))

    def forward(self, x: Tensor, mix: Tensor | None = None) -> Tensor:
        """`mix` (outputs, fewer) asks for those combinations of the outputs only, which saves computing them all."""
        *hidden, last = map(self.layer, range(self.size.depth + 1))
        x = x.expand(last.shape[0], -1, -1)
        for layer, (weight, buffer) in enumerate(zip(hidden, cycle(_buffers(x, *x.shape[:2], self.size.width)))):
            x = self._activate(_affine(x, weight, buffer), layer)
        output = last if mix is None else last @ mix
        # BLAS is several times faster on a few columns when each lies together in memory.
        return _affine(x, output.mT.contiguous().mT if output.shape[2] < FEW_COLUMNS else output).to(last.dtype)

    def _activate(self, x: Tensor, layer: int) -> Tensor:
        if self.size.is_sine(layer):
            return x.sin() if x.requires_grad else x.sin_()
        return silu(x, inplace=not x.requires_grad)

    def linearise(self, x: Tensor, slopes: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The first copy's outputs (rows, outputs) and their slopes (rows, inputs, outputs).

        Given the first layer's `slopes` (..., variables, width) in other variables, the slopes are in those.
        """
        first, *rest = (weight[0] for weight in self.weights)
        x, slopes = torch.addmm(first[-1], x, first[:-1]), first[:-1] if slopes is None else slopes
        for layer, weight in enumerate(rest):
            x, derivative = self.linearise_activation(x, layer)
            slopes = (slopes * derivative[:, None]) @ weight[:-1]
            x = torch.addmm(weight[-1], x, weight[:-1])
        return x, slopes

    def linearise_activation(self, x: Tensor, layer: int) -> tuple[Tensor, Tensor]:
        """A hidden layer's values and their derivatives, from its sums."""
        if self.size.is_sine(layer):
            return x.sin(), x.cos()
        x = x * (gate := x.sigmoid())
        return x, torch.addcmul(gate, x, 1 - gate)


def _buffers(like: Tensor, *shape: int) -> Sequence[Tensor | None]:
    """Without gradients, layers take turns in two buffers: fresh memory costs as much as the arithmetic."""
    if torch.is_grad_enabled() or torch.compiler.is_exporting() or wide_products():
        return None, None
    return like.new_empty(2, *shape).unbind()


def _affine(x: Tensor, weight: Tensor, out: Tensor | None = None) -> Tensor:
    if coarse := wide_products():
        dtype = coarse if min(weight.shape[1:]) >= WIDE else weight.dtype
        x, weight = x.to(dtype), weight.to(dtype)
    matrix, bias = weight.split_with_sizes([weight.shape[1] - 1, 1], dim=1)
    return torch.baddbmm(bias, x, matrix, out=out)


def to_arrays(module: nn.Module) -> dict[str, Array]:
    """A module's weights, ready for an archive."""
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def from_arrays[Module: nn.Module](build: Callable[[], Module], arrays: Mapping[str, Array]) -> Module:
    """Rebuild a module around stored weights. Sizes that a file merely claims allocate nothing."""
    with torch.device("meta"), _Undrawn():
        module = build()
    expected = module.state_dict()
    stored = {name: torch.tensor(array, dtype=expected[name].dtype) for name, array in arrays.items()}
    module.load_state_dict(stored, assign=True)
    return module.requires_grad_(False).eval()


class _Undrawn(TorchFunctionMode):
    """Skips drawing weights that have no values, for which torch would take half a second to import SymPy."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        return arguments[0] if function is Tensor.uniform_ else function(*arguments, **options or {})
