"""Build the tables of the models' priors, and of the terms and coefficients of formulas. Each may be None."""

from stancompare.output.leading import MOST_SHOWN, ranked
from stancompare.output.tables.evidence import Row
from stancompare.output.tables.table import EMPTY, Cell, ResultTable, estimate
from stancompare.records import Comparison, ModelResult, Point, Summary
from stancompare.rounding import measured, probability, ratio
from stancompare.wording import joined


def models(result: Comparison) -> ResultTable:
    """List the models with their priors. Many formulas get one row for each family."""
    is_many = sum(model.design is not None for model in result.models.values()) > MOST_SHOWN
    together: dict[str, list[str]] = {}
    for name, model in result.models.items():
        together.setdefault(f"{model.family} family" if is_many and model.design else name, []).append(name)
    prior = result.decision.model_prior if result.decision else {}
    rows: list[Row] = []
    above = ""
    for title, names in together.items():
        first = result.models[names[0]]
        if len(names) > 1:
            title = f"{len(names):,} formulas in the {title}"
        elif first.formula:
            title = f"{'' if names[0].startswith(first.formula) else f'{names[0]}: '}{first.formula} [{first.family}]"
        words = max((result.models[name].prior or "as in its program" for name in names), key=len)
        is_repeated, above = words == above and first.prior is not None, words
        share = sum(prior.get(name, 0) for name in names)
        rows.append(
            [
                title,
                Cell("the same" if is_repeated else words, (words,)),
                Cell(f"{share:.3g}", (share,)) if share else EMPTY,
            ]
        )
    notes = []
    if any(model.design for model in result.models.values()):
        notes.append(
            "Here a is the linear predictor at the predictors' means. The standardised effects are those of the "
            "predictors made uncorrelated, with variance 1, so the priors do not depend on units or coding."
        )
    columns = {"model": "model", "priors of its parameters": "priors", "prior probability": "prior"}
    return ResultTable("The models and their priors", columns, rows, notes, labels=2)


def inclusion(result: Comparison) -> ResultTable | None:
    if not result.inclusion:
        return None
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
        for row in result.inclusion
    ]
    notes = [
        "BF is the inclusion Bayes factor: how far the data move the odds on the models that have the term. r is the "
        "scale of the effects' prior."
    ]
    if _has_interactions(result):
        notes.append("An interaction's evidence counts for its main effects too, and theirs for it.")
    columns = {"term": "term", "prior": "prior_probability", "probability": "probability probability_mcse"}
    columns |= {"log BF": "log_bf mcse", "BF": "", "at r/2": "narrower narrower_mcse", "at 2r": "wider wider_mcse"}
    return ResultTable("Evidence for each term", columns, rows, [" ".join(notes)])


def _probability(value: float, error: float) -> Cell:
    return Cell(probability(value, error, brief=True), (value, error))


def _factor(point: Point) -> Cell:
    return EMPTY if point.log_bf is None else Cell(ratio(point.log_bf, point.mcse or 0), (point.log_bf, point.mcse))


def _has_interactions(result: Comparison) -> bool:
    designs = (model.design for model in result.models.values() if model.design)
    return any(len(term.factors) > 1 for design in designs for term in design.formula.fixed)


def coefficients(result: Comparison, most: int | None = None) -> ResultTable | None:
    """Show the coefficients averaged over the formulas. Of more than `most`, show those most likely to be included."""
    if not result.coefficients:
        return None
    shown = sorted(result.coefficients, key=lambda name: -result.coefficients[name].probability)[:most]
    is_averaged = any(coefficient.probability < 1 for coefficient in result.coefficients.values())
    rows: list[Row] = []
    for name, coefficient in result.coefficients.items():
        if name in shown:
            spread = coefficient.included.sd
            included = _mean_and_interval(coefficient.included, spread)
            if not is_averaged:
                included = [Cell(EMPTY.text, cell.values) for cell in included]
            rows.append([name, *_mean_and_interval(coefficient.averaged, spread), *included])
    notes = [_on_best(result)]
    if is_averaged:
        notes.insert(0, "The mean counts a coefficient as 0 in the models that leave it out.")
    if _has_interactions(result):
        notes.append("Beside an interaction, a main effect is that where the other predictor is 0 or at its baseline.")
    if len(shown) < len(result.coefficients):
        notes.append(f"Of {len(result.coefficients)} coefficients, {len(shown)} are shown.")
    formulas = sum(model.design is not None for model in result.models.values())
    title = f"Coefficients for {result.coefficients_of}{', averaged over the models' if formulas > 1 else ''}"
    columns = {"coefficient": "coefficient", "mean": "mean sd", "95% interval": "lower upper"}
    columns |= {"if included": "included_mean included_sd", "its interval": "included_lower included_upper"}
    return ResultTable(title, columns, rows, [text] if (text := " ".join(filter(None, notes))) else [])


def _mean_and_interval(summary: Summary, spread: float | None) -> list[Cell]:
    mean, lower, upper = (measured(value, spread) for value in (summary.mean, summary.lower, summary.upper))
    return [Cell(mean, (summary.mean, summary.sd)), Cell(f"{lower} to {upper}", (summary.lower, summary.upper))]


def best_formula(result: Comparison) -> ModelResult | None:
    return next((model for model in ranked(result).values() if model.design and model.coefficients), None)


def _on_best(result: Comparison) -> str:
    """Give the best formula's other parameters, and the labels with which its factors' coefficients compare."""
    best = best_formula(result)
    assert best is not None
    parts = [
        "{} is {} ({})".format(name, *(cell.text for cell in _mean_and_interval(summary, summary.sd)))
        for name, summary in best.parameters.items()
    ]
    designs = [model.design for model in result.models.values() if model.design]
    labels = {name: labels[0] for design in designs for name, labels in design.coding.labels.items()}
    for design in designs:
        labels |= {
            name: str(levels[0]).removesuffix(".0") for name, levels in design.coding.levels.items() if "," not in name
        }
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
