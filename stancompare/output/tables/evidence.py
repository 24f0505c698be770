"""The tables of evidence, LOO and sampling. Each is None where it does not apply."""

import math

from stancompare.comparison import leaves_out_groups, log_evidence
from stancompare.evidence.prior_mc import LEAST_ESS
from stancompare.output.tables.table import EMPTY, Cell, Table, estimate, number
from stancompare.records import Comparison, Estimate, LooDifference, ModelResult, Summary
from stancompare.rounding import NONE, counted, elpd, fixed, measured, probability, ratio, signed, with_error
from stancompare.wording import joined, listed

METHODS = {"laplace": "Laplace", "laplace_mle": "Laplace MLE", "bic": "BIC", "prior_mc": "prior MC"}
APPROXIMATE = "* Approximate: a high Pareto k or a large Monte Carlo error remains."
SUMMARY = {"mean": "mean", "sd": "sd", "2.5%": "lower", "97.5%": "upper"}

Row = list[Cell | str]


def ranked(result: Comparison) -> dict[str, ModelResult]:
    """Best first, by evidence where there is one and then by LOO."""
    shares = result.probabilities or {}

    def rank(item: tuple[str, ModelResult]) -> tuple[bool, bool, float]:
        value = log_evidence(item[1])
        return item[0] not in shares, value is None, -(value if value is not None else item[1].loo.elpd or -1e300)

    return dict(sorted(result.models.items(), key=rank))


def loo_gap(difference: LooDifference, sign: int = 1) -> Cell:
    value = sign * difference.elpd_diff
    return Cell(elpd(value, difference.se) + "*" * difference.approximate, (value, difference.se))


def probability_of(result: Comparison, name: str) -> Cell:
    value, error = (result.probabilities or {}).get(name), (result.probability_errors or {}).get(name)
    return Cell(probability(value, error or 0), (value, error))


def summarised(one: Summary) -> list[Cell]:
    return [Cell(measured(value, one.sd), (value,)) for value in (one.mean, one.sd, one.lower, one.upper)]


def comparison(result: Comparison) -> Table | None:
    if not result.bayes_factors and not result.loo_differences:
        return None
    against = {factor.denominator: factor for factor in reversed(result.bayes_factors)}
    tops = {factor.numerator for factor in result.bayes_factors} - against.keys()
    differences = {difference.model: difference for difference in result.loo_differences}
    references = {difference.reference for difference in result.loo_differences}
    zero, rows = Cell("0", (0.0, 0.0)), list[Row]()
    for name in ranked(result):
        by_evidence = [zero, Cell("1", (1.0,))] if name in tops else [EMPTY, EMPTY]
        if factor := against.get(name):
            log_bf = -factor.log_bf
            by_evidence = [estimate(log_bf, factor.mcse), Cell(ratio(log_bf, factor.mcse), (math.exp(log_bf),))]
        by_loo = loo_gap(differences[name]) if name in differences else zero if name in references else EMPTY
        rows.append([name, *by_evidence, by_loo])
    notes = []
    if len(tops) > 1 or len(references) > 1:
        pairs = [f"`{name}` against `{factor.numerator}`" for name, factor in against.items()]
        which = f" The Bayes factors are of {joined(pairs)}." if pairs else ""
        notes.append(f"There are separate groups, each with its own best.{which}")
    notes += [APPROXIMATE] * any(difference.approximate for difference in result.loo_differences)
    columns = {"model": "model", "log BF": "log_bf mcse", "Bayes factor": "bf", "LOO difference": "elpd_diff se"}
    return Table("Against the best model", columns, rows, notes)


