"""Results as plain frozen records. `results.json` holds exactly these fields."""

import math
import re
from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from stancompare.findings import Code, Finding, Status
from stancompare.options import Scheme, Settings
from stancompare.rounding import elpd, ratio, with_error

FORMAT = 1
ENOUGH_RIGHT = 0.8
"""The share of right studies that a design customarily aims at."""

Estimator = Literal["importance", "bridge", "quadrature", "exact"]
InterceptPrior = Literal["free", "tested", "absent"]
DrawsSource = Literal["nuts", "existing", "importance"]
ParagraphKind = Literal[
    "hypotheses", "inclusion", "best", "best-with-caveat", "reference", "left-out", "estimates", "slopes", "sequential"
]


class Record(BaseModel):
    # Strict JSON has no NaN or infinity, so a number that does not exist is None.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class _Brief(Record):
    """A record that shows as a line of text. Its fields have the rest."""

    def __str__(self) -> str:
        return repr(self)


def _factor(log_bf: float, mcse: float | None) -> str:
    return f"{ratio(log_bf, mcse or 0)} (log {with_error(log_bf, mcse)})"


class Estimate(Record):
    log_evidence: float | None = None
    mcse: float | None = None
    seconds: float | None = None
    note: str | None = None
    """This says why there is no number, or what to know about it."""
    ess: float | None = None
    """For `prior_mc`, this is the effective number of prior draws."""
    estimator: Estimator | None = None
    """This is None for an approximation, and in results that were saved without it."""


class Sampling(Record):
    ok: bool
    source: DrawsSource
    """This made the draws that were kept. Chains that ran before importance sampling were set aside."""
    attempts: int
    """How many times NUTS ran. It is 0 if importance sampling needed no chains, and 1 for an existing fit."""
    chains: int
    warmup: int
    """This is 0 for an existing fit, whose settings are not known; so is `adapt_delta`."""
    draws: int
    """This many draws were kept from each chain."""
    adapt_delta: float
    max_rhat: float | None
    min_ess_bulk: float | None
    min_ess_tail: float | None
    divergences: int
    treedepth_hits: int
    seconds: float
    modes: int = 1
    weighted_draws: int | None = None
    """If this is given, the draws were resampled from so many weighted ones, and have no R-hat."""
    pareto_k: float | None = None
    """This is the shape of the tail of their weights."""
    pooled: bool = False
    """This is true if the chains of several modes were resampled together, in proportion to the modes' masses."""

    @model_validator(mode="before")
    @classmethod
    def _with_source(cls, fields: Any) -> Any:
        """Work out the source for results that were saved without it."""
        if not isinstance(fields, dict) or "source" in fields:
            return fields
        of_chains = "nuts" if fields.get("warmup") else "existing"
        return fields | {"source": "importance" if fields.get("weighted_draws") else of_chains}


class Evidence(Record):
    status: Status
    log_evidence: float | None = None
    """This is given only where the status is `ok`."""
    mcse: float | None = None
    log_prior_mass: float | None = None
    """This is the log integral of the prior as the program writes it, constants included."""
    relative_log_evidence: float | None = None
    """For a `relative` status, this lacks a constant that models with the same improper prior share."""
    improper: str | None = None
    """This key is equal for two `relative` models exactly when their improper priors match."""
    trusted: bool = False
    """This is true if the status rests on the user's `--trust`."""
    estimates: dict[str, Estimate] = {}

    @property
    def is_given(self) -> bool:
        return self.status in ("ok", "relative")


class ArvizLoo(Record):
    """ArviZ's own `loo` on the same draws. It mends no term, so it can be wrong, and it enters no comparison."""

    elpd: float
    se: float | None
    max_pareto_k: float | None
    high_pareto_k: int
    """So many terms have a Pareto k over `threshold`."""
    threshold: float
    excess: dict[str, float]
    """ArviZ's terms less those of the score, summed by the method that gave the latter."""


