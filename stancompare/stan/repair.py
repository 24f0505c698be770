"""Put draws that were saved with few digits back inside their constraints."""

import numpy as np

from stancompare.arrays import Array


def digits_kept(values: Array) -> int:
    """Return the significant digits with which these numbers were written, or 17."""
    some = values.ravel()[:: max(1, values.size // 500)]
    return max(len(repr(abs(float(value))).split("e")[0].replace(".", "").strip("0")) for value in some)


def last_place(values: Array, digits: int) -> Array:
    """Return the size of one unit in the last digit written."""
    with np.errstate(divide="ignore"):
        return np.where(values == 0, 0, 10.0 ** (np.floor(np.log10(np.abs(values))) - min(digits, 15) + 1))


def inside_bounds(values: Array, low: Array, high: Array, digits: int) -> Array:
    """Move a value on or past a bound to the middle of the values that would be rounded to it."""
    margin = np.maximum(last_place(values, digits) / 4, 1e-300)
    return np.where(values <= low, low + margin, np.where(values >= high, high - margin, values))


def on_constraint(values: Array, constraint: str, digits: int, *, matrix: bool) -> Array:
    """Return the nearest valid value. The last one or two axes are the constrained type's."""
    slack = 10.0 ** -min(digits, 15)
    match constraint:
        case "simplex" | "row_stochastic_matrix" | "column_stochastic_matrix":
            positive = np.maximum(values, 1e-300)
            return positive / positive.sum(axis=-2 if constraint.startswith("column") else -1, keepdims=True)
        case "unit_vector" | "cholesky_factor_corr":
            return values / np.linalg.norm(values, axis=-1, keepdims=True)
        case "sum_to_zero":
            centred = values - values.mean(axis=-1, keepdims=True)
            return centred - centred.mean(axis=-2, keepdims=True) if matrix else centred
        case "ordered" | "positive_ordered":
            gaps = np.diff(values, axis=-1)
            gaps = np.where(gaps > 0, gaps, last_place(values[..., 1:], digits) / 3 + 1e-300)
            return np.cumsum(np.concatenate([values[..., :1], gaps], axis=-1), axis=-1)
        case "corr_matrix" | "cov_matrix":
            scale = np.sqrt(np.diagonal(values, axis1=-2, axis2=-1))
            outer = scale[..., None] * scale[..., None, :]
            correlations = (values + values.mT) / 2 / outer
            shrink = np.maximum(slack - np.linalg.eigvalsh(correlations)[..., :1, None], 0)
            correlations = (correlations + shrink * np.eye(values.shape[-1])) / (1 + shrink)
            return correlations if constraint == "corr_matrix" else correlations * outer
    return values