def weights(result: Comparison) -> Table | None:
    prior = result.decision.model_prior if result.decision else {}
    stacked = result.stacking.weights if result.stacking else {}
    rows: list[Row] = [
        [
            name,
            Cell(f"{prior[name]:.3g}", (prior[name],)) if name in prior else EMPTY,
            probability_of(result, name),
            number(stacked.get(name), 2),
        ]
        for name in ranked(result)
        if name in prior or name in stacked
    ]
    notes = []
    if result.decision:
        closed = "The probabilities assume that one of the models is true; LOO and stacking do not."
        notes.append(f"{result.decision.summary} {closed}")
    if result.stacking and result.stacking.summary:
        notes.append(result.stacking.summary)
    columns = {
        "model": "model",
        "prior probability": "prior",
        "posterior probability": "probability mcse",
        "stacking weight": "stacking",
    }
    return Table("Weights of the models", columns, rows, notes) if rows else None


def evidence(result: Comparison) -> Table:
    rows: list[Row] = []
    remarks: dict[tuple[str, bool], dict[str, list[str]]] = {}
    for name, model in ranked(result).items():
        own = model.evidence
        if own.status != "ok":
            # Its `estimates` were computed, but nothing vouches for them.
            rows.append([name, Cell(own.status, (None, None, own.status)), *[EMPTY] * len(METHODS)])
            continue
        others = {method: own.estimates.get(method, Estimate()) for method in METHODS}
        text = with_error(own.log_evidence, own.mcse) + "†" * own.trusted
        approximations = [number(one.log_evidence, 2) for method, one in others.items() if method != "prior_mc"]
        bridge = Cell(text, (own.log_evidence, own.mcse, own.status))
        rows.append([name, bridge, *approximations, _prior_mc(others["prior_mc"])])
        for method, one in others.items():
            if one.note and model.dimension:
                kind = one.note, one.log_evidence is None and one.ess is None
                remarks.setdefault(kind, {}).setdefault(name, []).append(METHODS[method])
    statuses = [model.evidence for model in result.models.values()]
    notes = ["Bridge sampling is the estimate; the other columns are checks on it."] * any(
        model.evidence.status == "ok" and bool(model.dimension) for model in result.models.values()
    )
    notes += ["† It rests on your word."] * any(own.trusted and own.status == "ok" for own in statuses)
    notes += ["A relative evidence is known only up to a constant, which cancels in a Bayes factor."] * any(
        own.status == "relative" for own in statuses
    )
    vouched = [name for name, model in result.models.items() if model.evidence.status == "ok"]
    notes += _apart(vouched, [(factor.numerator, factor.denominator) for factor in result.bayes_factors])
    for (note, missing), where in remarks.items():
        titles = next(iter(where.values()))
        about = f"No {' or '.join(titles)}" if missing else " and ".join(titles)
        colon = "" if note.startswith("Failed:") else ":"
        notes.append(f"{about[0].upper()}{about[1:]} for {listed(where)}{colon} {note[0].lower()}{note[1:]}")
    sizes = [own.estimates["prior_mc"].ess for own in statuses if own.status == "ok" and "prior_mc" in own.estimates]
    notes += [
        "Prior MC fails wherever a prior is much wider than its posterior, which is usual and harms nothing."
    ] * any(size is not None and size < LEAST_ESS for size in sizes)
    columns = {"model": "model", "bridge sampling": "log_evidence mcse status"}
    columns |= {title.replace("BIC", "-BIC/2"): method for method, title in METHODS.items()}
    return Table("Log evidence", columns | {"prior MC": "prior_mc prior_mc_mcse prior_mc_ess"}, rows, notes)


def _apart(names: list[str], pairs: list[tuple[str, str]]) -> list[str]:
    """A warning if a reader could subtract two numbers of a column that have no meaningful difference."""
    together = any({best, *(other for top, other in pairs if top == best)} >= set(names) for best in names)
    return (
        []
        if together or len(names) < 2
        else ["Not all of these numbers can be compared with each other: see the findings."]
    )


def _prior_mc(own: Estimate) -> Cell:
    failed = own.log_evidence is None and own.ess is not None
    return Cell(
        "failed" if failed else with_error(own.log_evidence, own.mcse, 2), (own.log_evidence, own.mcse, own.ess)
    )


