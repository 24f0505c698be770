"""From the formulas that the user named to the programs, data and priors of their models."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.findings import Finding
from stancompare.formulas.closed_form.quadrature import least_squares
from stancompare.formulas.design import make_design
from stancompare.formulas.families import DEFAULT_FAMILY, FAMILIES, LOG, family_named, family_of
from stancompare.formulas.families.response import Response, response
from stancompare.formulas.own_priors import chosen, widths
from stancompare.formulas.parse import parse_formula
from stancompare.formulas.predictors import MOST_DESIGN_VALUES, Predictors, is_shown_as_text, notes_on_labels
from stancompare.formulas.priors import (
    EFFECT_SCALE,
    check_has_priors,
    on_centring,
    on_tested_intercept,
    open_to_priors,
    with_own_priors,
)
from stancompare.formulas.program import program
from stancompare.formulas.quantities import INTERCEPT
from stancompare.formulas.subsets import MOST_FORMULAS, kept_terms, subsets
from stancompare.inputs.data import Data, Sample
from stancompare.inputs.tables import Table, from_frame
from stancompare.records import Coding, Design, Formula, InterceptPrior, OwnPrior, Term
from stancompare.wording import listed, suggestion

MOST_SHOWN_ROWS = 500
NO_NOISE = 1e-20
"""Residuals with this share of the outcome's variance are in its tenth digit, and so are rounding errors."""
DIGITS = 9
"""Rows of a standardised design that agree to so many decimals are the same."""
MOST_WORK = 1e9
"""Rows times squared columns. Least squares on more would take about a second, only to check the input."""


@dataclass(frozen=True)
class Regression:
    """This is one formula in one family."""

    formula: Formula
    family: str

    @property
    def key(self) -> tuple[Any, ...]:
        """This is equal for two models that differ only in the order of their terms."""
        formula = self.formula
        terms = formula.has_intercept, frozenset(formula.offsets), frozenset(formula.terms)
        return self.family, formula.left, *terms

    @property
    def is_constant(self) -> bool:
        """Tell whether this is `y ~ 1` for a plain column."""
        formula = self.formula
        has_more = formula.terms or formula.offsets or formula.addition
        return formula.outcome.is_column and formula.has_intercept and not has_more


@dataclass(frozen=True)
class Described:
    """One regression on the rows of one table."""

    design: Design
    program: str
    data: dict[str, Any]
    varied_as: dict[str, str]
    """The program's name for each of its data that the user may vary, by the user's name for it."""
    sample: Sample
    findings: tuple[Finding, ...]
    improper: frozenset[str]
    """The program's parameters whose improper prior all the formulas share."""
    rows: dict[str, list[Any]]
    """Each column that it reads, at `shown_positions`."""
    outcome: str = "y"
    """The program's name for the outcome."""


