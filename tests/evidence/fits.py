"""Run the two test programs. Each function is for the `in_worker` fixture."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from stancompare.fitting.fit import fit
from stancompare.fitting.hubs import hints_for
from stancompare.options import Settings
from stancompare.stan.build import build
from stancompare.stan.density import Density
from stancompare.stan.nuts import sample

Y = np.array([-1.2, 0.3, 0.8, 1.9, 0.1, -0.4, 2.6, 0.5])


def location_scale(centre=0.0, unit=1.0, fault=0):
    return "location_scale", {
        "N": len(Y),
        "y": (centre + unit * Y).tolist(),
        "centre": centre,
        "unit": unit,
        "fault": fault,
    }


def parts(**sizes):
    return "parts", {"K": 0, "N": 0, "y": [], "directions": 0, "signs": 0, "funnel": 0} | sizes


def _open(toolchain, problem, seed, threads):
    name, data = problem
    built = build((Path(__file__).parent / "programs" / f"{name}.stan").read_text(), toolchain)
    return built, json.dumps(data), Density(built.library, json.dumps(data), seed=seed, threads=threads)


def fitted(toolchain, problem, settings=None, hints=None, threads=2):
    """The fit, with no hints from the program's text, and the program's density at the origin."""
    settings = Settings(**{"seed": 1, "sampler": "nuts"} | (settings or {}))
    built, data, density = _open(toolchain, problem, settings.seed, threads)
    hints = replace(hints_for(density, None, None), cost=10, **hints or {})
    return fit(built, lambda: data, density, hints, settings), density.log_density(np.zeros((1, density.dimension)))[0]


def sampled(toolchain, problem, plan, unit_vectors=()):
    """The chains, the density at their draws, and the progress texts."""
    built, data, density = _open(toolchain, problem, 1, 2)
    texts = []
    chains = sample(built, data, density, plan, unit_vectors=unit_vectors, progress=texts.append)
    return chains, density.log_density(chains.draws.reshape(-1, density.dimension)), texts
