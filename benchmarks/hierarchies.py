"""Fit hierarchical models centred and non-centred, which must give the same marginal likelihood.

    python benchmarks/hierarchies.py [--seed 1]

Each model has three or more scales. One scale is small, so that the centred posterior has a funnel.
"""

import argparse
from pathlib import Path

import numpy as np
from accuracy_cases import in_worker, whole_fit
from scipy.special import expit


def pairs(rng, subjects, items, each):
    subject, item = np.repeat(np.arange(subjects), each), rng.integers(items, size=subjects * each)
    data = {"N": len(item), "S": subjects, "I": items, "subject": subject + 1, "item": item + 1}
    return data | {"x": rng.normal(size=len(item))}, subject, item


def crossed(rng):
    data, subject, item = pairs(rng, 320, 10, 3)
    means = rng.normal(0, 0.5, 320)[subject] + rng.normal(0, 0.05, 10)[item] + 0.3 * data["x"]
    return data | {"y": rng.normal(means)}


def nested(rng):
    region, district = np.repeat(np.arange(5), 4), np.repeat(np.arange(20), 4)
    rates = np.exp(2 + (rng.normal(0, 0.1, 5)[region] + rng.normal(0, 0.4, 20))[district] + rng.normal(0, 0.15, 80))
    return {"N": 80, "D": 20, "R": 5, "district": district + 1, "region": region + 1, "y": rng.poisson(rates)}


def slopes(rng):
    data, subject, item = pairs(rng, 25, 6, 16)
    logits = rng.normal(0, 0.8, 25)[subject] + rng.normal(1, 0.2, 25)[subject] * data["x"] + rng.normal(0, 0.4, 6)[item]
    return data | {"y": rng.binomial(1, expit(logits))}


def measure(toolchain, name, data, seed):
    fitted, seconds = whole_fit(toolchain, Path(__file__).with_suffix("") / f"{name}.stan", data, seed)
    return fitted.corrected(fitted.fit.bridge) if fitted.usable else None, fitted.density.dimension, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    print("| Model | Parameters | Centred | Non-centred | Difference in errors | CPU seconds |\n" + "|---" * 6 + "|")
    for simulate in (crossed, nested, slopes):
        name, data = simulate.__name__, simulate(np.random.default_rng(seed))
        forms = [in_worker(measure, f"{name}_{form}", data, seed) for form in ("centred", "noncentred")]
        (first, second), sizes, seconds = zip(*forms, strict=True)
        cells = [f"{one.log_evidence:.3f} ± {one.mcse:.3f}" if one else "withheld" for one in (first, second)]
        gap = (
            (first.log_evidence - second.log_evidence) / np.hypot(first.mcse, second.mcse)
            if first and second
            else np.nan
        )
        print(
            f"| {name} | {sizes[0]} | {' | '.join(cells)} | {gap:+.1f} | {seconds[0]:.1f}, {seconds[1]:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
