"""One model's LOO, as a record and as pointwise values. Runs in a worker process."""

from collections.abc import Iterator

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import finding, listed
from stancompare.fitting import Fit
from stancompare.log_lik import LogLik
from stancompare.posterior import MOST_KEPT, Arrays
from stancompare.predictive.psis import high_pareto_k, psis_loo
from stancompare.records import Finding, Loo


def cross_validate(log_lik: LogLik | None, fitted: Fit, points: Array, arrays: Arrays) -> tuple[Loo, list[Finding]]:
    """Adds the pointwise values to `arrays`."""
    if log_lik is None:
        return Loo(status="unavailable"), []
    sampling, n = fitted.sampling, len(log_lik.labels)
    if sampling and not sampling.ok:
        return Loo(status="unavailable"), [
            finding("loo-unavailable", "LOO is withheld, because the sampler failed its checks.", level="note")
        ]
    kept: list[Array] = []

    def blocks() -> Iterator[Array]:
        for block in log_lik.at(points):
            kept.extend([block] * (n * len(points) <= MOST_KEPT))
            yield block

    loo = psis_loo(blocks(), len(points), (sampling.min_ess_bulk or 0) / len(points) if sampling else 1.0)
    if kept:
        arrays.draws["log_likelihood"] = {"log_lik": np.vstack(kept).reshape(*fitted.draws.shape[:2], n)}
    if (bad := np.flatnonzero(~np.isfinite(loo.elpd))).size:
        message = (
            f"The log likelihood of {listed(log_lik.labels[unit] for unit in bad[:3])} is not finite at some draws."
        )
        return Loo(status="unavailable"), [finding("loo-unavailable", message)]
    pareto_k = np.nan_to_num(loo.pareto_k, nan=10, posinf=10)
    arrays.tables["loo"] = {
        "label": np.array(log_lik.labels),
        "value": log_lik.values,
        "elpd": loo.elpd,
        "mcse": loo.mcse,
        "pareto_k": pareto_k,
    }
    high = np.flatnonzero(pareto_k > high_pareto_k(len(points)))
    record = Loo(
        status="approximate" if high.size else "ok",
        elpd=float(loo.elpd.sum()),
        se=float(np.sqrt(n * loo.elpd.var(ddof=1))) if n > 1 else None,
        mcse=float(np.sqrt(np.sum(loo.mcse**2))),
        p_loo=float(np.sum(loo.lpd - loo.elpd)),
        observations=n,
        max_pareto_k=float(pareto_k.max()),
        high_pareto_k=high.size,
        units=log_lik.units,
    )
    message = (
        f"Pareto k is high for {high.size} of the {n} observations (up to {pareto_k.max():.2f}), so LOO is approximate."
    )
    return record, [finding("high-pareto-k", message, level="note")] * bool(high.size)
