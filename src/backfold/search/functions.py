"""The functions that formulas may use. Values are float64 or complex tensors, and their last axis is a band."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

ELEMENTWISE: dict[str, Callable[[Tensor], Tensor]] = {
    "abs": torch.abs,
    "sqrt": torch.sqrt,
    "exp": torch.exp,
    "log": torch.log,
    "log10": torch.log10,
    "sin": torch.sin,
    "cos": torch.cos,
    "tan": torch.tan,
    "real": torch.real,
    "imag": lambda values: values.imag if values.is_complex() else 0 * values,
    "angle": torch.angle,
    "phase": lambda values: values.angle().rad2deg(),
    "db": lambda values: 20 * values.abs().log10(),
}
PERIODS = {"angle": 2 * torch.pi, "phase": 360.0}


def _peak(values: Tensor, axis: Tensor) -> tuple[Tensor, Tensor]:
    """The place and the height of the top of the parabola through the highest point and its neighbours."""
    height, top = values.max(-1, keepdim=True)
    if len(axis) < 3:
        return axis[top], height
    three = top.clamp(1, len(axis) - 2) + torch.tensor([-1, 0, 1])
    places = axis[three]
    before, after = (values.gather(-1, three).diff() / places.diff()).split(1, -1)
    first, second = (places[..., :2] + places.diff() / 2).split(1, -1)
    bend = (before - after) / (second - first)
    vertex = first + before / torch.where(bend > 0, bend, 1)
    place = torch.where(bend > 0, vertex.clamp(axis.min(), axis.max()), axis[top])
    return place, height + bend * ((axis[top] - vertex).square() - (place - vertex).square()) / 2


def fwhm(values: Tensor, axis: Tensor) -> Tensor:
    """The width of the highest peak at half its height above zero. It has none if a side stays higher."""
    height, top = _peak(values, axis)[1], values.argmax(-1, keepdim=True)
    places, low, last = torch.arange(len(axis)), values < height / 2, len(axis) - 1

    def crossing(outer: Tensor, inward: int) -> Tensor:
        is_found = (outer >= 0) & (outer <= last)
        outer, inner = outer.clamp(0, last), (outer + inward).clamp(0, last)
        under, over = values.gather(-1, outer), values.gather(-1, inner)
        return axis[outer].lerp(axis[inner], (height / 2 - under) / torch.where(is_found, over - under, torch.nan))

    left = torch.where(low & (places < top), places, -1).amax(-1, keepdim=True)
    right = torch.where(low & (places > top), places, last + 1).amin(-1, keepdim=True)
    return (crossing(right, -1) - crossing(left, 1)).abs()


REDUCTIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mean": lambda values, _: values.mean(-1, keepdim=True),
    "sum": lambda values, _: values.sum(-1, keepdim=True),
    "min": lambda values, _: values.amin(-1, keepdim=True),
    "max": lambda values, _: values.amax(-1, keepdim=True),
    "argmax": lambda values, axis: _peak(values, axis)[0],
    "argmin": lambda values, axis: _peak(-values, axis)[0],
    "fwhm": fwhm,
}
BETWEEN_POINTS = "argmax", "argmin", "fwhm"


def splined(values: Tensor, axis: Tensor) -> tuple[Tensor, Tensor]:
    """The band on a grid four times as fine."""
    from scipy.interpolate import make_interp_spline

    axis, order = axis.sort()
    spline = make_interp_spline(axis, values[..., order].nan_to_num(0, 0, 0), min(5, len(axis) - 1), axis=-1)
    fine = np.interp(np.arange(4 * len(axis) - 3) / 4, np.arange(len(axis)), axis)
    return torch.from_numpy(spline(fine)), torch.from_numpy(fine)