class Loo(Record):
    status: Literal["ok", "approximate", "unavailable"]
    """An `approximate` score failed its checks, so it is compared with no other."""
    scheme: Scheme = "observation"
    """This says what was left out at a time. The run's settings hold the column, the folds or the history."""
    elpd: float | None = None
    se: float | None = None
    mcse: float | None = None
    p_loo: float | None = None
    observations: int | None = None
    """This is the number of terms: of observations, groups, folds or predicted steps."""
    max_pareto_k: float | None = None
    """This is the largest among the terms that were not refitted."""
    high_pareto_k: int = 0
    """So many terms failed their checks."""
    moment_matched: int = 0
    """Only results of earlier versions have such terms."""
    integrated: int = 0
    """So many terms were reweighted with effects integrated out, without which they could have been off."""
    refitted: int = 0
    group_effects: str | None = None
    """This names a grouping whose effects the model has, and whose groups were not left out whole."""
    units: str | None = None
    """This key is equal for two models with one outcome exactly when they leave out the same observations together."""
    order: list[int] | None = None
    """If the outcome is another model's in another order, this is the term that goes with each of that model's."""
    ties: list[int] | None = None
    """Terms with the same number here are of rows that cannot be told apart, which `order` pairs arbitrarily."""
    log_jacobian: list[float] | None = None
    """If the outcome is a transform of another model's, `elpd` includes these. They and `ties` follow `order`."""
    arviz: ArvizLoo | None = None
    is_by_table_row: bool = False
    """Whether the terms are labelled by the rows of a table."""


class OutcomePart(Record):
    """These are the values of one variable that have one measure."""

    variable: str
    measure: str
    rows: str
    """These count the variable's elements from 1, as in `1-4,7`."""
    is_plain: bool
    """This is false if more than the values must agree between two models, such as an interval's other end."""


class SameAs(Record):
    """This is the outcome of another model, on whose scale a model's marginal likelihood and LOO are given."""

    model: str
    key: str
    names: tuple[str, ...]
    formula: str | None
    """This gives the model's own outcome from that one, unless their values are the same."""
    is_reordered: bool


class Outcome(Record):
    """An outcome is what a likelihood is the probability of."""

    key: str
    """This identifies the rows, values and measure, whatever the variables are called."""
    names: tuple[str, ...]
    size: int
    description: str
    parts: tuple[OutcomePart, ...] = ()
    predictors: tuple[str, ...] = ()
    """These are the other data that the likelihood reads."""
    same_as: SameAs | None = None


class Summary(Record):
    mean: float | None
    sd: float | None
    lower: float | None
    upper: float | None
    """`lower` and `upper` end the central 95% interval."""


class Failure(Record):
    bad_input: bool
    message: str


class Variant(Record):
    """This is the evidence with one prior stretched, or one constant changed."""

    at: float
    """This is the factor, or the constant's value."""
    log_evidence: float | None = None
    mcse: float | None = None
    method: Literal["as fitted", "reweighted", "integrated", "refitted", "quadrature", "moment-matched"] | None = None
    """The last is found only in results of release 0.1."""
    note: str | None = None
    """This says why there is no number."""


class PriorVariants(Record):
    parameter: str
    key: str
    """This has a word for each distinct distribution among the elements. Models share a prior if they share a word."""
    variants: list[Variant]
    further: list[Variant] = []
    """For a prior that the user gave a formula, the other widths of its curve that needed no refit."""


class Mle(Record):
    estimate: float
    se: float | None
    interval_95: tuple[float | None, float | None] | None = None
    interval_9999: tuple[float | None, float | None] | None = None
    """The intervals come from the profile likelihood. An end is None where the likelihood does not close it."""


class LaplaceTerms(Record):
    """These terms add up to `laplace_mle`, on the scale of the parameters as they are declared."""

    log_likelihood: float
    log_prior: float
    dimension: float
    """This is (k/2) log 2 pi."""
    information: float
    """This is -(1/2) log det I."""


class LikelihoodAnalysis(Record):
    parameters: dict[str, Mle] = {}
    terms: LaplaceTerms | None = None
    declarations: list[str] = []
    """This is Draper's prior, to paste into the parameters block."""
    note: str | None = None


class Check(Record):
    """This is a statistic of the data, and the share of replicated data sets in which it is larger."""

    statistic: str
    observed: float
    prior: float | None
    posterior: float | None


class Predictive(Record):
    source: Literal["y_rep", "derived"] | None = None
    checks: list[Check] = []
    infinite_variance: str | None = None
    """This says why the predictive variance is not finite, if it is not."""
    centred: bool = False
    """This says whether each observation's mean given the parameters is known, and not estimated from replicates."""
    note: str | None = None
    """This says why a part is missing, or what to know about it."""


