"""A formula's priors: in words, which of them are centred on the data, and how they change when made wider."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.formulas.families import FAMILIES, family_of
from stancompare.formulas.families.response import shared_priors
from stancompare.formulas.own_priors import chosen, within
from stancompare.formulas.predicted import PREDICTED
from stancompare.formulas.quantities import INTERCEPT, Draws, has_intercept, spread_name
from stancompare.records import Design, OwnPrior
from stancompare.wording import quoted

EFFECT_SCALE = 2**0.5 / 4
"""The "medium" scale of Rouder and Morey (2012)."""
OF_INTERCEPT = 2
"""A tested intercept's prior is so many times as wide as an effect's, which makes it that of the one-sample t test."""
FURTHER = (0.25, 2**-1.5, 2**-0.5, 2**0.5, 2**1.5, 4.0)
"""Beside half and twice a prior's width, these fill in its curve, as far out as reweighting usually holds."""
EFFECTS, SPREADS = "effects", "tau"
"""In the analysis of sensitivity, the names of the priors of the standardised effects and of the varying terms."""

LKJ_SHAPE = 2
"""The prior of correlations leans a little away from -1 and 1, where a bar's effects would be fewer than it says."""
WISHART_EXCESS = 2 * LKJ_SHAPE - 1
"""A Wishart matrix with so many more degrees of freedom than columns has those correlations.

Its diagonal is independent of them and gives Dirichlet shares. No rotation of a term's contrasts changes that prior.
"""
ALL_SPREADS = "sd"
"""In a statement of the user's, this stands for every standard deviation that has none of its own."""

Range = tuple[float | None, float | None]


def open_to_priors(design: Design) -> Iterator[tuple[tuple[str, ...], Range]]:
    """Yield the names by which the user may give each quantity a prior, with its own name first, and its range."""
    yield from [((INTERCEPT,), (None, None))] if has_intercept(design) else []
    for part in design.parts.values():
        yield from ((names, (None, None)) for names in zip(part.names, part.terms, strict=True))
    parameters = family_of(design.family, design.formula).parameters
    yield from (((each.name,), (each.lower, each.upper)) for each in parameters if not each.container)
    yield from (((spread_name(each), f"sd{each.term.label}", ALL_SPREADS), (0, None)) for each in design.varying)


def with_own_priors(design: Design, priors: Sequence[OwnPrior]) -> Design:
    """Give a formula those of the user's priors that name something in it."""
    named: dict[OwnPrior, list[str]] = {}
    for names, ends in open_to_priors(design) if priors else ():
        if prior := chosen(priors, *names):
            named.setdefault(within(prior, *ends), []).append(names[0])
    own = [prior.model_copy(update={"quantities": tuple(dict.fromkeys(names))}) for prior, names in named.items()]
    others = {ALL_SPREADS} if design.varying else set()
    others |= {each.name for family in FAMILIES.values() for each in family.parameters if family.name == design.family}
    for prior in (prior for prior in own if prior.name in others and prior.name in design.terms):
        raise InputError(f"--prior names `{prior.name}`, which is both a predictor and a parameter. Rename the column.")
    parameters = [name for prior in own for name in prior.quantities if name in {INTERCEPT, *others}]
    return design.model_copy(update={"own_priors": own, "own_parameters": parameters})


def check_has_priors(design: Design) -> None:
    """Refuse a formula whose family has no default priors, unless the user has given them all."""
    if not family_of(design.family, design.formula).lacks_unit:
        return
    own = own_elements(design)
    if lacking := [names[-1] for names, _ in open_to_priors(design) if names[0] not in own]:
        laws = {name: "normal(0, 0.5)" if name == ALL_SPREADS else "normal(0, 1)" for name in lacking}
        options = " ".join(f"--prior {quoted(f'{name} ~ {law}')}" for name, law in laws.items())
        raise InputError(
            f"`{design.formula.text}` has no `sigma` to set the size of default priors, so give your own. For "
            f"standardised effects such as Cohen's d, these may do, if each predictor's unit is a large step: {options}"
        )