@dataclass
class Formulas:
    """This makes the models of one comparison's formulas, and works out once what several of them share."""

    families: tuple[str, ...] = (DEFAULT_FAMILY,)
    all_subsets: bool = False
    effect_scale: float = EFFECT_SCALE
    keep: Sequence[str] = ()
    priors: Sequence[OwnPrior] = ()
    notes: list[str] = field(default_factory=list)
    _tests_intercept: bool = False
    _open: dict[str, None] = field(default_factory=dict)
    _given: set[str] = field(default_factory=set)
    _kept: dict[Any, Term] = field(default_factory=dict)
    _spellings: dict[Any, Term] = field(default_factory=dict)
    _responses: dict[Any, Response] = field(default_factory=dict)
    _checked: set[Any] = field(default_factory=set)
    _cells: dict[Any, list[Any]] = field(default_factory=dict)
    _values: int = 0

    def __post_init__(self) -> None:
        self.families = tuple(dict.fromkeys(map(family_named, self.families)))

    def named(self, name: str | None, text: str, data: Data) -> Iterator[tuple[str, Regression]]:
        """Yield each model that a formula stands for, with its name. The user's name goes to the whole formula."""
        whole = parse_formula(text, as_table(data), data.group[:1] if data.group else ())
        self._tests_intercept |= not whole.has_intercept
        # `a:b` and `b:a` are one term, which must have one name in all the models.
        terms = tuple(self._spellings.setdefault(term.key, term) for term in whole.terms)
        whole = whole.model_copy(update={"terms": terms})
        self._kept |= {term.key: term for kept in self.keep for term in kept_terms(kept, text, as_table(data))}
        most = MOST_FORMULAS // len(self.families)
        for formula in subsets(whole, most, self._kept.values()) if self.all_subsets else [whole]:
            called = name if name and len(formula.terms) == len(terms) else formula.text
            for family in self.families:
                yield called if len(self.families) == 1 else f"{called} [{family}]", Regression(formula, family)

    def check_kept(self) -> None:
        if unknown := [term.label for key, term in self._kept.items() if key not in self._spellings]:
            raise InputError(f"--keep names {listed(unknown)}, but no formula has such a term.")

    def check_priors(self) -> None:
        for name in (prior.name for prior in self.priors if prior.variable not in self._given):
            if chosen([prior for prior in self.priors if prior.name == name], *self._open):
                raise InputError(f"--prior names `{name}`, but all that it stands for has another prior. Leave it out.")
            there = f" They have {listed(self._open, 12)}.{suggestion(name, self._open)}" if self._open else ""
            raise InputError(f"--prior names `{name}`, but no formula has that.{there}")

    def described(self, name: str, regression: Regression, table: Table, prior: str, outcome: str) -> Described:
        """Work out the data and the priors of the model `name`, whose outcome is to be called `outcome`.

        All the comparison's formulas must have been `named` by now.
        """
        formula, family = regression.formula, family_of(regression.family, regression.formula)
        is_jzs, is_tested = prior == "jzs", self._tests_intercept
        if is_jzs and (not family.takes_jzs or len(formula.fixed) < len(formula.terms)):
            raise InputError(f"--prior jzs is for the normal family with only fixed terms, which `{name}` is not.")
        for other in formula.others.keys() - {each.name for each in family.parameters}:
            takers = [name for name, each in FAMILIES.items() if other in {x.name for x in each.parameters}]
            raise InputError(f"`{name}` has no `{other}` to predict. The families that have one are {listed(takers)}.")
        own = [prior.name for prior in self.priors]
        if is_jzs and any(each.name in own for each in family.parameters):
            raise InputError("--prior jzs sets the prior of `sigma`. For one of your own, leave out --prior jzs.")
        key = id(table.columns), formula.left, formula.offsets, family.name, prior
        if key not in self._responses:
            self._responses[key] = response(
                formula, family, table, outcome, is_jzs=is_jzs, tests_intercept=is_tested, own=own
            )
            self.notes += self._responses[key].notes
        given = self._responses[key]
        design, data = make_design(formula, table, shares_scale=is_jzs, has_own=partial(chosen, self.priors))
        self._check(design, data["Z"].size)
        constants = {**given.constants, "effect_scale": self.effect_scale}
        design = design.model_copy(update={"family": family.name, "constants": constants, "tests_intercept": is_tested})
        design = with_own_priors(design, self.priors)
        check_has_priors(design)
        self.notes += on_centring(design)
        self._given.update(prior.variable for prior in design.own_priors)
        self._open |= {name: None for names, _ in open_to_priors(design) for name in names if "(0 + " not in name}
        varied = {"effect_scale": ("effect_scale", self.effect_scale)} | widths(design.own_priors)
        data |= {**given.data, **constants, **dict(varied.values())}
        design = design.model_copy(update={"categories": given.categories}) if given.categories else design
        if family.has_noise:
            design = with_least_squares(design, data)
        if is_tested:
            data["A"] = int(formula.has_intercept)
            self.notes += [on_tested_intercept(design)] if design.has_cauchy_intercept else []
        improper = frozenset({"sigma_std"} | (set() if is_tested or INTERCEPT in own else {"a_std"}) if is_jzs else ())
        rows = {column: self._shown_cells(table, column, design.coding) for column in formula.columns}
        varied_as = {name: variable for name, (variable, _) in varied.items()}
        return Described(design, program(design), data, varied_as, given.sample, given.findings, improper, rows)

    def _shown_cells(self, table: Table, name: str, coding: Coding) -> list[Any]:
        column = table.column(name)
        is_text = is_shown_as_text(coding.columns.get(name, column.reading))
        if (key := (id(table.columns), name, is_text)) not in self._cells:
            some = table.take(shown_positions(len(table)))
            self._cells[key] = Predictors(some).labels(name) if is_text else some.numbers(column).tolist()
        return self._cells[key]

    def _check(self, design: Design, values: int) -> None:
        formula = design.formula
        self._values += values
        if self._values > MOST_DESIGN_VALUES:
            raise InputError(
                f"The formulas' design matrices hold over {MOST_DESIGN_VALUES:,} numbers in all, which is the limit. "
                "Use fewer terms, or a sample of the rows."
            )
        if not self._checked.issuperset(parts := (*formula.terms, *formula.offsets)):
            self._checked.update(parts)
            self.notes += notes_on_labels(design.coding)