class Expression(Record):
    """A column's name, or an expression that reads columns. It is parsed and evaluated, and never run as code."""

    text: str
    columns: tuple[str, ...]
    grammar: Literal["R", "Python"] = "Python"
    """The grammar of a text that is no column's name. Only earlier versions saved Python."""

    @property
    def is_column(self) -> bool:
        return self.columns == (self.text,)

    @property
    def label(self) -> str:
        if self.is_column:
            return _as_shown(self.text)
        if self.grammar == "Python":
            return self.text.replace("`", "")
        # Inside an expression, only a name that starts with a letter and has no signs can do without quotes.
        return re.sub(r"`([^\W\d][\w .]*)`|`([^`]*)`", lambda name: name[1] or repr(name[2]), self.text)


def _as_shown(column: str) -> str:
    """Quote a name that would read as part of a formula. Backticks will not do, since messages put names in them."""
    return repr(column.replace("`", "'")) if set(column) & set("~+:|`") else column


class Term(Record):
    """A term of a formula is the product of its factors. It varies between the groups of the `group` columns."""

    factors: tuple[Expression, ...]
    group: tuple[str, ...] = ()
    of: str = ""
    """The parameter in whose linear predictor it stands, such as `sigma`, unless it is in the outcome's."""
    is_correlated: bool = False
    """Whether it is a slope in one bar with its groups' intercept."""

    @property
    def key(self) -> tuple[frozenset[str], frozenset[str], str, bool]:
        """This is equal for `a:b` and `b:a`."""
        return frozenset(factor.text for factor in self.factors), frozenset(self.group), self.of, self.is_correlated

    @property
    def columns(self) -> tuple[str, ...]:
        return (*(name for factor in self.factors for name in factor.columns), *self.group)

    @property
    def product(self) -> str:
        return ":".join(factor.label for factor in self.factors) or "1"

    @property
    def grouping(self) -> str:
        return ":".join(map(_as_shown, self.group))

    @property
    def label(self) -> str:
        if not self.group:
            return f"{self.of} ~ {self.product}" if self.of else self.product
        return f"({'0 + ' if self.factors and not self.is_correlated else ''}{self.product} | {self.grouping})"


class Addition(Record):
    """This is what the left side of a formula says of each row's outcome, such as that it is censored."""

    kind: Literal["cens", "Surv", "se"]
    value: Expression


class Formula(Record):
    outcome: Expression
    trials: Expression | None = None
    addition: Addition | None = None
    order: Expression | None = None
    """The outcome as a factor whose levels the user has put in order."""
    offsets: tuple[Expression, ...] = ()
    terms: tuple[Term, ...] = ()
    has_intercept: bool = True
    """False for `y ~ 0`, which may have varying terms and offsets but no fixed term."""

    @property
    def fixed(self) -> list[Term]:
        return [term for term in self.terms if not term.group and not term.of]

    @property
    def others(self) -> dict[str, "Formula"]:
        """By the name of each parameter that has terms of its own, these are those terms as a formula by itself."""
        terms: dict[str, list[Term]] = {}
        for term in (term for term in self.terms if term.of):
            terms.setdefault(term.of, []).append(Term(factors=term.factors))
        return {name: Formula(outcome=Expression(text=name, columns=()), terms=tuple(terms[name])) for name in terms}

    def bar(self, term: Term) -> list[Term]:
        """Return a term, and if it is a varying intercept then also the slopes that are correlated with it."""
        slopes = () if term.factors else self.terms
        return [term, *(slope for slope in slopes if slope.is_correlated and slope.key[1] == term.key[1])]

    @property
    def columns(self) -> list[str]:
        """These are all the columns that it reads."""
        parts: list[Expression | Term | None] = [self.outcome, self.trials, *self.offsets, *self.terms]
        parts += [self.addition.value] if self.addition else []
        return list(dict.fromkeys(name for part in parts if part for name in part.columns))

    @property
    def is_censored(self) -> bool:
        return self.addition is not None and self.addition.kind != "se"

    @property
    def left(self) -> str:
        """This is all that stands before the ~."""
        outcome, addition = (self.order or self.outcome).label, self.addition
        if addition and addition.kind == "Surv":
            return f"Surv({outcome}, {addition.value.label})"
        outcome += f" | {addition.kind}({addition.value.label})" if addition else ""
        return outcome + (f" | trials({self.trials.label})" if self.trials else "")

    @property
    def text(self) -> str:
        """This is for display, and is never parsed."""
        left = self.left
        bars = (self.bar(term) for term in self.terms if not term.of and not term.is_correlated)
        right = [
            f"({' + '.join(x.product for x in bar)} | {bar[0].grouping})" if bar[1:] else bar[0].label for bar in bars
        ]
        right += [f"offset({offset.label})" for offset in self.offsets]
        first = f"{left} ~ {' + '.join(right if self.has_intercept else ['0', *right]) or 1}"
        return "; ".join([first, *(other.text for other in self.others.values())])


