"""Run NUTS through CmdStan, and give the draws on the unconstrained scale. This runs in a worker process."""

import contextlib
import io
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import stanio

from stancompare.arrays import Array
from stancompare.errors import StancompareError
from stancompare.stan.build import Build
from stancompare.stan.columns import STATS
from stancompare.stan.density import Density

MOST_ON_A_BOUND = 0.001
"""The share of draws that may be replaced because rounding left them without an unconstrained value."""


class SamplingFailed(StancompareError):
    """CmdStan gave no usable draws."""


@dataclass(frozen=True)
class Plan:
    chains: int
    warmup: int
    draws: int
    adapt_delta: float
    max_treedepth: int
    first_chain: int = 1
    """Chain ids pick the random streams. The seed cannot, since transformed data depends on it."""
    starts: Array | None = None
    """(chain, k), unconstrained. Without them Stan picks its own."""
    covariance: Array | None = None
    """(k,) or (k, k): the inverse metric to begin with."""
    keep_metric: bool = False


@dataclass(frozen=True)
class Chains:
    draws: Array
    """(chain, draw, k), unconstrained."""
    stats: dict[str, Array]
    """(chain, draw), under ArviZ's names."""


def sample(
    build: Build,
    data_json: str,
    density: Density,
    plan: Plan,
    *,
    unit_vectors: Sequence[slice] = (),
    progress: Callable[[str], None] = lambda _: None,
) -> Chains:
    import cmdstanpy  # it takes half a second, and brings pandas and xarray

    console = _Console(plan.chains * (plan.warmup + plan.draws), progress)
    with tempfile.TemporaryDirectory(prefix="stancompare-") as folder:
        data = Path(folder) / "data.json"
        data.write_text(data_json, encoding="utf-8")
        try:
            with contextlib.redirect_stdout(console):
                fit = cmdstanpy.CmdStanModel(exe_file=build.executable).sample(
                    data,
                    chains=plan.chains,
                    parallel_chains=min(density.threads, plan.chains),
                    force_one_process_per_chain=True,
                    seed=density.seed,
                    chain_ids=plan.first_chain,
                    iter_warmup=plan.warmup,
                    iter_sampling=plan.draws,
                    adapt_delta=plan.adapt_delta,
                    max_treedepth=plan.max_treedepth,
                    sig_figs=17,
                    output_dir=folder,
                    show_console=True,
                    refresh=max(1, (plan.warmup + plan.draws) // 20),
                    **_starting_options(plan, density),
                )
        except RuntimeError as error:
            raise SamplingFailed(f"Stan could not sample. {console.reason() or error}") from error
        table, columns = fit.draws().swapaxes(0, 1), fit.column_names
    stats: dict[str, Array] = {name: table[..., columns.index(key)].astype(kind) for key, (name, kind) in STATS.items()}
    values = table[..., len(STATS) : len(STATS) + len(density.names())]
    rng = np.random.default_rng([density.seed, plan.first_chain])
    return Chains(unconstrain(values, density, unit_vectors, rng), stats)


def unconstrain(values: Array, density: Density, unit_vectors: Sequence[slice], rng: np.random.Generator) -> Array:
    """Map saved parameters (chain, draw, column) to draws (chain, draw, k) from the unconstrained density."""
    points = density.unconstrain(values.reshape(-1, values.shape[2]))
    usable = np.isfinite(points).all(axis=1)
    if 1 - usable.mean() > MOST_ON_A_BOUND:
        raise SamplingFailed(
            f"{np.sum(~usable)} of {len(points)} draws are infinite or lie exactly on a bound. The posterior is "
            "improper, or piles up closer to a bound than the computer can tell. Use a prior that keeps away from it."
        )
    points = points[np.maximum.accumulate(np.where(usable, np.arange(len(points)), usable.argmax()))]
    for part in unit_vectors:
        # Stan saves only the direction. The radius is independent of it, and chi-distributed.
        points[:, part] *= np.sqrt(rng.chisquare(points[:, part].shape[1], (len(points), 1)))
    return points.reshape(*values.shape[:2], -1)


def _starting_options(plan: Plan, density: Density) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if plan.starts is not None:
        variables = stanio.parse_header(",".join(density.names()))
        options["inits"] = [
            {name: variable.extract_reshape(values) for name, variable in variables.items()}
            for values in density.constrain(plan.starts)
        ]
    if plan.covariance is not None:
        options |= {"inv_metric": plan.covariance, "metric": "dense_e" if plan.covariance.ndim == 2 else "diag_e"}
    if plan.keep_metric:
        # A window of length 0 never closes, so only the step size adapts.
        options |= {"adapt_init_phase": 0, "adapt_metric_window": 0}
    return options


class _Console(io.StringIO):
    """This stands in for stdout, since cmdstanpy has no progress callback. Each call writes one line."""

    def __init__(self, iterations: int, progress: Callable[[str], None]) -> None:
        super().__init__()
        self.iterations = iterations
        self.progress = progress
        self.done: dict[str, int] = {}
        self.shown = -1
        self.last_words: dict[str, list[str]] = {}

    def write(self, text: str) -> int:
        if match := re.match(r"Chain \[(\d+)\] +(\S.*)", text):
            chain, line = match.groups()
            if step := re.match(r"Iteration: +(\d+)", line):
                self.done[chain] = int(step[1])
                self.last_words[chain] = []
                percent = 100 * sum(self.done.copy().values()) // self.iterations // 5 * 5
                if percent > self.shown:
                    self.shown = percent
                    self.progress(f"sampling {percent}%")
            else:
                self.last_words[chain] = [*self.last_words.get(chain, [])[-7:], line]
        return len(text)

    def reason(self) -> str:
        """Return Stan's closing complaints, from a chain that did not finish."""
        for _, lines in sorted(self.last_words.items()):
            if lines and not any("Elapsed Time" in line for line in lines):
                noise = re.compile(r"= |Gradient evaluation|1000 transitions|Adjust your|If this warning|but if this")
                # The place is in the rewritten program, which the user has never seen.
                kept = (re.sub(r" \(in '.*", ".", line) for line in lines if not noise.search(line))
                return " ".join(dict.fromkeys(kept))
        return ""
