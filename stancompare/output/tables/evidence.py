"""Build the tables of evidence, LOO and sampling. Each is None where it does not apply."""

from collections.abc import Iterator
from itertools import product

from stancompare.comparison import (
    bayes_factors,
    comparable_sets,
    how_computed,
    leaves_out_groups,
    other_questions,
    question,
)
from stancompare.evidence.thresholds import FEWEST_TERMS
from stancompare.output.leading import ranked
from stancompare.output.tables.table import EMPTY, Cell, ResultTable, estimate, number, same_keys
from stancompare.records import ArvizLoo, Comparison, Estimate, Loo, LooDifference, Summary
from stancompare.rounding import (
    NONE,
    counted,
    elpd,
    fixed,
    interval_end,
    measured,
    probability,
    ratio,
    signed,
    with_error,
)
from stancompare.wording import joined, listed

METHODS = {"laplace": "Laplace", "laplace_mle": "Laplace MLE", "bic": "BIC", "prior_mc": "prior MC"}
APPROXIMATE = "* This is approximate: a high Pareto k or a large Monte Carlo error remains."
ERRORS = "Each ± is one standard error: over its terms for an elpd, and from Monte Carlo otherwise."
SUMMARY = {"mean": "mean", "sd": "sd", "2.5%": "lower", "97.5%": "upper"}
SMALLEST_GAP = 0.1
"""An elpd is shown to a tenth, so a smaller difference from ArviZ's needs no explanation."""

Row = list[Cell | str]


def loo_gap(difference: LooDifference, sign: int = 1) -> Cell:
    value = sign * difference.elpd_diff
    return Cell(elpd(value, difference.se) + ("*" if difference.approximate else ""), (value, difference.se))


def probability_of(result: Comparison, name: str, *, brief: bool = False) -> Cell:
    value, error = (result.probabilities or {}).get(name), (result.probability_errors or {}).get(name)
    return Cell(probability(value, error or 0, brief=brief), (value, error))


def summarised(summary: Summary) -> list[Cell]:
    moments = [Cell(measured(value, summary.sd), (value,)) for value in (summary.mean, summary.sd)]
    return [*moments, *(Cell(interval_end(value, summary.sd), (value,)) for value in (summary.lower, summary.upper))]


def comparison(result: Comparison, most: int | None = None) -> ResultTable | None:
    """Set each model against the best, or the reference. With `most`, show so many with their probabilities."""
    if not result.bayes_factors and not result.loo_differences:
        return None
    sets = comparable_sets(result)
    base = {name: result.reference if result.reference in names else names[0] for names in sets for name in names}
    differences = {difference.model: difference for difference in result.loo_differences}
    by_loo = {difference.reference for difference in result.loo_differences}
    shown = [name for at, name in enumerate(ranked(result)) if not most or at < most or name == result.reference]
    zero, rows = Cell("0", (0.0, 0.0)), list[Row]()
    for name in shown:
        by_evidence = [zero, Cell("1", (1.0,))] if name in base else [EMPTY, EMPTY]
        if (other := base.get(name)) and other != name:
            (factor,) = bayes_factors(result.models, [[name, other]])
            by_evidence = [estimate(factor.log_bf, factor.mcse, brief=bool(most))]
            by_evidence.append(Cell(ratio(factor.log_bf, factor.mcse), (factor.value,)))
        gap = loo_gap(differences[name]) if name in differences else zero if name in by_loo else EMPTY
        rows.append([name, *([probability_of(result, name, brief=True)] if most else []), *by_evidence, gap])
    notes = [ERRORS]
    if result.reference in base and by_loo - {result.reference}:
        notes = [f"{ERRORS} The elpd differences are from the best model by cross-validation."]
    if len(sets) > 1 or len(by_loo) > 1:
        pairs = [f"`{name}` against `{base[name]}`" for name in shown if base.get(name, name) != name]
        which = f" The Bayes factors are of {joined(pairs, 8)}." if pairs else ""
        notes.append(f"The models fall into separate sets, each with its own best.{which}")
    if any(differences[name].approximate for name in shown if name in differences):
        notes.append(APPROXIMATE)
    columns = {"log Bayes factor": "log_bf mcse", "Bayes factor": "bf", "elpd difference": "elpd_diff se"}
    if most:
        columns = {"probability": "probability probability_mcse", "log BF": "log_bf mcse", "BF": "bf"}
        columns["elpd difference"] = "elpd_diff se"
        notes[0] = f"BF is the Bayes factor. {notes[0]}"
        if any(result.models[name].is_formula and not result.models[name].sampling and name in base for name in shown):
            notes.append("A formula that was integrated with no fit has no elpd.")
    against = f" against {result.reference if result.reference in base else 'the best'}"
    title = f"Each model{against}"
    if len(shown) < len(result.models):
        title = f"The best {most} of {len(result.models):,} models{f',{against}' if result.reference else ''}"
    return ResultTable(title, same_keys("model") | columns, rows, notes)