class Reading(Record):
    """How a column of the fitted table was read, and so how that of new rows is."""

    kind: Literal["numbers", "labels"]
    decimal: Literal[".", ","] | None = None
    """The decimal mark, if the column showed one."""
    has_thousands: bool = False
    """Whether its numbers reach 1,000, so that `1.500` in new rows may be one of them."""
    missing: tuple[tuple[float, float], ...] = ()
    """The ranges of numbers that an SPSS file declared missing."""
    codes: dict[str, str] = {}
    """The label of each code of an SPSS or Stata file."""
    labels: tuple[str, ...] = ()
    """The fitted labels, if the column was a factor or a grouping."""
    has_namesake: bool = False
    """Whether another column had nearly its name, so that new rows must spell it exactly."""


def as_label(level: object) -> str:
    """Write a computed factor's level as R does."""
    return (
        str(level).upper()
        if isinstance(level, bool)
        else f"{level + 0:.15g}"
        if isinstance(level, float)
        else str(level)
    )


class Coding(Record):
    """What a formula's terms learnt from the fitted rows, and so need for new ones."""

    columns: dict[str, Reading] = {}
    """Empty in results that were saved without it."""
    labels: dict[str, list[str]] = {}
    """The labels of each column that is a factor. The first is the baseline."""
    levels: dict[str, list[Any]] = {}
    """The same for each factor that is computed, such as `C(dose)`. Earlier versions saved numbers as numbers."""
    transforms: dict[str, Any] = {}
    """The state of each transform, such as the knots of a spline."""

    @property
    def factors(self) -> dict[str, list[str]]:
        """Return the labels of every factor, as they stand in the names of its coefficients."""
        return self.labels | {text: list(map(as_label, levels)) for text, levels in self.levels.items()}


class Varying(Record):
    """This is a term with an effect for each group. A slope is that of (x - centre) / scale."""

    term: Term
    groups: list[tuple[str, ...]]
    centre: float = 0.0
    scale: float = 1.0
    centres: list[list[float]] = []
    weights: list[list[float]] = []
    """For a correlated slope, x is the product over its variables of (columns - centres) @ weights.

    A term with several columns, such as a factor of three labels, has one of these records for each contrast.
    """


class LeastSquares(Record):
    """These are the sufficient statistics of a normal regression, for the outcome in its standard units."""

    rows: int
    mean: float
    effects: list[float]
    """These are the least-squares coefficients of Z."""
    residual_squares: float
    log_jacobian: float
    """This turns a density of the standardised outcome into one of the outcome itself."""
    term_of: list[int] | None = None
    products: list[list[float]] | None = None
    """The term of each column from 0, and Z'Z / n. Without them, all effects share one prior scale and Z'Z = n I."""
    intercept: InterceptPrior = "free"
    """A `tested` intercept has a Cauchy prior about 0, and an `absent` one is 0."""


class Linear(Record):
    """This is `constant` plus a weighted sum of elements of a program's parameters, named as in `gamma[2]`."""

    constant: float
    weights: dict[str, float]


class OwnPrior(Record):
    """A statement of --prior, on the data's own scale. The program has its quantities in the vector `variable`."""

    name: str
    distribution: str
    arguments: tuple[float, ...]
    lower: float | None = None
    upper: float | None = None
    variable: str
    quantities: tuple[str, ...] = ()
    """What has this prior in one formula, named as in the output."""

    @property
    def text(self) -> str:
        lower, upper = ("" if end is None else f"{end:.12g}" for end in (self.lower, self.upper))
        arguments = ", ".join(f"{value:.12g}" for value in self.arguments)
        return f"{self.name} ~ {self.distribution}({arguments})" + (f" T[{lower}, {upper}]" if lower or upper else "")