def own_elements(design: Design) -> dict[str, str]:
    """For each quantity that has a prior of the user's, give the element of the program that holds it."""
    return {
        name: f"{prior.variable}[{at}]" for prior in design.own_priors for at, name in enumerate(prior.quantities, 1)
    }


def own_by_term(design: Design) -> dict[str, str]:
    """For each term that has a prior of the user's, name the first such prior."""
    terms = {INTERCEPT: INTERCEPT} | dict(zip(design.names, design.terms, strict=True))
    terms |= {spread_name(each): each.term.label for each in design.varying}
    for other in design.others.values():
        terms |= {name: term.replace("_", " ~ ", 1) for name, term in zip(other.names, other.terms, strict=True)}
    return {terms[name]: prior.name for prior in design.own_priors[::-1] for name in prior.quantities if name in terms}


def default_spreads(design: Design) -> int:
    return len({spread_name(each) for each in design.varying} - own_elements(design).keys())


def prior_in_words(design: Design) -> str:
    family, is_tested = family_of(design.family, design.formula), design.tests_intercept
    with_intercept = not is_tested and INTERCEPT not in design.own_parameters
    parts = shared_priors(family, design.constants, with_intercept=with_intercept, without=design.own_parameters)
    if design.has_cauchy_intercept:
        parts.insert(0, f"a ~ {_cauchy(design, OF_INTERCEPT)}")
    for prior in design.own_priors:
        parts.append(prior.text.replace(INTERCEPT, "a", 1) if prior.name == INTERCEPT else prior.text)
    if design.widths:
        whose = "" if design.shares_scale else "each term's "
        whose += "other " if design.own_columns else ""
        parts.append(f"{whose}standardised effects ~ multivariate {_cauchy(design, 1)}")
    for name, other in ((name, other) for name, other in design.others.items() if other.widths):
        scale, whose = design.constants["effect_scale"] * PREDICTED[name].unit, "other " * bool(other.own_columns)
        where = f"{PREDICTED[name].link.name} {name}"
        parts.append(f"each term's {whose}standardised effects on {where} ~ multivariate Cauchy(0, {scale:.3g})")
    if count := default_spreads(design):
        which = "tau" if count == len(set(map(spread_name, design.varying))) else "each other tau"
        parts.append(f"varying effects ~ normal(0, tau), {which} ~ half-Cauchy(0, {family.unit.words})")
    elif design.varying:
        parts.append("varying effects ~ normal(0, sd)")
    parts += [f"their correlations ~ LKJ({LKJ_SHAPE})"] if design.bars else []
    if design.contrasts:
        parts.append(
            f"contrasts' shares of their term's variance ~ Dirichlet((d + {WISHART_EXCESS}) / 2) for a bar's d columns"
        )
    return ", ".join(parts) or "none"


def _cauchy(design: Design, factor: float) -> str:
    unit = family_of(design.family, design.formula).unit.words
    return f"Cauchy(0, {factor * design.constants['effect_scale']:.3g}{'' if unit == '1' else f' {unit}'})"


def on_tested_intercept(design: Design) -> str:
    return (
        "A formula has no intercept, so the intercept is tested. In every other formula its prior is therefore "
        f"{_cauchy(design, OF_INTERCEPT)}, and is not centred on the data."
    )


def on_centring(design: Design) -> Iterator[str]:
    """Say what holds at the predictors' means, where other software takes them to be 0."""
    for term in (design.varying[bar[0]].term for bar in design.bars):
        yield (
            f"The variables in the bar of `{term.grouping}` are centred. So `sd{term.label}` and the correlations hold "
            "at their means, and not at 0 as in lme4 and brms."
        )
    for name in design.others:
        yield (
            f"`{name}` is its value at the means of its predictors. Each coefficient that starts with `{name}_` adds "
            f"to {PREDICTED[name].link.name} {name}."
        )


