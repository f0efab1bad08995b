"""The separate peaks of a cloud of draws."""

import numpy as np

from backfold.data.arrays import Array

MOST_MODES = 12
SMALLEST_MODE = 0.02
DEEP = 0.33  # a valley's density over the lower peak's; the outline of a ring or a banana dips to about 0.4
SIGNIFICANT = 4.0  # standard errors between that peak and the valley
BINS = 200
MOST_COMPARED = 1500


def find_modes(points: Array) -> list[Array]:
    """The rows of each mode, heaviest first: the cloud is cut wherever its outline along an axis has a deep valley."""
    fewest = max(SMALLEST_MODE * len(points), 10)
    modes: list[Array] = []
    waiting = [np.arange(len(points))]
    while waiting:
        rows = waiting.pop()
        below = _cut(points[rows], fewest) if len(modes) + len(waiting) + 1 < MOST_MODES else None
        if below is None:
            modes.append(rows)
        else:
            waiting += [rows[below], rows[~below]]
    return sorted(modes, key=len, reverse=True)


def peak(points: Array, peaked: Array) -> tuple[int, float]:
    """The row nearest to the highest density of one mode, by mean shift, and the log of that density.

    Columns that are not `peaked` would only blur the search, so there the row lies near the mean.
    """
    whitened, log_volume = _whitened(points[:, peaked])
    count, width = whitened.shape
    bandwidth = count ** (-1 / (width + 6))

    def kernel(places: Array, others: Array) -> Array:
        squares = (places**2).sum(1)[:, None] - 2 * places @ others.T + (others**2).sum(1)
        return np.exp(-squares / (2 * bandwidth**2))

    some = whitened[:MOST_COMPARED]
    place = some[kernel(some, some).sum(1).argmax(), None]
    for _ in range(30):
        weights = kernel(place, whitened)
        place = weights @ whitened / weights.sum()
    flat = _whitened(points[:, ~peaked])[0]
    squares = ((whitened - place) ** 2).sum(1) + (flat**2).sum(1) / max(flat.shape[1], 1) ** 3
    return int(squares.argmin()), float(np.log(weights.sum() / bandwidth**width) - log_volume)


def _whitened(points: Array) -> tuple[Array, float]:
    """The points along their principal axes with unit spread, and the log of the volume that this divides out."""
    spread = points.std(0) + 1e-12
    scaled = (points - points.mean(0)) / spread
    variances, axes = np.linalg.eigh(scaled.T @ scaled / len(points))
    sizes = np.sqrt(variances.clip(1e-12))
    return scaled @ axes / sizes, float(np.log(spread * sizes).sum())


def _cut(points: Array, fewest: float) -> Array | None:
    """Which points lie below the deepest valley along any parameter or principal axis."""
    lines = [*points.T, *_whitened(points)[0].T]
    valleys = [_valley(line, fewest) for line in lines]
    best = min(range(len(lines)), key=lambda index: valleys[index][0], default=None)
    return None if best is None or valleys[best][0] > DEEP else lines[best] < valleys[best][1]


def _valley(values: Array, fewest: float) -> tuple[float, float]:
    """The depth (0 is a gap, 1 no valley) and the place of the deepest valley that chance does not explain."""
    low, high = np.quantile(values, [0.002, 0.998])
    if high - low < 1e-9:
        return 1.0, 0.0
    counts, edges = np.histogram(values, BINS, (low - (high - low) / 20, high + (high - low) / 20))
    before = counts.cumsum()
    best = 1.0, 0.0
    for reach in (3, 8, 20):
        window = np.bartlett(2 * reach + 3)
        density = np.convolve(counts, window, "same")
        lower_peak = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
        real = lower_peak - density > SIGNIFICANT * np.sqrt((lower_peak + density) * 2 / 3)
        depth = np.where(
            real & (np.minimum(before, before[-1] - before) >= fewest),
            (density + density**0.5 + 1) / (lower_peak + 1),
            1,
        )
        best = min(best, (float(depth.min()), float(edges[depth.argmin() + 1])))
    return best
