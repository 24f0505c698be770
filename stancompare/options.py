"""Every option, declared once for Python, the command line, the comparison file and the key for resuming.

To add an option, give it a line in one of the classes of keywords. Name it in `Settings` if a worker reads it.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, get_args, get_type_hints

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

FORMULAS = "Formulas"
DATA, PRIORS, OVERRIDES, COMPUTING, OUTPUT = "Data", "Priors", "Overrides", "Computing", "Output"
VALIDATION, STUDIES = "Cross-validation", "Studies"
Scheme = Literal["observation", "group", "folds", "future"]
Models = str | Path | Sequence[str | Path] | None
Names = str | Sequence[str]
ModelPrior = str | Mapping[str, float]
Sampler = Literal["auto", "nuts"]
EngineChoice = Literal["auto", "stanli", "compiler"]
Effort = Literal["quick", "standard", "thorough"]
NameList = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Affects(Enum):
    """What an option can change. This decides which saved results may be reused after the option changes."""

    FIT = auto()
    """The option is in every model's key for resuming. This is the default, so that none is left out by oversight."""
    MODEL = auto()
    """It acts only by changing a prepared model, whose checksum is in the key."""
    COMPARISON = auto()
    """It is applied after the models are fitted."""
    NOTHING = auto()


@dataclass(frozen=True)
class Option:
    panel: str
    metavar: str
    help: str
    affects: Affects = Affects.FIT
    default: Any = None
    limits: Mapping[str, Any] = field(default_factory=dict)
    """These are keywords of pydantic's `Field`."""
    written: tuple[Any, ...] = ()
    """Its types in a comparison file and as a flag, if they are not its Python type. None means that it has none."""
    flag: str = ""
    """It is needed only where the flag is not the keyword with hyphens."""
    type: Any = None


def _input(panel: str, metavar: str, help: str, written: tuple[Any, ...] = (), flag: str = "") -> Option:
    return Option(panel, metavar, help, Affects.MODEL, written=written, flag=flag)


def _setting(metavar: str, help: str, default: Any, **limits: Any) -> Option:
    return Option(COMPUTING, metavar, help, default=default, limits=limits)


_REPEATED = list[str]
_NAMES, _PATH = (NameList, _REPEATED), (Path, Path)
_WEIGHTS = Annotated[str, Field(pattern="^(equal|occam)$")] | dict[str, float], str


# fmt: off
class _WrittenOut(TypedDict, total=False):
    """The signature of `compare` writes these out, since `data` may be positional and `by` decides the return type."""

    data: Annotated[Any, _input(DATA, "FILE", "The data: a table (CSV, Excel and others) or Stan JSON.", _PATH)]
    by: Annotated[str | None, _input(DATA, "COLUMN", "Compare the models separately in each group of this column.")]


class CheckKeywords(TypedDict, total=False):
    """These are the keywords of `check`, `compare` and `plan`. A value of None counts as not given."""

    example: Annotated[str | None, _input(DATA, "NAME", "Use the example data nb10, speeds, attitude or sleepstudy.")]
    sheet: Annotated[str | None, _input(DATA, "NAME", "The worksheet to read from a workbook.")]
    column: Annotated[str | None, _input(DATA, "NAME", "The column that the built-in models fit.")]
    constants: Annotated[Mapping[str, Any] | None, _input(
        DATA, "NAME=VALUE", "Set a variable of a program's data block.", (dict[str, Any], _REPEATED), "--set")]
    fill: Annotated[Mapping[str, Names] | None, _input(
        DATA, "NAME=COLUMN,...", "Take a program's variable from these columns.", (dict[str, NameList], _REPEATED))]
    drop_missing: Annotated[bool | None, _input(DATA, "", "Leave out rows with missing values, for every model.")]
    per_model: Annotated[Mapping[str, Mapping[str, Any]] | None, _input(
        DATA, "", "For a model's name, its own data, sheet, constants, fill or prior.", (None, None))]
    family: Annotated[Names | None, _input(
        FORMULAS, "NAME,...", "Fit each formula in these families: normal (the default), student_t, lognormal, "
        "gamma, weibull, beta, ordinal, bernoulli, binomial, beta_binomial, poisson, negative_binomial, "
        "zero_inflated_poisson or zero_inflated_negative_binomial.", _NAMES)]
    subsets: Annotated[bool | None, _input(FORMULAS, "", "Fit every subset of each formula's fixed terms.")]
    keep: Annotated[Names | None, _input(FORMULAS, "TERM", "With --subsets, put this term in every subset.", _NAMES)]
    effect_scale: Annotated[float | None, Option(
        FORMULAS, "R", "The scale of the Cauchy prior on standardised effects, if not 0.354.", Affects.MODEL,
        limits={"ge": 1e-3, "le": 1e3})]
    prior: Annotated[Names | None, _input(
        PRIORS, "PRIOR", "A prior of your own for formulas, such as 'dose ~ normal(0, 1)'. Or a named set: default, "
        "likelihood-interval for the built-in models, or jzs for formulas.", (str | list[str], _REPEATED))]
    outcome: Annotated[Names | None, _input(OVERRIDES, "NAME,...", "Say which data variables are the outcome.", _NAMES)]
    shared_improper: Annotated[Names | None, _input(
        OVERRIDES, "NAME,...", "Say that all models give these parameters the same improper prior.", _NAMES)]
    trust: Annotated[Names | None, _input(
        OVERRIDES, "MODEL", "Vouch that a model is normalised, where stancompare cannot verify it.", _NAMES)]
    transform: Annotated[Mapping[str, str] | None, Option(
        OVERRIDES, "MODEL=FORMULA", "Say that a model's outcome is a transform of another's, as in b=logit(y).",
        Affects.COMPARISON, written=(dict[str, str], _REPEATED))]
    seed: Annotated[int | None, _setting("N", "The seed of all random numbers.", 1, ge=0, lt=2**31)]
    cores: Annotated[int | None, Option(
        COMPUTING, "N", "How many cores to use, if not all.", Affects.NOTHING, limits={"ge": 1})]