def weights(result: Comparison) -> ResultTable | None:
    prior = result.decision.model_prior if result.decision else {}
    stacked = result.stacking.weights if result.stacking else {}
    rows: list[Row] = []
    for name in ranked(result):
        if name in prior or name in stacked:
            before = Cell(f"{prior[name]:.3g}", (prior[name],)) if name in prior else EMPTY
            rows.append([name, before, probability_of(result, name), number(stacked.get(name), 2)])
    notes = []
    if result.decision:
        notes.append(f"{result.decision.summary} The probabilities assume that one of the models is true.")
    if result.stacking:
        meaning = "Stacking finds the blend of models with the best elpd, and needs none to be true."
        notes.append(f"{meaning} {result.stacking.summary}".strip())
    if (rest := sum(share for name, share in stacked.items() if name not in result.models)) >= 0.005:
        notes.append(f"The models that are not shown have a stacking weight of {rest:.2f}.")
    columns = {"prior probability": "prior", "posterior probability": "probability mcse", "stacking weight": "stacking"}
    return ResultTable("Weights of the models", same_keys("model") | columns, rows, notes) if rows else None


def evidence(result: Comparison) -> ResultTable:
    rows: list[Row] = []
    for name, model in ranked(result).items():
        record = model.evidence
        if record.status != "ok":
            # Its `estimates` were computed, but nothing vouches for them.
            rows.append([name, Cell(record.status, (None, None, record.status)), *[EMPTY] * len(METHODS)])
            continue
        *approximations, prior_mc = (record.estimates.get(method, Estimate()) for method in METHODS)
        text = with_error(record.log_evidence, record.mcse) + ("†" if record.trusted else "")
        bridge = Cell(text, (record.log_evidence, record.mcse, record.status))
        rows.append([name, bridge, *(number(other.log_evidence, 2) for other in approximations), _prior_mc(prior_mc)])
    columns = {"model": "model", "estimate": "log_evidence mcse status"}
    columns |= {title.replace("BIC", "-BIC/2"): method for method, title in METHODS.items()}
    columns["prior MC"] = "prior_mc prior_mc_mcse prior_mc_ess"
    return ResultTable("Log marginal likelihood", columns, rows, list(_evidence_notes(result)))


def _evidence_notes(result: Comparison) -> Iterator[str]:
    vouched = {name: model for name, model in ranked(result).items() if model.evidence.status == "ok"}
    if any(model.dimension for model in vouched.values()):
        exact = "quadrature, or from " if any("quadrature" in m.evidence.estimates for m in vouched.values()) else ""
        yield (
            f"The estimate is from {exact}importance or bridge sampling. Any other column is a rougher check: "
            "Laplace's approximation at the posterior mode or at the maximum likelihood estimate (MLE), BIC, or the "
            "mean likelihood over draws from the prior (prior MC)."
        )
    if any(model.evidence.trusted for model in vouched.values()):
        yield "† This rests on an override that you gave."
    if any(model.evidence.status == "relative" for model in result.models.values()):
        yield "A relative marginal likelihood is known only up to a constant, which cancels in a Bayes factor."
    yield from _apart(list(vouched), [(best, name) for best, *rest in comparable_sets(result) for name in rest])
    remarks: dict[tuple[str, bool], dict[str, list[str]]] = {}
    for (name, model), (method, title) in product(vouched.items(), METHODS.items()):
        if (other := model.evidence.estimates.get(method)) and other.note and model.dimension:
            missing = other.log_evidence is None and other.ess is None
            remarks.setdefault((other.note, missing), {}).setdefault(name, []).append(title)
    for (note, missing), where in remarks.items():
        titles = next(iter(where.values()))
        about = f"No {' or '.join(titles)}" if missing else " and ".join(titles)
        yield f"{about[0].upper()}{about[1:]} for {listed(where)}. {note}"
    sizes = [model.evidence.estimates.get("prior_mc", Estimate()).ess for model in vouched.values()]
    if any(size is not None and size < FEWEST_TERMS for size in sizes):
        yield "Prior MC fails wherever a prior is much wider than its posterior, which is usual and harms nothing."


