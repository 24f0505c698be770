"""The tables of a comparison as text, for the terminal, notebooks and the report alike."""

from dataclasses import dataclass

from stancompare.audit.doubts import listed
from stancompare.comparison import log_evidence
from stancompare.output.numbers import NONE, fixed, measured, probability, ratio, signed, with_error
from stancompare.records import Comparison, Finding, ModelResult

METHODS = {"laplace": "Laplace", "laplace_mle": "Laplace MLE", "bic": "BIC"}


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]
    notes: tuple[str, ...] = ()
    labels: int = 1
    """How many of the first columns hold words."""


def ranked(result: Comparison) -> dict[str, ModelResult]:
    """Best first, by evidence where there is one and then by LOO."""
    shares = result.probabilities or {}

    def rank(item: tuple[str, ModelResult]) -> tuple[bool, bool, float]:
        value = log_evidence(item[1])
        return item[0] not in shares, value is None, -(value if value is not None else item[1].loo.elpd or -1e300)

    return dict(sorted(result.models.items(), key=rank))


def comparison(result: Comparison) -> Table | None:
    if not result.bayes_factors and not result.loo_differences:
        return None
    against = {factor.denominator: factor for factor in reversed(result.bayes_factors)}
    tops = {factor.numerator for factor in result.bayes_factors} - against.keys()
    differences = {difference.model: difference for difference in result.loo_differences}
    references = list(dict.fromkeys(difference.reference for difference in result.loo_differences))
    rows = []
    for name in ranked(result):
        factor, difference = against.get(name), differences.get(name)
        by_evidence = (
            [with_error(-factor.log_bf, factor.mcse), ratio(-factor.log_bf, factor.mcse)]
            if factor
            else ["0", "1"]
            if name in tops
            else [NONE] * 2
        )
        by_loo = (
            f"{fixed(difference.elpd_diff, 1)} ± {fixed(difference.se, 1)}{'*' * difference.approximate}"
            if difference
            else "0"
            if name in references
            else NONE
        )
        share = probability((result.probabilities or {}).get(name), (result.probability_errors or {}).get(name, 0))
        rows.append([name, *by_evidence, share, by_loo])
    notes = []
    if len(tops) > 1 or len(references) > 1:
        pairs = [f"`{name}` against `{factor.numerator}`" for name, factor in against.items()]
        notes.append(f"There are separate groups, each with its own best. The Bayes factors are of {', '.join(pairs)}.")
    if result.probabilities:
        notes.append(
            "The probabilities take the models as equally likely beforehand, and assume that one of them is true. "
            "LOO does not."
        )
    if any(difference.approximate for difference in result.loo_differences):
        notes.append("* Approximate: a high Pareto k remains.")
    return Table(
        "Against the best model",
        ["model", "log BF", "Bayes factor", "probability", "LOO difference"],
        rows,
        tuple(notes),
    )


def evidence(result: Comparison) -> Table:
    rows = []
    remarks: dict[tuple[str, bool], dict[str, list[str]]] = {}
    for name, model in ranked(result).items():
        own = model.evidence
        if own.status != "ok":
            rows.append([name, own.status, *[NONE] * 4])
            continue
        others = [own.estimates[method] for method in METHODS]
        rows.append(
            [
                name,
                "trusted" if own.trusted else "ok",
                with_error(own.log_evidence, own.mcse),
                *(fixed(one.log_evidence, 2) for one in others),
            ]
        )
        for title, one in zip(METHODS.values(), others, strict=True):
            if one.note and model.dimension:
                remarks.setdefault((one.note, one.log_evidence is None), {}).setdefault(name, []).append(title)
    notes = []
    for (note, missing), where in remarks.items():
        titles = next(iter(where.values()))
        about = f"No {' or '.join(titles)}" if missing else " and ".join(titles)
        notes.append(f"{about} for {listed(where)}: {note[0].lower()}{note[1:]}")
    if any(row[2] != NONE for row in rows):
        notes.insert(
            0, "Bridge sampling is the estimate. The others approximate it, and Laplace is on the unconstrained scale."
        )
    return Table(
        "Log evidence", ["model", "status", "bridge sampling", *METHODS.values()], rows, tuple(notes), labels=2
    )


def loo(result: Comparison) -> Table:
    rows = [
        [
            name,
            own.status,
            f"{fixed(own.elpd, 1)} ± {fixed(own.se, 1)}" if own.elpd is not None else NONE,
            fixed(own.mcse, 2),
            fixed(own.p_loo, 1),
            fixed(own.max_pareto_k, 2),
        ]
        for name, own in ((name, model.loo) for name, model in ranked(result).items())
    ]
    return Table("Leave-one-out", ["model", "status", "elpd", "MC error", "p_loo", "max Pareto k"], rows, labels=2)


def sampling(result: Comparison) -> Table | None:
    rows = [
        [
            name,
            "ok" if own.ok else "failed",
            f"{own.chains} x {own.draws}",
            fixed(own.max_rhat, 3),
            fixed(own.min_ess_bulk, 0),
            fixed(own.min_ess_tail, 0),
            str(own.divergences),
        ]
        for name, model in ranked(result).items()
        if (own := model.sampling)
    ]
    return (
        Table("Sampling", ["model", "checks", "draws", "R-hat", "bulk ESS", "tail ESS", "divergent"], rows, labels=2)
        if rows
        else None
    )


def parameters(name: str, model: ModelResult, most: int = 20) -> Table | None:
    rows = [
        [label, *(measured(value, one.sd) for value in (one.mean, one.sd, one.lower, one.upper))]
        for label, one in list(model.parameters.items())[:most]
    ]
    notes = ("Only the first parameters are shown. The saved draws have them all.",) * (len(model.parameters) > most)
    return Table(f"Posterior of {name}", ["parameter", "mean", "sd", "2.5%", "97.5%"], rows, notes) if rows else None


def influential(result: Comparison) -> Table | None:
    if not result.influential:
        return None
    first = result.loo_differences[0]
    rows = [
        [one.label, NONE if one.value is None else f"{one.value:.12g}", signed(one.elpd_diff, 2)]
        for one in result.influential
    ]
    note = f"A positive difference favours `{first.reference}` over `{first.model}`."
    return Table(
        "Observations that separate the models most", ["observation", "value", "LOO difference"], rows, (note,)
    )


def grouped_findings(models: dict[str, ModelResult]) -> list[tuple[list[str], Finding]]:
    """Each finding once, with the models that it is about. Those that withhold a number come first."""
    groups: dict[Finding, list[str]] = {}
    for name, model in models.items():
        for found in model.findings:
            groups.setdefault(found, []).append(name)
    order = ["withheld", "corrected", "note"]
    return sorted(((names, found) for found, names in groups.items()), key=lambda pair: order.index(pair[1].level))


def heading_of(found: Finding) -> str:
    size = f", log evidence {signed(found.size, 4)}" if found.size is not None else ""
    return f"{found.level}{size} [{found.code}]"


def settings(result: Comparison) -> str:
    run = result.run
    words = {name: ",".join(names) for name in ("outcome", "shared_improper", "trust") if (names := getattr(run, name))}
    return " ".join(
        f"--{name.replace('_', '-')} {value}"
        for name, value in (run.settings.model_dump(exclude={"seed"}) | words).items()
    )
