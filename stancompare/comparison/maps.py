"""Find the map z = f(y) between two columns of numbers, if one holds to within the digits with which they were saved.

A density of z is then a density of y:  log p(y) = log p(z) + sum_i log |f'(y_i)|.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from stancompare.arrays import Array
from stancompare.language.arithmetic import Formula

FEWEST_DISTINCT = 5
"""A map has up to two fitted numbers, so it must also hold at three more values than those that fix it."""
LARGEST_ROUNDING_ERROR = 0.01
"""Data that are rounded more coarsely are other data, and their agreement with a map may be chance."""
POWERS = (0.5, 2, -1, 1 / 3, 3, 0.25, -0.5, -2)
SINGLE_PRECISION = 2e-7


@dataclass(frozen=True)
class Map:
    formula: str | None
    """This is None if the values are the same."""
    log_slopes: Array
    error: float = 0.0
    """This is the usual effect on a log likelihood of the rounding in z and y."""
    is_usual: bool = True
    """This is false for a map, such as a square, whose inverse is more likely to be what the user computed."""


def rounding_of(values: Array) -> Array:
    """Return half a unit of each value's last digit, whether decimals or significant digits were kept."""
    leading = np.floor(np.log10(np.where(values == 0, 1e-200, np.abs(values))))

    def unit_kept(units: Iterator[Array]) -> Array:
        whole = (unit for unit in units if np.allclose(np.round(values / unit) * unit, values, rtol=1e-14, atol=0))
        return next(whole, np.array(0.0))

    by_decimals = unit_kept(np.array(10.0**-places) for places in range(16))
    by_digits = unit_kept(10.0 ** (leading - digits) for digits in range(8))
    return np.maximum(np.maximum(by_decimals, by_digits) / 2, SINGLE_PRECISION * np.abs(values))


def could_be_chance(y: Array) -> bool:
    """Tell whether another variable could be a map of this one by accident, as a year is of a row's number."""
    steps = np.diff(y)
    return len(np.unique(y)) < FEWEST_DISTINCT or bool(np.allclose(steps, steps[0], rtol=1e-3, atol=0))


def rounding_error(z: Array, mapped: Array) -> float:
    """Return the standard deviation of the change in a normal log likelihood, if `mapped` took the place of z."""
    return float(np.linalg.norm(z - mapped) / (mapped.std() or np.abs(z).max() or 1))


@np.errstate(all="ignore")
def find_map(y: Array, z: Array, name: str) -> Map | None:
    """Return the log, power or linear map that takes y, which is called `name`, to z. Both are (observations,)."""
    if not np.isfinite([y, z]).all() or could_be_chance(y) or could_be_chance(z):
        return None
    in_y, in_z = rounding_of(y), rounding_of(z)
    if np.median(np.abs(z - y)) <= np.median(in_y + in_z):
        # A value that was edited in its last digit must not pass for a rounded one, nor for a linear map.
        error = rounding_error(z, y)
        is_rounded = (np.abs(z - y) <= 1.001 * np.maximum(in_y, in_z)).all() and error <= LARGEST_ROUNDING_ERROR
        return Map(None, np.zeros(len(y)), error) if is_rounded else None
    maps = []
    for text, curve, slopes, is_usual in _curves(y, z, name):
        if not (np.isfinite(curve).all() and np.isfinite(slopes).all() and slopes.all()):
            continue
        for is_fitted, (scale, shift) in enumerate(
            [(1.0, 0.0), _line(curve, z, in_z + _scaled(in_y * slopes, curve, z))]
        ):
            mapped, tolerance = shift + scale * curve, in_z + np.abs(scale * slopes) * in_y
            error = rounding_error(z, mapped)
            # A fitted line has an error of its own, which is no larger than that of the data.
            if (np.abs(z - mapped) <= (1 + is_fitted) * tolerance).all() and error <= LARGEST_ROUNDING_ERROR:
                shown = _written(text, scale, 0 if abs(shift) < tolerance.mean() else shift)
                maps.append(Map(shown, np.log(np.abs(scale * slopes)), error, is_usual))
                break
    # Over a narrow range several maps hold. The first is the simplest, and gives way only to a much closer one.
    closest = min((candidate.error for candidate in maps), default=0)
    return next((candidate for candidate in maps if candidate.error <= 3 * closest + 1e-9), None)


def _curves(y: Array, z: Array, name: str) -> Iterator[tuple[str, Array, Array, bool]]:
    """Yield each function of y that z may be linear in: its text, values and slopes, and whether it is usual."""
    yield name, y, np.ones(len(y)), not is_standardised(y)
    if y.min() > 0:
        yield f"log({name})", np.log(y), 1 / y, True
        powers = list(POWERS)
        if z.min() > 0 or z.max() < 0:
            powers.append(_line(np.log(y), np.log(np.abs(z)), np.ones(len(y)))[0])
        yield from ((f"{name}^{power:.4g}", y**power, power * y ** (power - 1), abs(power) <= 1) for power in powers)


def _scaled(changes: Array, curve: Array, z: Array) -> Array:
    return np.abs(changes) * z.std() / curve.std()


def _line(x: Array, z: Array, errors: Array) -> tuple[float, float]:
    """Return the slope and the intercept by weighted least squares."""
    weights = (errors.max() / np.maximum(errors, 1e-6 * errors.max())) ** 2
    centre_x, centre_z = x @ weights / weights.sum(), z @ weights / weights.sum()
    slope = ((x - centre_x) * (z - centre_z)) @ weights / ((x - centre_x) ** 2 @ weights)
    return float(slope), float(centre_z - slope * centre_x)


def _written(curve: str, scale: float, shift: float) -> str:
    scaled = curve if f"{scale:.5g}" == "1" else f"{scale:.5g} * {curve}"
    return f"{scaled} {'+' if shift > 0 else '-'} {abs(shift):.5g}" if shift else scaled


def is_standardised(values: Array) -> bool:
    return bool(abs(values.mean()) < 1e-3 * values.std() or min(abs(values.std(ddof=d) - 1) for d in (0, 1)) < 1e-3)


def declared_map(formula: Formula, data: Mapping[str, Array], name: str, z: Array) -> Map | str:
    """Return the map that the formula gives from `data[name]` to z, or say why it cannot be used."""
    y = data[name]
    mapped, slopes = (np.broadcast_to(part, y.shape) for part in formula.at(data, name))
    if not (usable := np.isfinite(mapped) & np.isfinite(slopes) & (slopes != 0)).all():
        return f"it has no finite slope other than 0 where `{name}` is {y[~usable][0]:.12g}"
    for value in np.quantile(y, np.linspace(0, 1, 101)):
        if (formula.at({**data, name: np.array(value)}, name)[1] * slopes < 0).any():
            return f"it both rises and falls over the values of `{name}`, so it is not one to one"
    if (wrong := np.abs(z - mapped) > rounding_of(z) + np.abs(slopes) * rounding_of(y)).any():
        at = wrong.argmax()
        return f"where `{name}` is {y[at]:.12g} it gives {mapped[at]:.8g}, and the outcome is {z[at]:.8g}"
    if (error := rounding_error(z, mapped)) > LARGEST_ROUNDING_ERROR:
        return "it holds only roughly. If that is due to rounding, save the data with more digits"
    return Map(formula.text, np.log(np.abs(slopes)), error)