def _apart(names: list[str], pairs: list[tuple[str, str]]) -> Iterator[str]:
    """Warn if a reader could subtract two numbers of a column that have no meaningful difference."""
    together = any({best, *(other for top, other in pairs if top == best)} >= set(names) for best in dict(pairs))
    if len(names) > 1 and not together:
        yield "Not all of these numbers can be compared with each other: see the findings."


def _prior_mc(record: Estimate) -> Cell:
    failed = record.log_evidence is None and record.ess is not None
    text = "failed" if failed else with_error(record.log_evidence, record.mcse, 2)
    return Cell(text, (record.log_evidence, record.mcse, record.ess))


def loo(result: Comparison) -> ResultTable | None:
    scores = {name: model.loo for name, model in ranked(result).items()}
    if not (scored := [name for name, score in scores.items() if score.elpd is not None]):
        return None
    asked = question(result.run.settings)
    notes = [
        f"The elpd (expected log predictive density) is for predicting {asked.predicts}, and higher is better. p_loo "
        "is the effective number of parameters. Pareto k is the worst of the terms; above 0.7, reweighting is unsafe."
    ]
    if any(score.moment_matched or score.refitted for score in scores.values()):
        notes.append("Some terms were recomputed. The Pareto k shown is the worst of the others.")
    if any(score.status == "approximate" for score in scores.values()):
        notes.append("A score that failed its checks is not shown: see the findings.")
    if not result.loo_differences:  # with which the verdict says this
        notes += other_questions(result.models)
    notes += _apart(scored, [(gap.reference, gap.model) for gap in result.loo_differences])
    if by_groups := [name for name in scored if leaves_out_groups(result.models[name])]:
        notes.append(f"For {listed(by_groups)}, whole groups of observations are left out: see the findings.")
    columns = {"model": "model", "elpd": "elpd se status", "Monte Carlo error": "mcse", "p_loo": "p_loo"}
    columns |= {"Pareto k": "max_pareto_k", "recomputed": "moment_matched refitted"}
    rows: list[Row] = [[name, *_loo_cells(score)] for name, score in scores.items()]
    return ResultTable(asked.title, columns, rows, [*notes, *how_computed(result.models)])


def _loo_cells(score: Loo) -> Iterator[Cell]:
    if failed := score.status == "approximate":
        score = score.model_copy(update=dict.fromkeys(["elpd", "se", "mcse", "p_loo"]))
    text = "failed" if failed else score.status if score.elpd is None else elpd(score.elpd, score.se)
    yield Cell(text, (score.elpd, score.se, score.status))
    yield Cell("< 0.01" if score.mcse is not None and score.mcse < 0.005 else fixed(score.mcse, 2), (score.mcse,))
    yield from (number(score.p_loo, 1), number(score.max_pareto_k, 2))
    recomputed = score.moment_matched + score.refitted
    yield Cell(counted(recomputed, "term") if recomputed else NONE, (score.moment_matched, score.refitted))


def arviz(result: Comparison, most: int | None = None) -> ResultTable | None:
    """Set ArviZ's own LOO beside each score, or beside those of the `most` best models."""
    scored = {name: model.loo for name, model in ranked(result).items() if model.loo.status == "ok"}
    checked = [(name, score, score.arviz) for name, score in scored.items() if score.arviz][:most]
    rows: list[Row] = []
    for name, score, theirs in checked:
        scores = (Cell(elpd(each.elpd, each.se), (each.elpd, each.se)) for each in (score, theirs))
        rows.append([name, *scores, number(theirs.max_pareto_k, 2), number(theirs.high_pareto_k, 0)])
    limits = joined(dict.fromkeys(f"{theirs.threshold:.2g}" for _, _, theirs in checked))
    notes = [f"ArviZ's elpd enters no verdict, and can be wrong where a term's Pareto k is high (over {limits})."]
    notes += filter(None, (_why_arviz_differs(*each) for each in checked))
    columns = {"model": "model", "elpd": "elpd se", "ArviZ elpd": "arviz_elpd arviz_se"}
    columns |= {"largest k": "max_pareto_k", "terms with high k": "high_pareto_k"}
    return ResultTable("Cross-check by ArviZ's LOO", columns, rows, notes) if rows else None


