"""`compare` and `check`: what the command line and Python scripts both call."""

import platform
import secrets
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import loky
import pydantic

from stancompare.assemble import across_models, assemble
from stancompare.audit.doubts import finding
from stancompare.audit.verdict import Audit
from stancompare.cache import digest
from stancompare.errors import InputError, StancompareError
from stancompare.examples import find_example
from stancompare.inputs.data import load_data
from stancompare.model import Model
from stancompare.output.progress import Progress
from stancompare.posterior import Done
from stancompare.prepare import Declared, names_in, prepare
from stancompare.records import Failure, ModelResult, Run
from stancompare.result import Findings, Result
from stancompare.settings import Settings
from stancompare.stan.toolchain import Toolchain
from stancompare.workers import Task, run_tasks

Names = str | Iterable[str] | None
Programs = str | Path | Sequence[str | Path] | None


def compare(
    models: Programs = None,
    data: Any = None,
    *,
    example: str | None = None,
    column: str | None = None,
    prior: str | None = None,
    outcome: Names = None,
    shared_improper: Names = None,
    trust: Names = None,
    cores: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Result:
    """Compare models by their evidence and by LOO.

    `models` are paths of Stan programs and names of built-in models (by default `normal` and `student_t`). `data` is
    an array, a Series, a DataFrame, a dict or a path. `settings` are `seed`, `chains`, `warmup`, `draws`,
    `adapt_delta`, `max_treedepth` and `target_mcse`. docs/reference.md describes every option.

    Raises InputError for bad input. A model that fails later has a `failure`, and the others keep their results.
    """
    chosen = _settings(settings, cores)
    if example is not None and data is not None:
        raise InputError("An example brings its own data. Give either --example or --data.")
    shipped = find_example(example) if example is not None else None
    loaded = load_data(shipped.data if shipped else data)
    declared = Declared(names_in(outcome), names_in(shared_improper), names_in(trust))
    prepared, tools, notes = prepare(
        _listed(models), loaded, column=column, prior=prior or (shipped.prior if shipped else None), declared=declared
    )
    audits = {model.name: model.audit() for model in prepared}
    tasks = {model.name: Task("stancompare.job:run_job", (model, chosen)) for model in prepared}
    with Progress(list(tasks), shown=progress) as shown:
        shown.findings(_records(prepared, audits, {}, declared), notes)
        done = dict(run_tasks(tasks, tools, chosen.seed, cores, shown.update))
    run = Run(
        data=shipped.about if shipped else loaded.description,
        checksum=loaded.checksum,
        settings=chosen,
        versions=_versions(tools),
        outcome=list(declared.outcome),
        shared_improper=list(declared.shared_improper),
        trust=list(declared.trust),
    )
    records = {model.name: _finished(model, audits[model.name], done[model.name]) for model in prepared}
    return Result(**dict(assemble(records, run, notes)))


def check(
    models: Programs,
    data: Any,
    *,
    column: str | None = None,
    outcome: Names = None,
    shared_improper: Names = None,
    trust: Names = None,
    seed: int = 1,
    progress: bool = True,
) -> Findings:
    """The audit alone. It never samples, and compiles only a program whose text and data do not settle it."""
    declared = Declared(names_in(outcome), names_in(shared_improper), names_in(trust))
    prepared, tools, notes = prepare(_listed(models), load_data(data), column=column, prior=None, declared=declared)
    audits = {model.name: model.audit() for model in prepared}
    open_questions = [model for model in prepared if audits[model.name].hazards or audits[model.name].wants_stored]
    tasks = {model.name: Task("stancompare.job:check_job", (model,)) for model in open_questions}
    with Progress(list(tasks), shown=progress) as shown:
        done = dict(run_tasks(tasks, tools, seed, None, shown.update))
    return Findings(models=_records(prepared, audits, done, declared), notes=notes)


def _listed(models: Programs) -> Sequence[str | Path]:
    return [models] if isinstance(models, str | Path) else list(models or ())


def _settings(given: dict[str, Any], cores: int | None) -> Settings:
    if cores is not None and cores < 1:
        raise InputError(f"--cores must be at least 1, not {cores}.")
    try:
        return Settings(
            **{"seed": secrets.randbelow(10**6)} | {name: value for name, value in given.items() if value is not None}
        )
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            raise InputError(f"There is no option `{name}`.") from None
        raise InputError(
            f"--{name.replace('_', '-')} is {problem['input']}. {problem['msg'].replace('Input', 'It')}."
        ) from None


def _records(
    models: list[Model], audits: dict[str, Audit], done: dict[str, Any], declared: Declared
) -> dict[str, ModelResult]:
    records = {
        model.name: _finished(model, audits[model.name], done[model.name])
        if model.name in done
        else model.record(audits[model.name])
        for model in models
    }
    return across_models(records, any_name=bool(declared.outcome))


def _finished(model: Model, audit: Audit, done: Done | BaseException) -> ModelResult:
    if isinstance(done, Done):
        if done.arrays is None:
            return done.record
        name = f"draws-{digest(model.name, done.record.model_dump_json())}.nc"
        return done.record.model_copy(update={"posterior": done.arrays.tree(), "draws_file": name})
    if isinstance(done, loky.BrokenProcessPool):
        message = "Its worker process died: the program crashed in C++, or the machine ran out of memory."
    else:
        message = (
            str(done)
            if isinstance(done, StancompareError)
            else f"{type(done).__name__}: {done}\n{done.__cause__ or ''}".strip()
        )
    record = model.record(audit)
    status = audit.status if audit.status in ("undefined", "unverified") else "unreliable"
    update = {
        "evidence": record.evidence.model_copy(update={"status": status}),
        "findings": [finding("failed", message), *record.findings],
        "failure": Failure(bad_input=isinstance(done, InputError), message=message),
    }
    return record.model_copy(update=update)


def _versions(tools: Toolchain) -> dict[str, str]:
    packages = {
        name: metadata.version(name)
        for name in ("stancompare", "cmdstanpy", "bridgestan", "arviz-stats", "numpy", "scipy")
    }
    return packages | {"CmdStan": tools.version, "Python": platform.python_version()}