class _FittingKeywords(CheckKeywords, total=False):
    """These are the further keywords of both `compare` and `plan`."""

    per: Annotated[str | None, Option(
        STUDIES, "COLUMN", "Count a study's size in groups of this column, and not in rows.")]
    engine: Annotated[EngineChoice | None, _setting(
        "auto|stanli|compiler", "What runs the programs. `auto` compiles only where that is needed or faster.", "auto")]
    out: Annotated[str | Path | None, Option(
        OUTPUT, "DIR", "The folder in which results are saved, and from which an interrupted run resumes.",
        Affects.NOTHING, written=_PATH)]


class PlanKeywords(_FittingKeywords, total=False):
    """These are the further keywords of `plan`."""

    sizes: Annotated[str | int | Sequence[int] | None, Option(
        STUDIES, "N,...", "The sizes to try, if not the table's own. Its rows are repeated in order.",
        Affects.COMPARISON, written=(list[int], str))]
    assume: Annotated[Names | None, Option(
        STUDIES, "STATEMENT", "A true value, as in 'b = 0.5' or 'b ~ normal(0.5, 0.1)'. Others come from the priors.",
        written=_NAMES)]
    from_pilot: Annotated[bool | None, Option(
        STUDIES, "", "Draw what is not assumed from the posterior of the table's data, and not from the priors.")]
    threshold: Annotated[float | None, Option(
        STUDIES, "B", "The Bayes factor that counts as a decision.", default=10,
        limits={"gt": 1, "allow_inf_nan": False})]
    runs: Annotated[int | None, Option(
        STUDIES, "R", "The number of studies for each size and true model.", Affects.COMPARISON, 1000, {"ge": 1})]


class CompareKeywords(_FittingKeywords, total=False):
    """These are the further keywords of `compare`."""

    fits: Annotated[Mapping[str, Any] | None, _input(
        DATA, "MODEL=PATH", "Use existing draws of a model instead of sampling it.", (None, _REPEATED), "--fit")]
    vary: Annotated[Mapping[str, Sequence[float]] | None, Option(
        PRIORS, "NAME=V1,V2", "Repeat the comparison at other values of a constant, or widths of a prior.",
        written=(dict[str, list[int | float]], _REPEATED))]
    model_prior: Annotated[ModelPrior | None, Option(
        PRIORS, "PRIOR", "The models' prior probabilities: equal (the default), occam, or weights such as a=1,b=3.",
        Affects.COMPARISON, written=_WEIGHTS)]
    reference: Annotated[str | None, Option(
        OUTPUT, "MODEL", "Give the Bayes factors against this model, and not against the best.", Affects.COMPARISON)]
    average: Annotated[Names | None, Option(
        PRIORS, "NAME,...", "Average the posterior of these scalars over the models.",
        Affects.COMPARISON, written=_NAMES)]
    hypothesis: Annotated[Names | None, Option(
        PRIORS, "STATEMENT", "Weigh a statement about the parameters, such as 'b > 0' or 'b = 0'.", written=_NAMES)]
    leave_out: Annotated[str | None, Option(
        VALIDATION, "NAME", "Leave out each group of this column, or with `future` predict rows from their past.")]
    history: Annotated[int | None, Option(
        VALIDATION, "L", "With --leave-out future, the number of rows before the first prediction.", limits={"ge": 0})]
    folds: Annotated[int | None, Option(VALIDATION, "K", "Leave out each of K random folds.", limits={"ge": 2})]
    sequential: Annotated[bool | None, Option(STUDIES, "", "Give the Bayes factor as the rows or groups accumulate.")]
    effort: Annotated[Effort | None, _setting(
        "LEVEL", "How much further analysis to do: quick (usual with groups), standard or thorough.", "standard")]
    target_mcse: Annotated[float | None, _setting(
        "X", "The Monte Carlo error to aim for in each log marginal likelihood.", 0.01, gt=0, allow_inf_nan=False)]
    sampler: Annotated[Sampler | None, _setting(
        "auto|nuts", "`auto` runs NUTS only if importance sampling fails. Any NUTS option implies `nuts`.", "auto")]
    chains: Annotated[int | None, _setting("N", "The number of chains for each model.", 4, ge=2, le=64)]
    warmup: Annotated[int | None, _setting("N", "The number of warm-up iterations in each chain.", 1000, ge=100)]
    draws: Annotated[int | None, _setting("N", "The number of draws in each chain.", 1000, ge=100)]
    adapt_delta: Annotated[float | None, _setting("X", "The sampler's target acceptance rate.", 0.8, gt=0, lt=1)]
    max_treedepth: Annotated[int | None, _setting("N", "The sampler's largest tree depth.", 10, ge=1, le=20)]
