"""The noise in the data, judged by the part of them that no spectrum could explain, whatever its sign.

The misfit of a positive spectrum is never used. It is smooth where an assumption is wrong, and would pass for noise.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtr, softmax

from backfold.continuation.data.axis import Axis
from backfold.continuation.data.correlation import CorrelationModels, hats, shrunk
from backfold.continuation.data.measurement import Measurement
from backfold.continuation.data.wording import span, which
from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.notes import note, warn

_LEAST_FREEDOM = 4


def settle_noise(measurement: Measurement) -> Measurement:
    """The points that were really measured, with error bars and their correlation."""
    if measurement.source == "bins":
        return measurement
    if measurement.source == "covariance":
        return _shrink_covariance(measurement)
    if measurement.source == "errors":
        return _find_correlation(_drop_analytic_tail(measurement))
    measurement = _estimate_errors(measurement, rounds=0)
    measurement = _find_correlation(_estimate_errors(_drop_analytic_tail(measurement), rounds=4))
    note(f"No error bars were given; assumed {span(measurement.errors, 2)}, from the scatter of the data.")
    return measurement


def _signal_kernel(axis: Axis) -> Array:
    """Columns that span the data of every spectrum. Weights of either sign need only a coarse mesh."""
    kernel = axis.kernel(axis.wide_mesh(step=0.2))
    return np.column_stack([kernel, axis.constant]) if axis.may_hold_constant else kernel


def _signal_directions(kernel: Array, errors: Array) -> tuple[Array, Array]:
    """Orthonormal directions in the data over their errors, and the share of a signal that each may hold."""
    columns = kernel / errors[:, None]
    lengths = np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    directions, singular, _ = np.linalg.svd(columns / lengths, full_matrices=False)
    return directions, 2 * singular / singular[0]


def _drop_analytic_tail(measurement: Measurement) -> Measurement:
    """Leave out the high frequencies where a solver has swapped its noisy data for a formula.

    Thousands of such points repeat one error, and would outvote the measured ones.
    """
    axis, steps = measurement.axis, np.diff(measurement.axis.grid)
    count, stretch = len(axis.grid), 20
    if axis.kind == "tau" or count <= 3 * stretch or not np.allclose(steps, steps[0]):
        return measurement
    # Fourth differences of noise are about 8 error bars and keep changing sign; those of a formula vanish.
    jitter = np.diff(measurement.values[:, -count:], 4) / measurement.errors[:, 4 - count :]
    rough = np.flatnonzero(np.abs(jitter).max(axis=0, initial=0) > 1)
    end = rough[-1] + 1 if len(rough) else 0
    before = jitter[:, max(end - stretch, 0) : end]
    if not stretch <= end < count - 2 * stretch or np.mean(np.diff(np.sign(before)) != 0) < 0.4:
        return measurement
    if np.median(np.abs(jitter[:, end : end + stretch])) > 0.01 * np.median(np.abs(before)):
        return measurement
    note(f"Left out the {count - end:,} frequencies above {axis.grid[end - 1]:.4g}: an analytic tail, without noise.")
    rows = np.tile(np.arange(count) < end, len(axis.parts))
    shorter = replace(axis, grid=axis.grid[:end])
    return replace(measurement, axis=shorter, values=measurement.values[:, rows], errors=measurement.errors[:, rows])


def _estimate_errors(measurement: Measurement, rounds: int) -> Measurement:
    """Error bars from the scatter: one size for a case at first, and then a size that changes along the grid."""
    axis, errors = measurement.axis, np.empty_like(measurement.errors)
    kernel = _signal_kernel(axis)
    plain = _signal_directions(kernel, np.ones(len(kernel)))
    for case, (values, least) in enumerate(zip(measurement.values, measurement.smallest_error, strict=True)):
        residuals, freedom = _unexplained(values, *plain)
        bars = np.full(len(values), np.sqrt(residuals @ residuals / freedom.sum()))
        # With so little room the scatter may be signal, which does no harm only if it is tiny.
        if freedom.sum() < _LEAST_FREEDOM + 0.5 and bars[0] > 100 * least:
            raise InputError("There are too few points to estimate their noise; give error bars.")
        for _ in range(rounds if bars[0] > least else 0):
            bars = _error_profile(axis, values, residuals, freedom)
            if np.ptp(bars) == 0:
                break
            residuals, freedom = _unexplained(values / bars, *_signal_directions(kernel, bars))
            residuals *= bars
        errors[case] = bars
    return measurement.with_errors(errors)


def _unexplained(values: Array, directions: Array, shares: Array) -> tuple[Array, Array]:
    """The residuals outside the directions where a signal may exceed them, and each one's degrees of freedom."""
    most = max(min(len(shares) - 1, len(values) - _LEAST_FREEDOM), 0)
    along = values @ directions
    left = np.cumsum(along[::-1] ** 2)[::-1] + ((values - directions @ along) ** 2).sum()
    scatter = np.sqrt(left / (len(values) - np.arange(len(left))))
    count = next((count for count in range(1, most) if shares[count] * np.linalg.norm(values) < scatter[count]), most)
    fitted = directions[:, :count]
    return values - fitted @ along[:count], np.maximum(1 - (fitted**2).sum(axis=1), 1e-9)


