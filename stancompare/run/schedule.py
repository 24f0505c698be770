"""From prepared models to their records: which jobs are needed, and what becomes of their results."""

import hashlib
import platform
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import loky
import numpy as np
import stanio

from stancompare.comparison import assemble, parse_model_prior
from stancompare.errors import InputError, StancompareError
from stancompare.examples import find_example
from stancompare.findings import Code, finding
from stancompare.inputs.data import Data
from stancompare.records import Comparison, Failure, ModelResult, Run
from stancompare.request import Model, Request, names_in
from stancompare.run.workers import JobResult, Key, Task, run_elsewhere, run_tasks
from stancompare.stan.toolchain import Toolchain
from stancompare.tools.cache import digest


def job(model: Model, request: Request) -> Task:
    return Task("stancompare.run.job:run_job", (model, request.settings, request.vary), request.settings.seed)


def run_jobs(
    tasks: Iterable[tuple[Key, Task]],
    count: int,
    tools: Toolchain,
    request: Request,
    executor: Any,
    show: Callable[[Key, str], None],
) -> Iterator[tuple[Key, Any]]:
    return run_elsewhere(tasks, executor, show) if executor else run_tasks(tasks, count, tools, request.cores, show)


def fingerprint(model: Model, request: Request, tools: Toolchain) -> str:
    """Equal for two jobs only if they give the same record."""
    builtin, word = model.builtin, model.word
    parts = [
        model.name,
        model.text,
        repr(model.source.lines),
        stanio.dump_stan_json(model.data),
        repr((sorted(word.outcome), sorted(word.shared_improper), word.trusted, model.aliases)),
        repr(builtin and (builtin.prior, builtin.sample.name, builtin.sample.rows)),
        model.existing.checksum if model.existing else "",
        request.settings.model_dump_json(),
        repr({name: np.asarray(values).tolist() for name, values in request.vary.items() if name in model.data}),
    ]
    return digest(*parts, repr(versions(tools.version)), _own_code())


@cache
def _own_code() -> str:
    """A version number alone would not tell two installs from a repository apart."""
    files = sorted(path for path in Path(__file__).parents[1].rglob("*") if path.suffix in (".py", ".cpp"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


@cache
def versions(cmdstan: str) -> dict[str, str]:
    names = "stancompare", "cmdstanpy", "bridgestan", "arviz-stats", "numpy", "scipy"
    return {name: metadata.version(name) for name in names} | {"CmdStan": cmdstan, "Python": platform.python_version()}


def record_of(model: Model, done: JobResult | BaseException, key: str | None = None) -> ModelResult:
    """With a `key`, its draws are given a file's name."""
    if isinstance(done, JobResult):
        if done.arrays is None:
            return done.record
        return done.record.model_copy(update={"posterior": done.arrays.tree(), "draws_file": key and f"draws-{key}.nc"})
    if isinstance(done, loky.BrokenProcessPool):
        message = "Its worker process died: the program crashed in C++, or the machine ran out of memory."
    elif isinstance(done, StancompareError | OSError):
        message = str(done)
    else:
        message = f"{type(done).__name__}: {done}\n{done.__cause__ or ''}".strip()
    record = model.record(model.audit())
    status = record.evidence.status if record.evidence.status in ("undefined", "unverified") else "unreliable"
    update = {
        "evidence": record.evidence.model_copy(update={"status": status}),
        "findings": [finding(Code.FAILED, message), *record.findings],
        "failure": Failure(bad_input=isinstance(done, InputError), message=message),
    }
    return record.model_copy(update=update)


def run_record(request: Request, data: Data | None, tools: Toolchain) -> Run:
    declared, own = (
        request.declared,
        [options.data_beside(data, drop_missing=True) for options in request.per_model.values()],
    )
    sources = list({one.checksum: one for one in (data, *own) if one}.values())
    return Run(
        data=find_example(request.example).about if request.example else ", ".join(one.description for one in sources),
        checksum=", ".join(one.checksum for one in sources),
        settings=request.settings,
        versions=versions(tools.version),
        outcome=list(declared.outcome),
        shared_improper=list(declared.shared_improper),
        trust=list(declared.trust),
        options=request.options(),
    )


def comparison_of(
    models: list[Model], records: dict[str, ModelResult], request: Request, run: Run, notes: list[str]
) -> Comparison:
    shared = names_in(request.average) or ("mu",) * all(model.builtin for model in models)
    model_prior = parse_model_prior(request.model_prior, [model.name for model in models])
    return assemble({model.name: records[model.name] for model in models}, run, notes, model_prior, shared)