class Design(Record):
    """This is how a formula turns the rows of a table into its program's data."""

    formula: Formula
    family: str
    coding: Coding
    names: list[str]
    terms: list[str]
    means: list[float]
    """`names`, `terms` and `means` are by column of the design matrix X, which has none for the intercept."""
    spreads: list[float] = []
    """The standard deviation of each column. Results that were saved without it have Z'Z = n I, which gives it."""
    basis: list[list[float]]
    """The program's predictors are Z = (X - means) basis."""
    varying: list[Varying] = []
    constants: dict[str, int | float] = {}
    """These are the program's data that set its priors."""
    categories: list[float] | list[str] = []
    """The numbers or the labels of an ordinal outcome, in their order."""
    least_squares: LeastSquares | None = None
    shares_scale: bool = True
    """Whether all the columns of Z have one Cauchy prior, as under `jzs` and in earlier versions."""
    tests_intercept: bool = False
    """Whether some formula of the run lacks an intercept, which then has a Cauchy prior about 0 in the others."""
    others: dict[str, "Design"] = {}
    """The linear predictor of each parameter that has one, whose coefficients are named as in `sigma_x`."""
    own_priors: list[OwnPrior] = []
    own_columns: list[int] = []
    """The columns whose coefficients have a prior of the user's. In Z they are only centred."""
    own_parameters: list[str] = []
    """Which of the intercept and the family's parameters have one."""

    @property
    def widths(self) -> list[int]:
        """The number of columns in each run of Z's columns that has a Cauchy prior of its own."""
        terms = (term for at, term in enumerate(self.terms) if at not in self.own_columns)
        return list(Counter(self.shares_scale or term for term in terms).values())

    @property
    def parts(self) -> dict[str, "Design"]:
        """This is every linear predictor, by what the names of its variables start with in the program."""
        return {"": self} | {f"{name}_": other for name, other in self.others.items()}

    @property
    def bars(self) -> list[list[int]]:
        """These are the positions in `varying` of each set of correlated terms, with the intercept first."""
        terms = [each.term for each in self.varying]
        bars = (bar for bar in map(self.formula.bar, terms) if bar[1:])
        return [[at for at, term in enumerate(terms) if term in bar] for bar in bars]

    @property
    def contrasts(self) -> list[list[int]]:
        """These are the positions in `varying` of each term that has several, which share one tau."""
        terms = [each.term for each in self.varying]
        several = (term for term, count in Counter(terms).items() if count > 1)
        return [[at for at, other in enumerate(terms) if other == term] for term in several]

    @property
    def has_cauchy_intercept(self) -> bool:
        return self.tests_intercept and self.formula.has_intercept and "Intercept" not in self.own_parameters

    @property
    def auxiliary(self) -> int:
        """Count the program's parameters that only serve to write the Cauchy priors, beside varying terms."""
        return len(self.widths) + self.has_cauchy_intercept if self.varying else 0


class ColumnsRead(Record):
    """These are the columns of a table that filled one variable of a program's data."""

    names: list[str]
    codes: dict[str, dict[str, int]] = {}
    """For each column of text, this is the number that stands for each label."""
    readings: dict[str, Reading] = {}


class Inputs(Record):
    """This says how a model's data were read. It is saved with them beside the draws, to predict new rows."""

    source: str
    """This is the program without its comments, and with its includes filled in."""
    outcome: list[str] = []
    """These are the variables that the user named as the outcome."""
    columns: dict[str, ColumnsRead] = {}


class HypothesisVariant(Record):
    """A hypothesis's Bayes factors with one prior stretched, or one constant changed."""

    kind: Literal["prior", "constant"]
    name: str
    at: float
    """The factor, or the constant's value."""
    log_bf: float | None = None
    mcse: float | None = None
    log_bf_complement: float | None = None
    mcse_complement: float | None = None
    note: str | None = None


class HypothesisTest(_Brief):
    """This weighs a model whose prior is conditioned on a statement against the same model as it was fitted."""

    model: str
    hypothesis: str
    is_point: bool = False
    log_bf: float | None = None
    mcse: float | None = None
    log_bf_complement: float | None = None
    mcse_complement: float | None = None
    """These two are against the statement's negation, and are given only for inequalities."""
    probability: float | None = None
    probability_mcse: float | None = None
    """This is an inequality's posterior probability within the model."""
    note: str | None = None
    """This says why a number is missing."""
    variants: list[HypothesisVariant] = []

    def quoted(self, variant: HypothesisVariant | None = None) -> tuple[float | None, float | None]:
        """Return the log Bayes factor and its error against the negation, if that has one as fitted.

        Against the unrestricted model, even a certain inequality can gain no more than its prior lacked.
        """
        own = variant or self
        return (
            (own.log_bf, own.mcse) if self.log_bf_complement is None else (own.log_bf_complement, own.mcse_complement)
        )

    def __repr__(self) -> str:
        value, error = self.quoted()
        if value is None:
            return f"`{self.hypothesis}` in `{self.model}`: {self.note}"
        rival = "the unrestricted model" if self.log_bf_complement is None else "its negation"
        return f"Bayes factor of `{self.hypothesis}` against {rival}, in `{self.model}`: {_factor(value, error)}"