def on_notation(designs: Iterable[Design]) -> str:
    """Say what `a` and the standardised effects are in the statement of these formulas' priors."""
    shared = {design.shares_scale for design in designs if design.widths}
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
    family, is_jzs = family_of(design.family, design.formula), design.constants.get("jzs")
    own = design.own_parameters
    if INTERCEPT in names and INTERCEPT not in own and family.intercept.centre and not design.tests_intercept:
        null = design.formula.model_copy(update={"terms": (), "has_intercept": False}).text
        return (
            f"the prior of `{INTERCEPT}` is {'flat' if is_jzs else 'centred on these data'}. Add the formula `{null}`, "
            f"which centres it on 0 in every formula, or give it a prior of your own with --prior '{INTERCEPT} ~ ...'"
        )
    scales = {each.name for each in family.parameters if each.has_units and each.name not in (*design.names, *own)}
    if not is_jzs and scales >= set(names):
        return f"the prior of `{min(names)}` is centred on these data. Give it one of your own with --prior"
    return None


def scales_to_vary(design: Design) -> list[str]:
    """Name the Cauchy priors that the formula has."""
    has_effects = any(part.widths for part in design.parts.values()) or design.has_cauchy_intercept
    return [name for name, has in ((EFFECTS, has_effects), (SPREADS, default_spreads(design))) if has]


def others_to_vary(design: Design) -> dict[str, str]:
    """By the program's name for each parameter whose prior is varied by itself, give the manual's name."""
    own = {
        each.name if each.has_units else each.declared: each.name
        for each in family_of(design.family, design.formula).parameters
    }
    own |= {prior.variable: prior.name for prior in design.own_priors}
    return own if design.tests_intercept or not has_intercept(design) else {"a": "a"} | own


def priors_by_variable(design: Design) -> dict[str, str]:
    """By declared parameter, name each prior that can be stretched by itself. That of the effects cannot."""
    own = {each.declared: each.name for each in family_of(design.family, design.formula).parameters}
    own |= {prior.variable: prior.name for prior in design.own_priors} | {"tau_default": SPREADS}
    return own | {"tau_std": SPREADS} | ({} if design.tests_intercept or not has_intercept(design) else {"a_std": "a"})


def _by_default(draws: Draws, stem: str) -> Array:
    """Return those elements of a vector that have the default prior."""
    return draws.get(f"{stem}_default", draws[f"{stem}_std"])


def log_prior_ratio(design: Design, draws: Draws, prior: str, factor: float) -> Array:
    """Return the change in the log prior, (chain, draw), when one of `scales_to_vary` is `factor` times as wide."""
    unit = np.asarray(family_of(design.family, design.formula).unit.value(draws))[..., None]
    if prior == SPREADS:
        vectors = np.split(_by_default(draws, "tau") / unit, default_spreads(design), axis=-1)
    else:
        unit, vectors = unit * design.constants["effect_scale"], []
        if design.widths:
            vectors += np.split(_by_default(draws, "gamma") / unit, np.cumsum(design.widths)[:-1], axis=-1)
        for name, other in ((name, other) for name, other in design.others.items() if other.widths):
            effects = _by_default(draws, f"{name}_gamma") / (PREDICTED[name].unit * design.constants["effect_scale"])
            vectors += np.split(effects, np.cumsum(other.widths)[:-1], axis=-1)
        if design.has_cauchy_intercept:
            vectors.append(draws["a_std"] / (OF_INTERCEPT * unit))
    # Each is now a standard Cauchy vector, or its positive half.
    lengths = ((vector.shape[-1], np.sum(vector**2, axis=-1)) for vector in vectors)
    return np.sum(
        [np.log(factor) - (size + 1) / 2 * np.log((factor**2 + square) / (1 + square)) for size, square in lengths], 0
    )
