"""Open a program's text on either engine. This is for the `in_worker` fixture."""

import json

import pytest

from stancompare.language.source import source_of
from stancompare.stan.density import Density
from stancompare.stan.engines import load
from stancompare.stan.toolchain import Machine

on_both = pytest.mark.parametrize("engine", ["stanli", "compiler"])


def opened(tools, text, data=None, engine="stanli", seed=1, threads=1):
    program = load(source_of(text, "model.stan"), Machine(tools, seed, engine=engine))
    return Density(program.read(json.dumps(data or {}), seed), threads=threads)