def _error_profile(axis: Axis, values: Array, residuals: Array, freedom: Array) -> Array:
    """Error bars whose logarithm is constant, follows that of the values, or is linear between a few knots.

    The shapes are averaged by their Bayesian information criterion, unless the constant is the best.
    """
    parts, level = len(axis.parts), residuals @ residuals / freedom.sum()
    size = np.linalg.norm(values.reshape(parts, -1), axis=0)
    size = np.log(np.maximum(size, 3 * np.sqrt(level)))
    shapes = [np.ones((len(size), 1)), np.column_stack([np.ones(len(size)), size - size.mean()])]
    shapes += [hats(axis.position, np.linspace(0, 1, knots)) for knots in (2, 3, 5, 9) if 5 * knots < freedom.sum()]
    designs = [np.tile(shape, (parts, 1)) for shape in shapes]
    if parts == 2:
        designs += [np.column_stack([design, axis.constant - 0.5]) for design in designs]
    fits = [_log_variance(design, residuals**2 / level, freedom) for design in designs]
    scores = np.array([fit[1] for fit in fits]) - [design.shape[1] / 2 * np.log(freedom.sum()) for design in designs]
    if scores.argmax() == 0:
        return np.full(len(values), np.sqrt(level))
    bars = np.sqrt(level * np.exp(softmax(scores) @ [fit[0] for fit in fits]))
    return np.maximum(bars, 1e-4 * bars.max())


def _log_variance(design: Array, squares: Array, freedom: Array) -> tuple[Array, float]:
    """The most likely log variance in the span of `design`, raised by its own uncertainty; and its log likelihood."""
    # A weak prior holds the knots that have no residuals near them.
    ridge = 0.02 * np.eye(design.shape[1])
    inverse = np.linalg.inv(design.T @ (freedom[:, None] * design) + ridge)
    coefficients = np.zeros(design.shape[1])
    for _ in range(30):
        step = inverse @ (design.T @ (squares * np.exp(-design @ coefficients) - freedom) - ridge @ coefficients)
        change = np.abs(design @ step).max()
        coefficients += step / max(change, 1)
        if change < 0.02:
            break
    fitted = design @ coefficients
    return fitted + (design @ inverse * design).sum(axis=1), -(freedom @ fitted + squares @ np.exp(-fitted)) / 2


def _signal_and_rest(measurement: Measurement) -> dict[int, tuple[Array, Array]]:
    """For each case with noise to judge: the directions that may hold a signal, and the residuals outside them."""
    kernel, found = _signal_kernel(measurement.axis), {}
    exact = measurement.is_exact
    for members in measurement.groups():
        directions, shares = _signal_directions(kernel, measurement.errors[members[0]])
        for case in members:
            values = measurement.values[case] / measurement.errors[case]
            signal = directions[:, : np.count_nonzero(shares * np.linalg.norm(values) > 0.05)]
            if len(values) - signal.shape[1] >= 2 * _LEAST_FREEDOM and not exact[case]:
                found[case] = signal, values - signal @ (values @ signal)
    return found


def _looks_correlated(signal: Array, residuals: Array, believed: bool) -> bool:
    """Whether neighbours go together more than independent noise would once in some thousand times.

    If they also scatter less than error bars that are `believed` allow, a hint is enough; and none, if far less.
    """
    freedom, total = len(residuals) - signal.shape[1], max(residuals @ residuals, 1e-300)
    neighbours = (residuals[1:] @ residuals[:-1]) / total + (signal[1:] * signal[:-1]).sum() / freedom
    if believed and total < 0.01 * freedom:
        return True
    return bool(neighbours * np.sqrt(len(residuals)) > (1 if believed and chdtr(freedom, total) < 1e-3 else 3.5))


def _find_correlation(measurement: Measurement) -> Measurement:
    """Give the cases whose residuals are not independent the correlation that explains them."""
    believed = measurement.source == "errors"
    suspects = {
        case: each for case, each in _signal_and_rest(measurement).items() if _looks_correlated(*each, believed)
    }
    if not suspects:
        return measurement
    models, correlations = CorrelationModels(measurement.axis), measurement.correlations.copy()
    scale = np.ones(len(measurement))
    for case, (signal, residuals) in suspects.items():
        correlations[case], scale[case] = models.infer(signal, residuals, believed)
    found = np.isin(np.arange(len(measurement)), list(suspects))
    warn(
        f"The noise in {which(found)} is not independent from point to point: it is too smooth, or smaller than the "
        "error bars. Its correlation was estimated, and chi2 may be low. Raw bins would give a surer spectrum."
    )
    if believed:
        scale = np.maximum(scale, 1)
        if (small := scale > 2).any():
            warn(
                f"The error bars of {which(small)} are too small, and were raised {span(scale[small] ** 0.5, 2)} times."
            )
    return replace(measurement, correlations=correlations).with_errors(measurement.errors * np.sqrt(scale)[:, None])


def _shrink_covariance(measurement: Measurement) -> Measurement:
    """Shrink a covariance that the residuals contradict, as they do one that was estimated from few bins."""
    correlations = measurement.correlations.copy()
    for case, (signal, residuals) in _signal_and_rest(measurement).items():
        correlations[case] = shrunk(correlations[case], signal, residuals)
    if (changed := correlations != measurement.correlations).any():
        note(f"The covariance claims too little noise in some directions of {which(changed)}, so it was shrunk.")
    return replace(measurement, correlations=correlations)