class Accumulated(Record):
    """This is a model's log marginal likelihood of the first `size` rows or groups, unless that is withheld."""

    size: int
    log_evidence: float | None = None
    mcse: float | None = None


class EngineUsed(Record):
    """This says what evaluated a model's density."""

    name: Literal["stanli", "CmdStan"]
    version: str
    reason: str = ""
    """A clause that says why it was not the default."""


class ModelResult(_Brief):
    evidence: Evidence
    findings: list[Finding]
    loo: Loo = Loo(status="unavailable")
    outcome: Outcome | None = None
    sampling: Sampling | None = None
    engine: EngineUsed | None = None
    parameters: dict[str, Summary] = {}
    dimension: int | None = None
    program: str = ""
    file: str | None = None
    """This is the program as it was named: the name of its file, or of the built-in model."""
    prior: str | None = None
    """This is the prior in words, where the model supplies them."""
    priors: list[PriorVariants] | None = []
    """This is None if the analysis failed."""
    varied: dict[str, list[Variant]] = {}
    likelihood: LikelihoodAnalysis | None = None
    predictive: Predictive | None = None
    formula: str | None = None
    family: str | None = None
    terms: list[str] | None = None
    design: Design | None = None
    """These four are given for the model of a formula."""
    coefficients: dict[str, Summary] = {}
    hypotheses: list[HypothesisTest] = []
    accumulated: list[Accumulated] = []
    failure: Failure | None = None
    draws_file: str | None = None
    """This file lies beside `results.json`."""
    posterior: Any = Field(default=None, exclude=True, repr=False)
    """This is an xarray DataTree that ArviZ accepts, or None if the model was not sampled."""

    def __repr__(self) -> str:
        evidence, loo = self.evidence, self.loo
        value = with_error(evidence.log_evidence, evidence.mcse) if evidence.status == "ok" else evidence.status
        score = elpd(loo.elpd, loo.se) if loo.status == "ok" else loo.status
        return f"{self.formula or self.file or 'A model'}: log marginal likelihood {value}, elpd {score}"

    def has(self, code: Code) -> bool:
        return any(finding.code == code for finding in self.findings)

    @property
    def is_formula(self) -> bool:
        return self.design is not None

    @property
    def same_as(self) -> SameAs | None:
        return self.outcome.same_as if self.outcome else None

    @property
    def is_corrected(self) -> bool:
        return any(finding.level == "corrected" for finding in self.findings)


class BayesFactor(_Brief):
    numerator: str
    denominator: str
    log_bf: float
    mcse: float
    """This is the Monte Carlo standard error of `log_bf`."""

    @property
    def value(self) -> float:
        """Return the factor itself, or infinity past the largest float."""
        return math.exp(self.log_bf) if self.log_bf < 709 else math.inf

    def __repr__(self) -> str:
        return f"Bayes factor of `{self.numerator}` against `{self.denominator}`: {_factor(self.log_bf, self.mcse)}"


class SequentialFactor(Record):
    """This is the Bayes factor of the first `size` rows or groups, unless that is withheld."""

    size: int
    numerator: str
    denominator: str
    log_bf: float | None
    mcse: float | None


class LooDifference(Record):
    model: str
    reference: str
    elpd_diff: float
    se: float
    approximate: bool = False
    """This is true only in results of earlier versions, which compared scores that had failed their checks."""
    mcse: float | None = None
    se_is_bound: bool = False
    """This says whether tied rows can be paired in several ways, of which `se` is the largest standard error."""


class Influence(Record):
    """This is an observation on which two models' predictions differ most."""

    label: str
    value: float | None
    elpd_diff: float
    """A positive difference favours the model that LOO prefers."""


class Point(Record):
    at: float
    log_bf: float | None
    mcse: float | None
    favoured: str | None = None
    """This is the best model of all there, or None where the data cannot tell or there is no number."""


class Curve(Record):
    """This is the Bayes factor as one prior's width, or one constant, changes."""

    name: str
    models: list[str]
    """It changes in these models."""
    points: list[Point]

    def known(self) -> list[tuple[float, float]]:
        """Return each setting that has a number, with that number."""
        return [(point.at, point.log_bf) for point in self.points if point.log_bf is not None]


class Sensitivity(Record):
    numerator: str
    denominator: str
    """These are the best model as fitted, and the next."""
    priors: list[Curve]
    """The prior that matters most comes first."""
    constants: list[Curve]
    verdict_changes: bool
    left_out: list[str]
    summary: str


