"""Run ArviZ's own `loo` on a model's kept log likelihood, as a cross-check of its score. Only this module calls ArviZ.

ArviZ smooths one observation at a time, in about a millisecond each, and its import takes as long as a small fit.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stancompare.arrays import MOST_KEPT, MOST_KEPT_OF_FORMULA, Array
from stancompare.findings import Code, finding
from stancompare.options import Settings
from stancompare.records import ArvizLoo
from stancompare.request import Model
from stancompare.run.tasks import JobResult
from stancompare.run.worker import Task
from stancompare.stan.toolchain import Machine

WORTH_AN_IMPORT = 1000
"""ArviZ smooths about so many terms in the time of its import. More are shared out among the workers."""


def is_wanted(settings: Settings) -> bool:
    """Tell whether to cross-check. Under another scheme, ArviZ's `loo` would answer another question than the score."""
    return settings.effort != "quick" and settings.scheme == "observation"


def expected_terms(models: Sequence[Model], settings: Settings) -> int:
    """Guess from the data's rows how many terms ArviZ will get. No number depends on this."""
    draws = settings.chains * settings.draws
    sizes = ((most_rows(model), MOST_KEPT_OF_FORMULA if model.is_formula else MOST_KEPT) for model in models)
    return sum(rows for rows, most in sizes if rows * draws <= most)


def most_rows(model: Model) -> int:
    return max([1, *(size for values in model.data.values() for size in getattr(values, "shape", ()))])


def load_arviz() -> None:
    _terms(np.linspace(0, 1, 100)[:, None], 1)  # a call, since xarray leaves some imports to its first use


def in_worker(task: Task) -> Task:
    return Task(_run_and_check, (task,), task.seed)


def _run_and_check(task: Task, machine: Machine) -> JobResult:
    return cross_checked(task.function(*task.arguments, machine))


def cross_checked(done: JobResult) -> JobResult:
    """Add ArviZ's figures to the record, and its terms to the arrays. A score that is withheld gets none."""
    record, arrays, loo = done.record, done.arrays, done.record.loo
    if arrays is None or record.sampling is None or loo.status != "ok" or "log_likelihood" not in arrays.draws:
        return done
    (log_lik,), ours = arrays.draws["log_likelihood"].values(), arrays.tables["loo"]
    log_lik = log_lik.reshape(-1, log_lik.shape[-1])
    if log_lik.shape[1] != len(ours["elpd"]):
        return done
    try:
        # ArviZ would take the efficiency from the chains, which resampled draws do not have.
        elpd, pareto_k, threshold = _terms(log_lik, min(1, (record.sampling.min_ess_bulk or 1) / len(log_lik)))
    except Exception as error:  # which must not cost the fit
        message = f"ArviZ's LOO failed, and is left out: {type(error).__name__}: {error}"
        findings = [*record.findings, finding(Code.ANALYSIS_FAILED, message, level="note")]
        return replace(done, record=record.model_copy(update={"findings": findings}))
    excess, methods = elpd - ours["elpd"], ours["method"]
    arviz = ArvizLoo(
        elpd=elpd.sum(),
        se=np.sqrt(len(elpd) * elpd.var(ddof=1)) if len(elpd) > 1 else None,
        max_pareto_k=max(pareto_k[np.isfinite(pareto_k)], default=None),
        high_pareto_k=int(np.sum(pareto_k > threshold)),
        threshold=threshold,
        excess={str(method): excess[methods == method].sum() for method in np.unique(methods)},
    )
    ours |= {"arviz_elpd": elpd, "arviz_pareto_k": pareto_k}
    return replace(done, record=record.model_copy(update={"loo": loo.model_copy(update={"arviz": arviz})}))


def _terms(log_lik: Array, efficiency: float) -> tuple[Array, Array, float]:
    """Return each term's elpd and Pareto k, and the threshold of k, from the log likelihood (draw, term)."""
    import arviz_stats
    import xarray as xr

    if not np.isfinite(log_lik).all():  # ArviZ would give NaN, with no warning
        raise ValueError("the log likelihood is not finite at some draws")
    draws, least, first = len(log_lik), log_lik.min(axis=0), dict[bytes, int]()
    # ArviZ refuses the whole call if one term's largest weights are all equal. Such weights need no smoothing.
    is_flat = np.sum(log_lik == least, axis=0) >= int(min(3 * np.sqrt(draws), draws / 5))
    elpd, pareto_k = least - np.log(np.exp(least - log_lik).mean(axis=0)), np.full(len(least), np.nan)
    if is_flat.all():
        return elpd, pareto_k, 0.7
    # Tied observations have the same term, which is computed once.
    twins = [first.setdefault(log_lik[:, at].tobytes(), at) for at in np.flatnonzero(~is_flat).tolist()]
    distinct, back = np.unique(twins, return_inverse=True)
    values = xr.Dataset({"log_lik": (("chain", "draw", "term"), log_lik[None, :, distinct])})
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):  # the record counts the high k
        loo = arviz_stats.loo(xr.DataTree.from_dict({"log_likelihood": values}), pointwise=True, reff=efficiency)
    if not np.isfinite(loo.elpd):
        raise ValueError("its elpd is not finite")
    elpd[~is_flat] = loo.elpd_i.to_numpy()[back]
    pareto_k[~is_flat] = np.nan_to_num(loo.pareto_k.to_numpy(), nan=np.inf, posinf=np.inf)[back]
    return elpd, pareto_k, float(loo.good_k)
