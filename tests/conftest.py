import subprocess
import sys
from functools import partial

import bridgestan.compile
import cloudpickle
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import stancompare
from stancompare.audit.record import Overrides
from stancompare.audit.run import audit
from stancompare.examples import EXAMPLES
from stancompare.language.reader import read_program
from stancompare.language.source import read_source
from stancompare.run.worker import Worker
from stancompare.stan.stanc import syntax_tree
from stancompare.stan.toolchain import toolchain, with_compiler

settings.register_profile(
    "quick", derandomize=True, max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
bridgestan.compile.WINDOWS_PATH_SET = True  # or a test that opens stanli itself would download BridgeStan on Windows


def pytest_itemcollected(item):
    if {"in_worker", "nb10_result", "cli"} & set(item.fixturenames):
        item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Keeps the quick tests quick: an unmarked test may not give one a call."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("slow"):
            patch.setattr(Worker, "start", lambda *_: pytest.fail("This test needs the mark `slow`."))
        return (yield)


@pytest.fixture(scope="session")
def tools():
    return with_compiler(toolchain())


@pytest.fixture(scope="session")
def in_worker(tools):
    """Runs function(toolchain, *args) in a process that may load compiled models."""
    worker = Worker(tools)

    def run(function, *args):
        # A worker cannot import a test module.
        cloudpickle.register_pickle_by_value(sys.modules[function.__module__])
        worker.start(partial(function, tools, *args))
        if isinstance(outcome := worker.outcome(), Exception):
            raise outcome
        return outcome

    yield run
    worker.close()


@pytest.fixture(scope="session")
def stan_file(tmp_path_factory):
    def write(text, name="model"):
        path = tmp_path_factory.mktemp("stan") / f"{name}.stan"
        path.write_text(text, encoding="utf-8")
        return path

    return write


@pytest.fixture(scope="session")
def read(tools, stan_file):
    """Program text -> its tree, through the real stanc."""

    def read(text):
        source = read_source(stan_file(text))
        return read_program(syntax_tree(source, tools), source)

    return read


@pytest.fixture(scope="session")
def audited(read):
    def run(text, data, outcome=(), shared=(), trust=False):
        arrays = {name: np.asarray(value) for name, value in data.items()}
        result = audit(read(text), arrays, Overrides(frozenset(outcome), frozenset(shared), trust))
        assert "audit-failed" not in [found.code for found in result.findings]
        return result

    return run


@pytest.fixture(scope="session")
def nb10():
    return np.loadtxt(EXAMPLES["nb10"].data, skiprows=1)


@pytest.fixture(scope="session")
def speeds():
    return np.loadtxt(EXAMPLES["speeds"].data, skiprows=1)


@pytest.fixture(scope="session")
def nb10_result():
    return stancompare.compare(example="nb10", seed=1, progress=False)


@pytest.fixture(scope="session")
def known_sigma(stan_file):
    """A conjugate model whose every quantity has a closed form. Gives its path under any name."""
    text = """data { int N; vector[N] y; real sigma; real prior_mean; real prior_sd; }
parameters { real mu; }
model { mu ~ normal(prior_mean, prior_sd); y ~ normal(mu, sigma); }"""
    return lambda name="model": stan_file(text, name)


@pytest.fixture(scope="session")
def cli(tmp_path_factory):
    def run(*arguments, cwd=None):
        command = [sys.executable, "-m", "stancompare", *map(str, arguments)]
        return subprocess.run(command, cwd=cwd or tmp_path_factory.mktemp("cwd"), capture_output=True, text=True)

    return run
