"""A formula's priors: in words, which of them are centred on the data, and how they change when made wider."""

from collections.abc import Collection, Iterable

import numpy as np

from stancompare.arrays import Array
from stancompare.formulas.families import FAMILIES
from stancompare.formulas.families.response import shared_priors
from stancompare.formulas.quantities import INTERCEPT, Draws, has_intercept
from stancompare.records import Design

EFFECT_SCALE = 2**0.5 / 4
"""The "medium" scale of Rouder and Morey (2012)."""
OF_INTERCEPT = 2
"""A tested intercept's prior is so many times as wide as an effect's, which makes it that of the one-sample t test."""
EFFECTS, SPREADS = "effects", "tau"
"""In the analysis of sensitivity, the names of the priors of the standardised effects and of the varying terms."""


def prior_in_words(design: Design) -> str:
    family, is_tested = FAMILIES[design.family], design.tests_intercept
    parts = shared_priors(family, design.constants, with_intercept=not is_tested)
    if is_tested and design.formula.has_intercept:
        parts.insert(0, f"a ~ {_cauchy(design, OF_INTERCEPT)}")
    if design.names:
        whose = "" if design.shares_scale else "each term's "
        parts.append(f"{whose}standardised effects ~ multivariate {_cauchy(design, 1)}")
    if design.varying:
        parts.append(f"varying effects ~ normal(0, tau), tau ~ half-Cauchy(0, {family.unit.words})")
    return ", ".join(parts) or "none"


def _cauchy(design: Design, factor: float) -> str:
    unit = FAMILIES[design.family].unit.words
    return f"Cauchy(0, {factor * design.constants['effect_scale']:.3g}{'' if unit == '1' else f' {unit}'})"


def on_tested_intercept(design: Design) -> str:
    return (
        "A formula has no intercept, so the intercept is tested. In every other formula its prior is therefore "
        f"{_cauchy(design, OF_INTERCEPT)}, and is not centred on the data."
    )


def on_notation(designs: Iterable[Design]) -> str:
    """Say what `a` and the standardised effects are in the statement of these formulas' priors."""
    shared = {design.shares_scale for design in designs if design.names}
    opening = "Here a is the linear predictor at the predictors' means"
    if not shared:
        return f"{opening}."
    if shared == {True}:
        return (
            f"{opening}, and the standardised effects are those of the centred and orthonormalised predictors, which "
            "makes theirs the Zellner-Siow prior (Liang et al. 2008)."
        )
    return (
        f"{opening}. A term's standardised effects are those of its columns, orthonormalised after removing the "
        "intercept and its lower-order terms. The terms' priors are independent (Rouder et al. 2012), and do not "
        "depend on units or coding."
    )


def cannot_be_asked(design: Design, names: Collection[str]) -> str | None:
    """Give the reason, if a comparison of these names would weigh the data against a prior that is centred on them."""
    family, is_jzs = FAMILIES[design.family], design.constants.get("jzs")
    if INTERCEPT in names and family.intercept.centre and not design.tests_intercept:
        null = design.formula.model_copy(update={"terms": (), "has_intercept": False}).text
        return (
            f"the prior of `{INTERCEPT}` is {'flat' if is_jzs else 'centred on these data'}. Add the formula `{null}`, "
            "which centres it on 0 in every formula. For another value, give them all an offset, as in offset(5)"
        )
    scales = {each.name for each in family.parameters if each.has_units and each.name not in design.names}
    if not is_jzs and scales >= set(names):
        return (
            f"the prior of `{min(names)}` is centred on these data. Give it one of your own, in the program from "
            "`stancompare write`"
        )
    return None


def scales_to_vary(design: Design) -> list[str]:
    """Name the Cauchy priors that the formula has."""
    has_effects = design.names or (design.tests_intercept and design.formula.has_intercept)
    return [name for name, has in ((EFFECTS, has_effects), (SPREADS, design.varying)) if has]


def others_to_vary(design: Design) -> dict[str, str]:
    """By the program's name for each parameter whose prior is varied by itself, give the manual's name."""
    own = {each.name if each.has_units else each.declared: each.name for each in FAMILIES[design.family].parameters}
    return own if design.tests_intercept or not has_intercept(design) else {"a": "a"} | own


def priors_by_variable(design: Design) -> dict[str, str]:
    """By declared parameter, name each prior that can be stretched by itself. That of the effects cannot."""
    own = {each.declared: each.name for each in FAMILIES[design.family].parameters}
    return own | {"tau_std": SPREADS} | ({} if design.tests_intercept or not has_intercept(design) else {"a_std": "a"})


def log_prior_ratio(design: Design, draws: Draws, prior: str, factor: float) -> Array:
    """Return the change in the log prior, (chain, draw), when one of `scales_to_vary` is `factor` times as wide."""
    unit = np.asarray(FAMILIES[design.family].unit.value(draws))[..., None]
    if prior == SPREADS:
        vectors = np.split(draws["tau_std"] / unit, len(design.varying), axis=-1)
    else:
        unit, vectors = unit * design.constants["effect_scale"], []
        if design.names:
            vectors += np.split(draws["gamma_std"] / unit, np.cumsum(design.widths)[:-1], axis=-1)
        if design.tests_intercept:
            vectors.append(draws["a_std"] / (OF_INTERCEPT * unit))
    # Each is now a standard Cauchy vector, or its positive half.
    lengths = ((vector.shape[-1], np.sum(vector**2, axis=-1)) for vector in vectors)
    return np.sum(
        [np.log(factor) - (size + 1) / 2 * np.log((factor**2 + square) / (1 + square)) for size, square in lengths], 0
    )