class Inclusion(_Brief):
    """This is the evidence for a term, or a family, over all the formulas."""

    term: str
    kind: Literal["term", "family"]
    prior_probability: float
    probability: float
    probability_mcse: float
    log_bf: float
    mcse: float
    narrower: Point
    wider: Point
    """These hold `log_bf` with the prior of the effects, or of a varying term's tau, half and twice as wide."""
    matched: Point | None = None
    """This is `log_bf` among the pairs of models that differ in nothing else, if some models are in no such pair."""
    strata: int | None = None
    """The formulas fall into so many sets that agree in their other varying terms, offsets and outcome, and only
    those of one set are compared. None in results that were saved when all were pooled."""

    def __repr__(self) -> str:
        return f"Inclusion Bayes factor of `{self.term}`: {_factor(self.log_bf, self.mcse)}"


class Coefficient(Record):
    """This is the posterior of a coefficient over all the formulas."""

    probability: float
    """This is the total probability of the models that have it."""
    averaged: Summary
    """It counts as 0 in the other models."""
    included: Summary
    """This is over the models that have it."""

    @property
    def is_doubtful(self) -> bool:
        """Tell whether the models without it have enough weight to change the average."""
        return self.probability < 0.9995


class Mean(Record):
    """The outcome's mean at a label of each of some factors, or its difference from that with one label changed."""

    cell: dict[str, str]
    minus: dict[str, str] = {}
    summary: Summary

    @property
    def name(self) -> str:
        first, *rest = (f"{factor}[{label}]" for factor, label in self.cell.items())
        for factor, label in self.minus.items():
            return f"{first} - {factor}[{label}]{' at ' if rest else ''}{', '.join(rest)}"
        return ", ".join([first, *rest])


class Means(Record):
    """The marginal means of the formulas' factors, averaged over the formulas."""

    of: str
    means: list[Mean] = []
    differences: list[Mean] = []
    at_mean: list[str] = []
    at_zero: list[str] = []
    """These numeric predictors are held at their means, and these varying terms and offsets at 0."""
    without: list[str] = []
    """These models do not count: they are no formulas, or have another outcome or offset."""
    note: str | None = None
    """This says why there are none."""


class ShownRows(Record):
    """These are a few hundred of the fitted rows, over which the formulas' effects are drawn."""

    columns: dict[str, list[float] | list[str]]
    outcome: list[float]
    label: str
    """This names the outcome as it is given here, which may be for each trial or unit of exposure."""


class Decision(Record):
    model_prior: dict[str, float]
    by_probability: str
    by_evidence: str
    rival: str
    """This is the model with the next largest evidence."""
    flip_log_odds: float
    """This is the log prior odds on `rival` at which it overtakes `by_evidence`."""
    summary: str


class VarianceSplit(Record):
    """These are the parts of a new observation's variance, averaged over the rows. `noise` is None if infinite."""

    noise: float | None
    parameters: float | None
    models: float | None


class Averaging(Record):
    predictive: dict[str, dict[str, float]]
    """These are the quantiles of one new observation under each model, by their levels."""
    averaged: dict[str, float] | None
    variance: VarianceSplit | None
    shared: dict[str, Summary]
    """This is the averaged posterior of each quantity that the models share."""
    notes: list[str]


class Stacking(Record):
    weights: dict[str, float]
    summary: str


class Measured(Record):
    value: float
    mcse: float


class PredictedRow(Record):
    """This is the distribution of the outcome at one new row. A number that cannot be vouched for is None."""

    row: str
    cells: dict[str, str] = {}
    """These are the row's first few cells, by which a reader knows it."""
    mean: Measured | None
    expected: dict[str, Measured | None] = {}
    """These are quantiles of the outcome's mean given the parameters. `quantiles` are those of one observation."""
    quantiles: dict[str, Measured | None]
    noise: Measured | None
    parameters: Measured | None
    models: Measured | None
    """`noise`, `parameters` and `models` are the parts of the variance."""
    categories: dict[str, Measured | None] = {}
    """This is the probability of each category of an ordinal outcome."""


class Predictions(Record):
    outcome: str
    data: str
    weights: dict[str, float]
    """These are the weights of the models in the average, largest first."""
    rows: list[PredictedRow]
    notes: list[str]


