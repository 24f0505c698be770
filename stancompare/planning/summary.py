"""Count how the simulated studies ended, and put that into words."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.special import softmax

from stancompare.findings import Code
from stancompare.planning.calibration import FEWEST_STUDIES, calibration
from stancompare.planning.studies import Rehearsal, Studies, lead
from stancompare.records import ENOUGH_RIGHT, Calibration, Planning, Run, Shares
from stancompare.request import size_in_words
from stancompare.rounding import percent, with_error
from stancompare.wording import joined, listed

NOTICEABLE = 0.01
"""The verdict mentions a larger share of withheld studies."""

Results = Mapping[tuple[str, int], Sequence[Studies]]
"""The batches of each true model and size."""


def summarise(results: Results, rehearsal: Rehearsal, threshold: float, run: Run, notes: list[str]) -> Planning:
    names, plan, log_bfs = list(rehearsal.records), [], []
    for (truth, size), batches in results.items():
        studies = [values for batch in batches for values in batch.log_evidences]
        leads = np.array([lead(values, names.index(truth)) if values else np.nan for values in studies])
        decisive = math.log(threshold)
        ends = {"right": leads >= decisive, "misleading": leads <= -decisive, "inconclusive": np.abs(leads) < decisive}
        shares = {end: float(np.mean(marks)) for end, marks in (ends | {"withheld": np.isnan(leads)}).items()}
        plan.append(Shares(truth=truth, size=size, runs=len(leads), **shares))
        log_bfs.append([None if math.isnan(value) else round(value, 4) for value in leads.tolist()])
    is_from_pilot = bool(run.options.get("from_pilot"))
    verdict, tested = list(_on_sizes(plan, threshold, run.settings.per)), None
    if not (is_from_pilot or any(rehearsal.assumed.values())):
        centred = [name for name, record in rehearsal.records.items() if record.has(Code.MADE_FROM_DATA)]
        tested = None if centred else _calibration(results, names, run.settings.seed)
        verdict.append(_on_calibration(tested, centred))
    return Planning(
        verdict=verdict,
        plan=plan,
        threshold=threshold,
        truths={name: _on_truth(rehearsal.assumed[name], is_from_pilot) for name in names},
        calibration=tested,
        withheld=list(_reasons(results)),
        notes=notes,
        models=rehearsal.records,
        run=run,
        log_bfs=log_bfs,
    )


def _on_sizes(plan: Sequence[Shares], threshold: float, per: str | None) -> Iterator[str]:
    smallest = {row.truth: row.size for row in reversed(plan) if row.is_enough}
    aim = f"{ENOUGH_RIGHT:.0%} of studies favour the true model by a Bayes factor of {threshold:g}"
    clauses = [f"{size_in_words(size, per)} if `{truth}` is true" for truth, size in smallest.items()]
    short = joined((f"`{row.truth}`" for row in plan if row.truth not in smallest), last="or")
    if clauses:
        rest = f", and none reaches that if {short} is" if short else ""
        yield f"The smallest size tried at which {aim} is {joined(clauses)}{rest}."
    else:
        yield f"At none of the sizes tried do {aim}."
    if close := [row for row in plan if abs(row.right - ENOUGH_RIGHT) < 2 * row.error(row.right)]:
        where = f"At size {joined(f'{row.size:,}' for row in close)}"
        yield f"{where} a share is within two standard errors of {ENOUGH_RIGHT:.0%}. More --runs would settle it."
    if (worst := max(plan, key=lambda row: row.withheld)).withheld > NOTICEABLE:
        yield f"Up to {percent(worst.withheld, worst.error(worst.withheld))} of studies have no Bayes factor."


def _on_truth(assumed: Sequence[str], is_from_pilot: bool) -> str:
    source = "the pilot's posterior" if is_from_pilot else "its prior"
    if not assumed:
        return f"all parameters are drawn from {source}"
    return f"{listed(assumed)}, and any other parameter is drawn from {source}{'' if is_from_pilot else ' given that'}"


def _calibration(results: Results, names: list[str], seed: int) -> Calibration | None:
    studies = [
        (values, names.index(truth))
        for (truth, _), batches in results.items()
        for batch in batches
        for values, has_other_prior in zip(batch.log_evidences, batch.has_other_prior, strict=True)
        if values and not has_other_prior
    ]
    values, truths = np.reshape([each[0] for each in studies], (-1, len(names))), np.array([x[1] for x in studies])
    return calibration(names, softmax(values, axis=1) if studies else values, truths, seed)


def _on_calibration(tested: Calibration | None, centred: Sequence[str]) -> str:
    if centred:
        return (
            f"Calibration is not tested, since the priors of {listed(centred, 3)} are made from each study's own "
            "data. Priors of your own in their place allow it."
        )
    if tested is None:
        return f"Calibration is not tested, since that needs {FEWEST_STUDIES} studies with a Bayes factor."
    found = f"in {tested.studies:,} studies (p = {tested.p_value:.2g}). The log odds of `{tested.model}` "
    if tested.is_calibrated:
        shift = with_error(-tested.shift, tested.shift_error)
        return f"The model probabilities pass the test of calibration {found}are off by {shift} on average."
    return (
        f"The model probabilities are NOT calibrated {found}are too {'low' if tested.shift > 0 else 'high'} on "
        "average, so do not rely on these shares. Check any replicates that a program draws itself against its model "
        "block, and otherwise please report this as a fault."
    )


def _reasons(results: Results) -> Iterator[str]:
    reasons = [reason for batches in results.values() for batch in batches for reason in batch.reasons]
    examples = dict(reversed(reasons))
    for kind, count in Counter(kind for kind, _ in reasons).most_common():
        yield f"In {count:,} of the studies {kind}. For example: {examples[kind]}"