def _why_arviz_differs(name: str, score: Loo, theirs: ArvizLoo) -> str | None:
    gap = sum(theirs.excess.values())
    if abs(gap) <= max(SMALLEST_GAP, 3 * (score.mcse or 0)):
        return None
    places = {
        "refit": f"{counted(score.refitted, 'term')} that stancompare refitted",
        "integrated": f"{counted(score.integrated, 'term')} whose latent values stancompare integrated out",
        "psis": "reweighted terms, whose Monte Carlo error stancompare lowers by control variates",
    }
    # A part under a fifth of the gap explains too little of it to be named.
    parts = {method: part for method, part in theirs.excess.items() if part / gap >= 0.2}
    where = joined(f"in {places.get(method, 'terms that stancompare did not reweight')}" for method in parts)
    return f"For `{name}` it is {abs(gap):.2f} {'higher' if gap > 0 else 'lower'}, mainly {where}."


def influential(result: Comparison) -> ResultTable | None:
    if not any(abs(term.elpd_diff) >= 0.005 for term in result.influential):
        return None
    first = result.loo_differences[0]
    rows: list[Row] = []
    for term in result.influential:
        value = EMPTY if term.value is None else Cell(f"{term.value:.12g}", (term.value,))
        rows.append([term.label, value, Cell(signed(term.elpd_diff, 2), (term.elpd_diff,))])
    note = f"A positive difference favours `{first.reference}` over `{first.model}`."
    unit = question(result.run.settings, result.models[first.reference]).unit
    columns = {unit: "observation", "value": "value", "elpd difference": "elpd_diff"}
    return ResultTable(f"{unit.capitalize()}s that separate the models most", columns, rows, [note])


def sampling(result: Comparison) -> ResultTable | None:
    runs = {name: model.sampling for name, model in ranked(result).items() if model.sampling}
    chained, weighted = any(run.attempts for run in runs.values()), any(run.weighted_draws for run in runs.values())
    rows: list[Row] = []
    for name, run in runs.items():
        draws = Cell(f"{run.chains} x {run.draws}", (run.chains, run.draws))
        if run.source == "importance":
            draws = Cell(f"{run.chains * run.draws}", (1, run.chains * run.draws))
        row: Row = [name, "passed" if run.ok else "failed", draws]
        row += [number(run.min_ess_bulk, 0), number(run.min_ess_tail, 0)]
        row += [number(run.max_rhat, 3), number(run.divergences if run.attempts else None, 0)] * chained
        rows.append(row + [number(run.pareto_k, 2)] * weighted)
    columns = same_keys("model", "checks") | {"draws": "chains draws"}
    columns |= {"bulk ESS": "min_ess_bulk", "tail ESS": "min_ess_tail"}
    notes = []
    if chained:
        columns |= {"R-hat": "max_rhat", "divergences": "divergences"}
        notes.append("For chains, R-hat and the effective sample sizes (ESS) are the worst among the parameters.")
    if weighted:
        columns |= {"Pareto k": "pareto_k"}
        notes.append(
            "Draws with a Pareto k come from importance sampling. Their effective sample size (ESS) is that of the "
            "weights. A k above 0.7 is accepted only where no weight is more than 1 in 500 of the total."
        )
    return ResultTable("Sampling", columns, rows, notes) if rows else None


def parameters(result: Comparison, most: int | None = None) -> ResultTable | None:
    """Summarise the posteriors, with at most `most` values for each model."""
    models = {
        name: [*model.coefficients.items(), *model.parameters.items()]
        for name, model in ranked(result).items()
        if (model.sampling.ok if model.sampling else model.coefficients)
    }
    rows: list[Row] = [
        [name, label, *summarised(summary)] for name, summaries in models.items() for label, summary in summaries[:most]
    ]
    cut = [name for name, summaries in models.items() if most and len(summaries) > most]
    note = f"Of {listed(cut)}, the first {counted(most or 0, 'value')} are shown. The saved draws have them all."
    columns = same_keys("model", "parameter") | SUMMARY
    return ResultTable("Posteriors", columns, rows, [note] if cut else [], labels=2) if rows else None