class Run(Record):
    """This holds what it takes to repeat a comparison."""

    data: str
    checksum: str
    settings: Settings
    versions: dict[str, str]
    outcome: list[str] = []
    shared_improper: list[str] = []
    trust: list[str] = []
    """`outcome`, `shared_improper` and `trust` are the user's overrides."""
    options: dict[str, Any] = {}
    """These are the other options that were given and that change the numbers."""
    formulas: list[str] = []
    """These are the formulas as they were given, before any subsets were taken."""


class Change(Record):
    """This is what an edit of a model has done, since the run that was saved before in the same folder."""

    model: str
    message: str
    lines: list[str] = []
    """These were removed (-) or added (+). There are none if only an included file was edited."""
    before: float | None = None
    after: float | None = None
    """The log marginal likelihoods are given only if they can be compared, and `mcse` is that of their difference."""
    mcse: float | None = None


class Comparison(Record):
    format: int = FORMAT
    verdict: list[str]
    verdict_kinds: list[ParagraphKind] = []
    """This says what each paragraph is about. It is empty in results that were saved without it."""
    models: dict[str, ModelResult]
    bayes_factors: list[BayesFactor]
    loo_differences: list[LooDifference]
    probabilities: dict[str, float] | None
    probability_errors: dict[str, float] | None
    influential: list[Influence]
    notes: list[str]
    run: Run
    sensitivity: Sensitivity | None = None
    decision: Decision | None = None
    averaging: Averaging | None = None
    stacking: Stacking | None = None
    hypotheses: list[HypothesisTest] = []
    predictions: Predictions | None = Field(default=None, exclude=True)
    """These are added only for a report on new rows."""
    changes: list[Change] = Field(default=[], exclude=True)
    """These are not saved, so that a folder's files do not depend on what it held before."""
    reference: str | None = None
    """The user has asked for this model to be the denominator of its Bayes factors."""
    inclusion: list[Inclusion] = []
    coefficients: dict[str, Coefficient] = {}
    means: Means | None = None
    rows: ShownRows | None = None
    coefficients_of: str | None = None
    """The coefficients add up to this quantity, such as `log(y)`. Formulas on another scale do not count in them."""
    coefficients_at: dict[str, float | None] = {}
    """The coefficients hold with these predictors at these values, or for None averaged over their labels or rows."""
    coefficients_without: list[str] = []
    """These formulas do not count in them, since theirs mean something else."""
    sequential: list[SequentialFactor] = []


class Groups(Record):
    """This holds one comparison for each group of a table's rows."""

    format: int = FORMAT
    by: str
    labels: list[str]
    groups: dict[str, Comparison]
    refused: dict[str, str]
    """This says why each of the other groups could not be compared."""
    programs: dict[str, str]
    run: Run


class Shares(Record):
    """These are the shares of the studies of one size and true model that ended in each way. They add up to 1."""

    truth: str
    size: int
    runs: int
    right: float
    misleading: float
    inconclusive: float
    withheld: float

    @property
    def is_enough(self) -> bool:
        return self.right >= ENOUGH_RIGHT

    def error(self, share: float) -> float:
        """Return a share's standard error. It adds two studies of each kind, lest a share of 0 seem exact."""
        adjusted = (share * self.runs + 2) / (self.runs + 4)
        return math.sqrt(adjusted * (1 - adjusted) / self.runs)


class Reliability(Record):
    """Of the `studies` that gave a model about this probability, `share` came from it."""

    model: str
    probability: float
    share: float
    studies: int


class Calibration(Record):
    """This tests whether a share p of the studies that give a model probability p came from it."""

    is_calibrated: bool
    p_value: float
    studies: int
    model: str
    shift: float
    shift_error: float
    """To first order, this much would have to be added to the log odds of `model` to calibrate them on average."""
    bins: list[Reliability]


class Planning(Record):
    """This holds what simulated studies show of a design."""

    format: int = FORMAT
    verdict: list[str]
    plan: list[Shares]
    threshold: float
    truths: dict[str, str]
    """This says how each model's parameters were chosen, in the studies where it is true."""
    calibration: Calibration | None
    withheld: list[str]
    """This gives each reason for which studies have no Bayes factor."""
    notes: list[str]
    models: dict[str, ModelResult]
    """These are the audits at the largest size."""
    run: Run
    log_bfs: list[list[float | None]]
    """For each entry of `plan`, this is each study's log Bayes factor of the true model against its best rival."""


class Checked(Record):
    """This is the result of the audit alone, with no sampling."""

    format: int = FORMAT
    models: dict[str, ModelResult]
    notes: list[str]