def parameter_count(data: Mapping[str, Any]) -> int:
    """Count the effects of a regression program, by which it is larger than another."""
    return int(data["K"] + data["J"])


def shown_positions(rows: int) -> Array:
    """Choose the rows that figures show. A sorted or periodic table would mislead if they were evenly spaced."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:MOST_SHOWN_ROWS])


def as_table(data: Data) -> Table:
    """Return the data's table or, of Stan variables, the table of the lists that have the commonest length."""
    import pandas as pd

    if data.table is not None:
        return data.table
    lists = {name: value for name, value in data.variables.items() if np.ndim(np.asarray(value, object)) == 1}
    if not lists:
        raise InputError(f"A formula needs a table, but {data.description} has no columns. Give a CSV file.")
    rows = Counter(map(len, lists.values())).most_common(1)[0][0]
    columns = {name: list(values) for name, values in lists.items() if len(values) == rows}
    return from_frame(pd.DataFrame(columns, pd.RangeIndex(1, rows + 1)), data.description)


def _fits_exactly(data: dict[str, Any], values: Array) -> bool:
    """Tell whether least squares leaves no noise, without the varying effects or, if rows are to spare, with them."""
    rows, centred = data["N"], values - values.mean()

    def fit(columns: Array) -> tuple[bool, int]:
        solution, _, rank, _ = np.linalg.lstsq(columns, centred)
        return bool(np.mean((centred - columns @ solution) ** 2) <= NO_NOISE * values.var()), int(rank)

    if fit(data["Z"])[0]:
        return True
    if not data["G"] or rows * (1 + data["K"] + data["J"]) ** 2 > MOST_WORK:
        return False
    effects = np.zeros((rows, data["J"]))
    effects[np.arange(rows), data["effect_of"] - 1] = data["loading"]
    is_exact, rank = fit(np.column_stack([np.ones(rows), data["Z"], effects]))
    return is_exact and rank < rows


def _check_spreads(design: Design, data: dict[str, Any], values: Array) -> None:
    """Refuse a label with a `sigma` of its own whose rows leave no noise, since its spread would go to 0."""
    other = design.others.get("sigma")
    for term in other.formula.fixed if other else ():
        assert other is not None
        used = [f"sigma_{part.label}" for part in other.formula.fixed if part.key[0] <= term.key[0]]
        columns = data["sigma_Z"][:, np.isin(other.terms, used)]
        labels = np.unique(columns.round(DIGITS), axis=0, return_inverse=True)[1].ravel()
        for label in range(labels.max() + 1) if labels.max() <= columns.shape[1] else ():
            is_in = labels == label
            predictors = np.column_stack([np.ones(is_in.sum()), data["Z"][is_in]])
            solution, _, rank, _ = np.linalg.lstsq(predictors, values[is_in], rcond=10.0**-DIGITS)
            if rank < is_in.sum() and np.mean((values[is_in] - predictors @ solution) ** 2) <= NO_NOISE * values.var():
                raise InputError(
                    f"`{design.formula.text}` fits all {is_in.sum()} rows of one label of `{term.label}` exactly, so "
                    "they have no spread to model. Merge that label with another, or leave the term out of `sigma`."
                )


def with_least_squares(design: Design, data: dict[str, Any]) -> Design:
    """Refuse a fit that leaves no noise, and keep the sufficient statistics of a model that has some."""
    formula, rows = design.formula, data["N"]
    for varying in design.varying:
        if len(varying.groups) == rows and not varying.term.factors:
            raise InputError(
                f"In `{varying.term.label}` every row is a group of its own, so its effects cannot be told from the "
                "errors. Leave it out."
            )
    family = family_of(design.family, formula)
    logs = np.log(data["y"]) if family.link is LOG else None
    standard = (family.link.apply(data["y"]) - data["offsets"] - data["centre"]) / data["scale"]
    if _fits_exactly(data, standard):
        raise InputError(
            f"`{formula.text}` fits every row exactly, so there is no noise to model. Leave out any predictor that "
            "was computed from the outcome, and any grouping within which the outcome is constant, or use more rows."
        )
    _check_spreads(design, data, standard)
    if design.varying or design.own_priors or design.others or not family.has_normal_errors:
        return design
    log_jacobian = -rows * np.log(data["scale"]) - (0 if logs is None else logs.sum())
    intercept: InterceptPrior = "tested" if design.tests_intercept else "free"
    intercept = intercept if formula.has_intercept else "absent"
    terms = [""] * len(design.terms) if design.shares_scale else design.terms
    statistics = least_squares(data["Z"], terms, standard, log_jacobian, intercept)
    return design.model_copy(update={"least_squares": statistics})
