"""Spectra made of rectangles, and the seven elementary moves of stochastic optimisation.

Rectangles are an array (centre | width | area, ..., rectangles); one without area is a free slot. A move
takes two rectangles from every fit and returns a line, (start, step), along which their area is conserved.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from backfold.data.arrays import Array

CENTRE, WIDTH, AREA = range(3)
type Line = tuple[Array, Array]


class Canvas:
    """The cells of the frequency mesh, and what the data would be for rectangles drawn on them."""

    def __init__(self, edges: Array, matrix: Array) -> None:
        self.edges, self.window = edges, edges[-1] - edges[0]
        self._narrowest = np.diff(edges).min()
        # With the running integral of the kernel, a rectangle costs two look-ups.
        self._cell_integral = (matrix * np.diff(edges)).T.copy()
        self._running = np.cumsum(self._cell_integral, axis=0) - self._cell_integral

    def scatter(self, rng: Generator, shape: tuple[int, ...]) -> Array:
        """Random rectangles without area, crowded where the mesh is fine."""
        cells = len(self.edges) - 1
        middle, half = rng.uniform(0, cells, shape), cells * 10 ** rng.uniform(-2, -0.8, shape)
        left, right = np.interp([middle - half, middle + half], np.arange(cells + 1), self.edges)
        return self.confine(np.stack([(left + right) / 2, right - left, np.zeros(shape)]))

    def confine(self, rectangles: Array) -> Array:
        """The nearest rectangles inside the window, with no negative area and the same total."""
        centre, width, area = rectangles
        width = np.clip(width, self._narrowest, self.window)
        centre = np.clip(centre, self.edges[0] + width / 2, self.edges[-1] - width / 2)
        return np.stack([centre, width, np.clip(area, 0, np.abs(area.sum(axis=-1, keepdims=True)))])

    def unit_response(self, rectangles: Array) -> Array:
        """The data (..., rectangles, directions) that each rectangle would give with unit area."""
        left, right = self._integral(self._sides(rectangles))
        return (right - left) / rectangles[WIDTH, ..., None]

    def response(self, rectangles: Array) -> Array:
        """The data (..., directions) of the rectangles together."""
        return np.einsum("...r,...rd->...d", rectangles[AREA], self.unit_response(rectangles))

    def weights(self, fits: Array) -> Array:
        """The area (fits, cells) in each cell."""
        left = self._sides(fits)[0]
        share = np.clip((self.edges - left[..., None]) / fits[WIDTH, ..., None], 0, 1)
        return np.einsum("fr,frc->fc", fits[AREA], np.diff(share, axis=-1))

    def _sides(self, rectangles: Array) -> Array:
        half = rectangles[WIDTH] / 2
        return np.stack([rectangles[CENTRE] - half, rectangles[CENTRE] + half])

    def _integral(self, omega: Array) -> Array:
        position = np.interp(omega, self.edges, np.arange(len(self.edges)))
        cell = np.minimum(position.astype(int), len(self.edges) - 2)
        return self._running.take(cell, 0) + (position - cell)[..., None] * self._cell_integral.take(cell, 0)


def shift(pair: Array, canvas: Canvas, rng: Generator) -> Line:
    step = np.zeros_like(pair)
    step[CENTRE, :, 0] = pair[WIDTH, :, 0] * rng.standard_normal(pair.shape[1])
    return pair, step


def resize(pair: Array, canvas: Canvas, rng: Generator) -> Line:
    return pair, np.roll(shift(pair, canvas, rng)[1], WIDTH - CENTRE, axis=0)


def trade(pair: Array, canvas: Canvas, rng: Generator) -> Line:
    step = np.zeros_like(pair)
    step[AREA] = pair[AREA, :, :1] * [-1, 1]
    return pair, step


def insert(pair: Array, canvas: Canvas, rng: Generator) -> Line:
    total = pair[AREA].sum(axis=1)
    pair[:, :, 1] = canvas.scatter(rng, total.shape)
    pair[AREA, :, 0] = total
    return trade(pair, canvas, rng)


def remove(pair: Array, canvas: Canvas, rng: Generator) -> Line:
    pair[AREA] = pair[AREA].sum(axis=1, keepdims=True) * [1, 0]
    return shift(pair, canvas, rng)


def split(pair: Array, canvas: Canvas, rng: Generator) -> Line:
    centre, width, _ = pair[:, :, :1]
    first = rng.uniform(0.1, 0.9, centre.shape)
    shares, away = np.hstack([first, 1 - first]), np.hstack([first - 1, first])
    start = np.stack([centre + width * away / 2, width * shares, pair[AREA].sum(1, keepdims=True) * shares])
    return start, np.stack([width * away, 0 * away, 0 * away])


def merge(pair: Array, canvas: Canvas, rng: Generator) -> Line:
    shares = pair[AREA] / pair[AREA].sum(axis=1, keepdims=True)
    centre = (shares * pair[CENTRE]).sum(axis=1, keepdims=True)
    # The same mean and variance leave the data nearly unchanged.
    width = np.sqrt((shares * (pair[WIDTH] ** 2 + 12 * (pair[CENTRE] - centre) ** 2)).sum(axis=1))
    pair[CENTRE, :, 0], pair[WIDTH, :, 0] = centre[:, 0], width
    return remove(pair, canvas, rng)


def _pick(fits: Array, rng: Generator, preference: Callable[[Array], Array]) -> Array:
    """Slots (fits, 2): a random rectangle, and the other slot that `preference` of the first rates highest."""
    rows = np.arange(fits.shape[1])
    first = (rng.random(fits.shape[1:]) + (fits[AREA] > 0)).argmax(axis=1)
    rating = preference(fits[:, rows, first, None])
    rating[rows, first] = -np.inf
    return np.column_stack([first, rating.argmax(axis=1)])


def with_neighbour(fits: Array, rng: Generator) -> Array:
    """The second rectangle tends to be near the first, where a change in one can make up for the other."""
    luck = rng.exponential(size=fits.shape[1:]) * (fits[AREA] > 0)
    return _pick(fits, rng, lambda first: luck / (np.abs(fits[CENTRE] - first[CENTRE]) + first[WIDTH]))


def with_free_slot(fits: Array, rng: Generator) -> Array:
    """The second slot is free, or else holds the smallest rectangle, whose area joins the first."""
    return _pick(fits, rng, lambda first: -fits[AREA])


MOVES = [(move, with_neighbour) for move in (shift, resize, trade, remove, merge)]
MOVES += [(move, with_free_slot) for move in (insert, split)]