# fmt: on


class Options(_WrittenOut, CompareKeywords, PlanKeywords, total=False):
    """This holds any of the options, wherever they were given."""


def _completed(name: str, hint: Any) -> Option:
    kind, option = get_args(hint)
    flag = option.flag or f"--{name.replace('_', '-')}"
    return replace(option, type=kind, written=option.written or (kind, kind), flag=flag)


OPTIONS = {name: _completed(name, hint) for name, hint in get_type_hints(Options, include_extras=True).items()}
OF_COMPARE = ("data", "by", *CompareKeywords.__annotations__)
OF_PLAN = ("data", *PlanKeywords.__annotations__)


def spell_out(function: Callable[..., Any], keywords: Iterable[tuple[str, Any, Any]]) -> None:
    """Put keywords (name, type, default) into a function's signature, in place of its `**` parameter."""
    signature, kind = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
    *written, _ = signature.parameters.values()
    added = [inspect.Parameter(name, kind, annotation=hint, default=default) for name, hint, default in keywords]
    parameters = sorted(added + written, key=lambda parameter: parameter.kind)
    vars(function)["__signature__"] = signature.replace(parameters=parameters)


def _declared(name: str) -> Any:
    return Field(OPTIONS[name].default, **OPTIONS[name].limits)


class Settings(BaseModel):
    """These options are sent to the workers, and saved with their defaults filled in."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    seed: int = _declared("seed")
    sampler: Sampler = "nuts"
    """A request always sets this. The default is for results of format 1."""
    engine: EngineChoice = _declared("engine")
    chains: int = _declared("chains")
    warmup: int = _declared("warmup")
    draws: int = _declared("draws")
    adapt_delta: float = _declared("adapt_delta")
    max_treedepth: int = _declared("max_treedepth")
    target_mcse: float = _declared("target_mcse")
    effort: Effort = _declared("effort")
    leave_out: str | None = _declared("leave_out")
    history: int | None = _declared("history")
    folds: int | None = _declared("folds")
    sequential: bool | None = _declared("sequential")
    per: str | None = _declared("per")

    @property
    def scheme(self) -> Scheme:
        """Say what cross-validation leaves out at a time."""
        if self.leave_out is not None:
            return "future" if self.leave_out == "future" else "group"
        return "observation" if self.folds is None else "folds"

    @property
    def budget(self) -> "Budget":
        return BUDGETS[self.effort]


@dataclass(frozen=True)
class Budget:
    """This limits the work on each model beyond its marginal likelihood and plain LOO. It never counts seconds."""

    evaluations: int
    """Each analysis that evaluates the model many times may compute this many densities of one observation."""
    loo_integrals: int
    loo_refits: int
    """Cross-validation may refit this many times by importance sampling, and this many times with chains."""
    prior_refits: int
    """A user's program may be refitted under this many other priors, each of which may need a compile."""
    profiles: int
    """This many parameters may have their likelihood profiled."""


BUDGETS = {
    "quick": Budget(0, 5, 0, 0, 0),
    "standard": Budget(4 * 10**8, 100, 3, 0, 12),
    "thorough": Budget(10**11, 1000, 50, 100, 100),
}
