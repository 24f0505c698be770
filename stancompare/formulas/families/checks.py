"""Refuse an outcome that a family cannot have. Each check also takes every row's number of trials."""

from collections.abc import Callable

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.inputs.data import Sample

LARGEST_COUNT = 2**31 - 1
"""Stan's integers have 32 bits."""
MOST_CATEGORIES = 50
"""Each category has a cutpoint, and an outcome with more is a measurement."""


def check_counts(sample: Sample, _: Array | None = None) -> None:
    values = sample.values
    is_bad = (values < 0) | (values % 1 != 0) | (values > LARGEST_COUNT)
    _refuse(sample, is_bad, lambda _: "hold counts, which are whole numbers from 0 to two billion")


def _refuse(sample: Sample, is_bad: Array, rule: Callable[[int], str]) -> None:
    for row in np.flatnonzero(is_bad).tolist():
        raise InputError(
            f"`{sample.name}` must {rule(row)}, but is {sample.values[row]:.12g} in {sample.rows[row]}. Correct it, "
            "or choose another --family."
        )


def check_real(sample: Sample, _: Array) -> None:
    if set(sample.values) == {0, 1}:
        raise InputError(f"`{sample.name}` is always 0 or 1, which suits no continuous model. Give --family bernoulli.")


def check_positive(sample: Sample, trials: Array) -> None:
    check_real(sample, trials)
    _refuse(sample, sample.values <= 0, lambda _: "be positive in this family")


def check_binary(sample: Sample, _: Array) -> None:
    _refuse(sample, ~np.isin(sample.values, (0, 1)), lambda _: "be 0 or 1 in the bernoulli family")


def check_successes(sample: Sample, trials: Array) -> None:
    check_counts(sample)
    _refuse(sample, sample.values > trials, lambda row: f"be at most its {trials[row]} trials")


def check_shares(sample: Sample, trials: Array) -> None:
    check_real(sample, trials)
    _refuse(sample, (sample.values <= 0) | (sample.values >= 1), lambda _: "be above 0 and below 1 in the beta family")


def check_categories(sample: Sample, _: Array) -> None:
    if not 2 <= (count := len(np.unique(sample.values))) <= MOST_CATEGORIES:
        raise InputError(
            f"An ordinal outcome has from 2 to {MOST_CATEGORIES} different values, but `{sample.name}` has {count:,}. "
            "Check the column, or choose another --family."
        )