def loo(result: Comparison) -> Table | None:
    models = {name: model.loo for name, model in ranked(result).items()}
    if all(own.elpd is None for own in models.values()):
        return None
    rows: list[Row] = []
    for name, own in models.items():
        text = own.status if own.elpd is None else elpd(own.elpd, own.se) + "*" * (own.status == "approximate")
        error = "< 0.01" if own.mcse is not None and own.mcse < 0.005 else fixed(own.mcse, 2)
        how = [f"{count} {way}" for count, way in ((own.moment_matched, "matched"), (own.refitted, "refit")) if count]
        rows.append(
            [
                name,
                Cell(text, (own.elpd, own.se, own.status)),
                Cell(error, (own.mcse,)),
                number(own.p_loo, 1),
                number(own.max_pareto_k, 2),
                Cell(", ".join(how) or NONE, (own.moment_matched, own.refitted)),
            ]
        )
    notes = [APPROXIMATE] * any(own.status == "approximate" for own in models.values())
    scored = [name for name, own in models.items() if own.elpd is not None]
    notes += _apart(scored, [(gap.reference, gap.model) for gap in result.loo_differences])
    if by_groups := [name for name in scored if leaves_out_groups(result.models[name])]:
        notes.append(f"For {listed(by_groups)}, whole groups of observations are left out: see the findings.")
    if any(own.moment_matched or own.refitted for own in models.values()):
        notes.append("Mended: observations moment-matched or refitted. Max k is of the others.")
    columns = {
        "model": "model",
        "elpd": "elpd se status",
        "MC error": "mcse",
        "p_loo": "p_loo",
        "max k": "max_pareto_k",
        "mended": "moment_matched refitted",
    }
    return Table("Leave-one-out", columns, rows, notes)


def influential(result: Comparison) -> Table | None:
    if not any(abs(one.elpd_diff) >= 0.005 for one in result.influential):
        return None
    first = result.loo_differences[0]
    rows: list[Row] = [
        [
            one.label,
            EMPTY if one.value is None else Cell(f"{one.value:.12g}", (one.value,)),
            Cell(signed(one.elpd_diff, 2), (one.elpd_diff,)),
        ]
        for one in result.influential
    ]
    note = f"A positive difference favours `{first.reference}` over `{first.model}`."
    unit = "group" if leaves_out_groups(result.models[first.reference]) else "observation"
    columns = {unit: "observation", "value": "value", "LOO difference": "elpd_diff"}
    return Table(f"{unit.capitalize()}s that separate the models most", columns, rows, [note])


def sampling(result: Comparison) -> Table | None:
    rows: list[Row] = [
        [
            name,
            "passed" if own.ok else "failed",
            Cell(f"{own.chains} x {own.draws}", (own.chains, own.draws)),
            number(own.max_rhat, 3),
            number(own.min_ess_bulk, 0),
            number(own.min_ess_tail, 0),
            number(own.divergences, 0),
        ]
        for name, model in ranked(result).items()
        if (own := model.sampling)
    ]
    columns = {
        "model": "model",
        "checks": "checks",
        "draws": "chains draws",
        "R-hat": "max_rhat",
        "bulk ESS": "min_ess_bulk",
        "tail ESS": "min_ess_tail",
        "divergent": "divergences",
    }
    return Table("Sampling", columns, rows) if rows else None


def parameters(result: Comparison, most: int | None = None) -> Table | None:
    """`most` is for each model."""
    models = {name: model for name, model in ranked(result).items() if model.sampling and model.sampling.ok}
    rows: list[Row] = [
        [name, label, *summarised(one)]
        for name, model in models.items()
        for label, one in list(model.parameters.items())[:most]
    ]
    cut = [name for name, model in models.items() if most and len(model.parameters) > most]
    notes = [f"Of {listed(cut)}, the first {counted(most or 0, 'value')} are shown. The saved draws have them all."]
    columns = {"model": "model", "parameter": "parameter"} | SUMMARY
    return Table("Posteriors", columns, rows, notes * bool(cut), labels=2) if rows else None
