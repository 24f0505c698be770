"""Build the tables of the models' priors, and of the terms and coefficients of formulas. Each may be None."""

from collections.abc import Iterator, Mapping

from stancompare.formulas import group_effects, on_notation, scales_to_vary
from stancompare.output.leading import MOST_SHOWN, ranked
from stancompare.output.tables.evidence import Row
from stancompare.output.tables.table import EMPTY, Cell, ResultTable, estimate
from stancompare.records import Comparison, Design, ModelResult, Point, Summary
from stancompare.rounding import interval, measured, probability, ratio
from stancompare.wording import joined, listed


def fullest_priors(models: Mapping[str, ModelResult]) -> dict[str, str]:
    """Give each formula the priors of the fullest formula that has all of its own, so that few need be shown."""
    own = {}
    for name, model in models.items():
        if design := model.design:
            formula = design.formula
            has = {"intercept": formula.has_intercept, "fixed": design.widths, "varying": design.varying}
            has |= {"correlated": design.bars} | {f"{name} ~": other.widths for name, other in design.others.items()}
            has |= {prior.text: True for prior in design.own_priors} | dict.fromkeys(scales_to_vary(design), True)
            shared = model.family, formula.outcome, formula.trials, tuple(design.constants.items())
            own[name] = shared, frozenset(part for part in has if has[part])
    words = {kind: models[name].prior or "" for name, kind in own.items()}
    largest_first = sorted(words, key=lambda kind: (-len(kind[1]), sorted(kind[1])))
    fullest = {
        kind: next(each for each in largest_first if each[0] == kind[0] and each[1] >= kind[1]) for kind in words
    }
    return {name: words[fullest[kind]] for name, kind in own.items()}


def models(result: Comparison) -> ResultTable:
    """List the models with their priors. Of many formulas, those with the same priors get one row."""
    stated = fullest_priors(result.models)
    together: dict[tuple[str, str], list[str]] = {}
    for name, model in result.models.items():
        words = stated.get(name, model.prior or "as in its program")
        together.setdefault((words, "" if len(stated) > MOST_SHOWN and model.design else name), []).append(name)
    prior = result.decision.model_prior if result.decision else {}
    rows: list[Row] = []
    kinds = list(dict.fromkeys(words for words, _ in together))
    above = ""

    def place(group: tuple[tuple[str, str], list[str]]) -> tuple[int, bool]:
        (words, _), names = group
        return kinds.index(words), result.models[names[0]].prior != words

    for (words, _), names in sorted(together.items(), key=place):
        title, first = names[0], result.models[names[0]]
        if first.design and len(names) > 1:
            title = f"{len(names):,} formulas for {first.design.formula.outcome.label} [{first.family}]"
        elif first.formula:
            title = f"{'' if title.startswith(first.formula) else f'{title}: '}{first.formula} [{first.family}]"
        is_repeated, above = words == above and first.prior is not None, words
        same = "the same" if first.prior == words else "the same, for the parameters that it has"
        share = sum(prior.get(name, 0) for name in names)
        rows.append(
            [
                title,
                Cell(same if is_repeated else words, (words if names[1:] else first.prior or words,)),
                Cell(f"{share:.3g}", (share,)) if share else EMPTY,
            ]
        )
    notes = [on_notation(designs)] if (designs := _designs(result)) else []
    columns = {"model": "model", "priors of its parameters": "priors", "prior probability": "prior"}
    return ResultTable("The models and their priors", columns, rows, notes, labels=2)


def inclusion(result: Comparison, most: int | None = None) -> ResultTable | None:
    """Show the evidence for each term and family. With `most`, show so many, and of two families only the better."""
    if not (shown := result.inclusion):
        return None
    if most:
        families = [row for row in shown if row.kind == "family"]
        shown = [row for row in shown if row.kind == "term"][:most] + families[: 1 if len(families) == 2 else None]
    has_even_odds = all(abs(row.prior_probability - 0.5) < 1e-9 for row in result.inclusion)
    rows: list[Row] = [
        [
            row.term if row.kind == "term" else f"{row.term} family",
            Cell(EMPTY.text if has_even_odds else f"{row.prior_probability:.2f}", (row.prior_probability,)),
            _probability(row.probability, row.probability_mcse),
            estimate(row.log_bf, row.mcse, brief=True),
            Cell(ratio(row.log_bf, row.mcse)),
            _factor(row.narrower),
            _factor(row.wider),
        ]
        for row in shown
    ]
    notes = [
        "BF is how far the data move the odds on the models that have the term. The last two columns repeat it with "
        "the prior half and twice as wide."
    ]
    if most and (terms := sum(row.kind == "term" for row in result.inclusion)) > most:
        notes.append(f"Of {terms} terms, {most} are shown.")
    if any(row.strata and row.strata > 1 for row in shown):
        notes.append("Each compares only formulas that agree in their other varying terms, offsets and outcome.")
    has_slopes = any(each.term.factors for design in _designs(result) for each in design.varying)
    if has_slopes and shown[0].strata is None:
        notes.append("A varying slope's evidence counts for its predictor and its intercepts too, and theirs for it.")
    if _has_interactions(result):
        notes.append("An interaction's evidence counts for its main effects too, and theirs for it.")
    columns = {"term": "term", "prior": "prior_probability", "probability": "probability probability_mcse"}
    columns |= {"log BF": "log_bf mcse", "BF": "", "narrower": "narrower narrower_mcse", "wider": "wider wider_mcse"}
    return ResultTable("Evidence for each term", columns, rows, [" ".join(notes)])


def _probability(value: float, error: float) -> Cell:
    return Cell(probability(value, error, brief=True), (value, error))


