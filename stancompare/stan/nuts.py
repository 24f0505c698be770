"""Run NUTS on either engine, and give the draws on the unconstrained scale. This runs in a worker process."""

import contextlib
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from stancompare.arrays import Array
from stancompare.stan.columns import STATS
from stancompare.stan.density import Density
from stancompare.stan.errors import SamplingFailed
from stancompare.stan.plan import Plan

MOST_ON_A_BOUND = 0.001
"""The share of draws that may be replaced because rounding left them without an unconstrained value."""


@dataclass(frozen=True)
class Chains:
    draws: Array
    """(chain, draw, k), unconstrained."""
    stats: dict[str, Array]
    """(chain, draw), under ArviZ's names."""


def sample(
    density: Density,
    plan: Plan,
    *,
    unit_vectors: Sequence[slice] = (),
    progress: Callable[[str], None] = lambda _: None,
) -> Chains:
    console = _Console(plan.chains * (plan.warmup + plan.draws), progress)
    try:
        with contextlib.redirect_stdout(console):
            of_sampler, columns = density.evaluator.run_chains(plan, min(density.threads, plan.chains))
    except RuntimeError as error:
        raise SamplingFailed(f"Stan could not sample. {console.reason() or error}") from error
    stats: dict[str, Array] = {name: of_sampler[..., at].astype(kind) for at, (name, kind) in enumerate(STATS.values())}
    rng = np.random.default_rng([density.seed, plan.first_chain])
    return Chains(unconstrain(columns[..., : len(density.names())], density, unit_vectors, rng), stats)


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


class _Console(io.StringIO):
    """This stands in for stdout, since neither sampler has a progress callback. Each call writes one line."""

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
