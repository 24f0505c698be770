"""Run the two test programs. Each function is for the `in_worker` fixture."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from engines import opened

from stancompare.fitting.fit import fit
from stancompare.fitting.hubs import hints_for
from stancompare.options import Settings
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


def _open(toolchain, problem, engine, seed, threads):
    name, data = problem
    text = (Path(__file__).parent / "programs" / f"{name}.stan").read_text(encoding="utf-8")
    if engine == "stanli":  # which is given no program with random transformed data
        text = text.replace("std_normal_rng()", "0.3")
    return opened(toolchain, text, data, engine, seed, threads)


def fitted(toolchain, problem, settings=None, hints=None, threads=2):
    """The fit, with no hints from the program's text, and the program's density at the origin."""
    settings = Settings(**{"seed": 1, "sampler": "nuts", "engine": "stanli"} | (settings or {}))
    density = _open(toolchain, problem, settings.engine, settings.seed, threads)
    hints = replace(hints_for(density, None, None), cost=10, **hints or {})
    return fit(density, hints, settings), density.log_density(np.zeros((1, density.dimension)))[0]


def sampled(toolchain, engine, problem, plan, unit_vectors=()):
    """The chains, the density at their draws, and the progress texts."""
    density, texts = _open(toolchain, problem, engine, 1, 2), []
    chains = sample(density, plan, unit_vectors=unit_vectors, progress=texts.append)
    return chains, density.log_density(chains.draws.reshape(-1, density.dimension)), texts