def _factor(point: Point) -> Cell:
    return EMPTY if point.log_bf is None else Cell(ratio(point.log_bf, point.mcse or 0), (point.log_bf, point.mcse))


def _designs(result: Comparison) -> list[Design]:
    return [model.design for model in result.models.values() if model.design]


def _has_interactions(result: Comparison) -> bool:
    return any(len(term.factors) > 1 for design in _designs(result) for term in design.formula.fixed)


def coefficients(result: Comparison, most: int | None = None) -> ResultTable | None:
    """Show the coefficients averaged over the formulas. Of more than `most`, show those most likely to be included."""
    if not result.coefficients:
        return None
    shown = sorted(result.coefficients, key=lambda name: -result.coefficients[name].probability)[:most]
    is_averaged = any(coefficient.is_doubtful for coefficient in result.coefficients.values())
    rows: list[Row] = []
    for name, coefficient in result.coefficients.items():
        if name in shown:
            spread = coefficient.included.sd
            included = mean_and_interval(coefficient.included, spread)
            if not coefficient.is_doubtful:
                included = [Cell(EMPTY.text, cell.values) for cell in included]
            rows.append([name, *mean_and_interval(coefficient.averaged, spread), *included])
    notes = [_on_best(result)]
    if is_averaged:
        notes.insert(0, "The mean counts a coefficient as 0 in the models that leave it out.")
    notes += _on_meaning(result)
    if len(shown) < len(result.coefficients):
        notes.append(f"Of {len(result.coefficients)} coefficients, {len(shown)} are shown.")
    formulas = sum(model.design is not None for model in result.models.values())
    title = f"Coefficients for {result.coefficients_of}{', averaged over the models' if formulas > 1 else ''}"
    columns = {"coefficient": "coefficient", "mean": "mean sd", "95% interval": "lower upper"}
    columns |= {"if included": "included_mean included_sd", "its interval": "included_lower included_upper"}
    return ResultTable(title, columns, rows, [text] if (text := " ".join(filter(None, notes))) else [])


def _on_meaning(result: Comparison) -> Iterator[str]:
    """Say at which values of the predictors the coefficients hold, and which formulas do not count in them."""
    held = result.coefficients_at
    where = [f"`{name}` at its mean of {value:.4g}" for name, value in held.items() if value is not None]
    where += [f"`{name}` averaged over the rows" for name, value in held.items() if value is None]
    if where:
        yield (
            "So that they mean the same in every formula, the intercept and the lower-order effects are those with "
            f"{joined(where)}."
        )
    terms = (term for design in _designs(result) for term in design.formula.fixed if term.factors[1:])
    if any(held.keys().isdisjoint([part.label, *part.columns]) for term in terms for part in term.factors):
        other = "any other" if held else "the other"
        yield f"Beside an interaction, a main effect is that where {other} predictor is 0 or at its baseline."
    if without := result.coefficients_without:
        yield f"The coefficients of {listed(without, 3)} mean something else, and do not count."


def mean_and_interval(summary: Summary, spread: float | None) -> list[Cell]:
    ends = summary.lower, summary.upper
    return [Cell(measured(summary.mean, spread), (summary.mean, summary.sd)), Cell(interval(*ends, spread), ends)]


def varying(result: Comparison, most: int | None = None) -> ResultTable | None:
    """Show each group's effects. Of a term with more than `most` groups, show those at the two ends."""
    if not (name := best_varying(result)):
        return None
    rows: list[Row] = []
    notes = [f"These are from `{name}`. Each is a group's difference from the typical group."]
    for term, effects in varying_effects(result.models[name]).items():
        ordered = sorted(effects, key=lambda group: -(effects[group].mean or 0))
        if most and len(ordered) > most:
            notes.append(f"Of the {len(ordered):,} groups of `{term}`, the {most // 2} highest and lowest are shown.")
            ordered[most // 2 : -(most // 2)] = []
        rows += [[term, group, *mean_and_interval(effects[group], effects[group].sd)] for group in ordered]
    columns = {"term": "term", "group": "group", "mean": "mean sd", "95% interval": "lower upper"}
    return ResultTable("Effects of the groups", columns, rows, [" ".join(notes)], labels=2)


def varying_effects(model: ModelResult) -> dict[str, dict[str, Summary]]:
    assert model.design is not None and model.posterior is not None
    return group_effects(model.design, model.posterior["posterior"])


def best_varying(result: Comparison) -> str | None:
    """Name the best formula that has varying terms, and draws that passed their checks."""
    models = ranked(result).items()
    fitted = ((name, model) for name, model in models if model.posterior and model.sampling and model.sampling.ok)
    return next((name for name, model in fitted if model.design and model.design.varying), None)


def best_formula(result: Comparison) -> ModelResult | None:
    return next((model for model in ranked(result).values() if model.design and model.coefficients), None)


def _on_best(result: Comparison) -> str:
    """Give the best formula's other parameters, and the labels with which its factors' coefficients compare."""
    best = best_formula(result)
    assert best is not None
    parts = [
        "{} is {} ({})".format(name, *(cell.text for cell in mean_and_interval(summary, summary.sd)))
        for name, summary in best.parameters.items()
    ]
    designs = _designs(result)
    labels = {name: labels[0] for design in designs for name, labels in design.coding.factors.items()}
    baselines = [
        f"`{name}` = {label}"
        for name, label in labels.items()
        if f"{name}[{label}]" not in result.coefficients
        and any(key.startswith(f"{name}[") for key in result.coefficients)
    ]
    sentences = [f"The baseline is {joined(baselines, 4)}."] if baselines else []
    if parts:
        sentences.append(f"{'In the best formula' if len(designs) > 1 else 'The posterior mean of'} {joined(parts)}.")
    return " ".join(sentences)
