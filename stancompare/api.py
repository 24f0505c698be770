"""`compare`, `check` and `load`, which the command line and Python scripts both call."""

from collections.abc import Callable, Iterable
from inspect import getdoc
from pathlib import Path
from typing import Any, Unpack, overload

from stancompare.comparison import across_models, parse_model_prior
from stancompare.errors import InputError, NotSaved
from stancompare.examples import write_new
from stancompare.options import OPTIONS, CheckKeywords, CompareKeywords, spell_out
from stancompare.output import saved
from stancompare.output.progress import Progress
from stancompare.records import Groups, ModelResult
from stancompare.request import Model, Models, Request, editable_files, make_request
from stancompare.result import Findings, Grouped, Result
from stancompare.run.groups import compare_groups
from stancompare.run.launcher import warm_up
from stancompare.run.schedule import comparison_of, fingerprint, job, record_of, run_jobs, run_record, sources_of
from stancompare.run.screening import is_screened, screened, thinned
from stancompare.run.workers import Task, check_job, run_tasks
from stancompare.tools.paths import user_path


# fmt: off
@overload
def compare(models: Models = None, data: Any = None, *, by: None = None,
            executor: Any = None, progress: bool = True, **options: Unpack[CompareKeywords]) -> Result: ...
@overload
def compare(models: Models = None, data: Any = None, *, by: str,
            executor: Any = None, progress: bool = True, **options: Unpack[CompareKeywords]) -> Grouped: ...
def compare(models: Models = None, data: Any = None, *, by: str | None = None,
            executor: Any = None, progress: bool = True, **options: Unpack[CompareKeywords]) -> Result | Grouped:
    # fmt: on
    """Compare models by their marginal likelihoods (Bayes factors) and by leave-one-out cross-validation.

    The result is a `Result`, or a `Grouped` if `by` is given here or in a comparison file. Bad input raises
    `InputError`. A model that fails later has a `failure`, and the others keep their results.

    models: Formulas, paths of Stan programs and names of built-in models (by default `normal` and `student_t`), or
        one comparison file. `NAME=` before a model names it, as in "wide=model.stan".
    data: An array, a Series, a DataFrame, a dict, or the path of a table or of Stan JSON.
    by: Compare the models separately in each group of this column.
    executor: A Dask client or a `concurrent.futures` executor on which to fit the models.
    progress: Whether to show findings and progress on stderr.
    """
    if executor is None:
        warm_up()
    request = make_request(models, {"data": data, "by": by, **options})
    out, by = request.out, request.given.get("by")
    if out:
        saved.check_folder(out, [out / saved.TABLE] if by else [])
    result = compare_groups(request, by, executor, progress) if by else _compare(request, executor, progress)
    if out and (isinstance(result, Grouped) or not result.failed):
        try:
            result.save(out)
        except OSError as error:
            problem = f"The results could not be saved in {out}: {error.strerror}. Any earlier result there is whole."
            advice = "Make room and run the same command, which goes on from what was saved."
            raise NotSaved(f"{problem} {advice}", result) from error
        except InputError as error:  # the folder changed during the run
            raise NotSaved(str(error), result) from error
    return result


def _compare(request: Request, executor: Any, progress: bool) -> Result:
    data, out = request.load(), request.out
    prepared, tools, notes = request.prepare(data)
    parse_model_prior(request.given.get("model_prior"), [model.name for model in prepared])
    many = is_screened(prepared, request)
    audited = {model.name: model.early_record() for model in prepared if not (many and model.design)}

    def fit(chosen: list[Model], request: Request, draws: int | None = None) -> dict[str, ModelResult]:
        """Fit the models that have no saved result. With `draws`, keep only so many, and show one line for them all."""
        models = {model.name: model for model in chosen}
        keys = {name: fingerprint(model, request, tools, draws) for name, model in models.items()}
        records = {name: record for name, key in keys.items() if out and (record := saved.finished(out, key))}
        waiting = [model for model in chosen if model.name not in records]
        tasks = [(model.name, job(model, request)) for model in waiting]
        for name in () if draws else records:
            shown.say(f"{name}: finished earlier, in {out}")

        def show_share(_: str, stage: str) -> None:
            shown.update("models", stage if "compil" in stage else f"fitting {100 * len(records) // len(models)}%")

        for name, done in run_jobs(tasks, waiting, tools, request, executor, show_share if draws else shown.update):
            record = record_of(models[name], done, keys[name])
            records[name] = thinned(record, draws) if draws else record
            if out:
                saved.keep(out, keys[name], records[name])
        return records

    with Progress(shown=progress) as shown:
        shown.findings(across_models(audited, sources_of(prepared, request)), notes)
        records = screened(prepared, request, fit) if many else fit(prepared, request)
    return Result(**dict(comparison_of(prepared, records, request, run_record(request, data, tools), notes)))


def check(models: Models, data: Any = None, *, progress: bool = True, **options: Unpack[CheckKeywords]) -> Findings:
    """Check whether each model's marginal likelihood exists and can be computed, without sampling.

    A program is compiled only if its text and data do not settle the question.

    models, data, progress: These are as in `compare`.
    """
    request = make_request(models, {"data": data, **options})
    prepared, tools, notes = request.prepare(request.load())
    sources = sources_of(prepared, request)
    audits = [(model, model.audit()) for model in prepared]
    records = {model.name: model.record(audit) for model, audit in audits}
    unsettled = {model.name: model for model, audit in audits if audit.needs_compile}
    tasks = [(name, Task(check_job, (model,), request.settings.seed)) for name, model in unsettled.items()]
    with Progress(shown=progress) as shown:
        for name, done in run_tasks(tasks, len(tasks), tools, request.given.get("cores"), shown.update):
            records[name] = record_of(unsettled[name], done)
    return Findings(models=across_models(records, sources), notes=notes)


def load(folder: str | Path) -> Result | Grouped:
    """Read the results that `save` or `stancompare run` wrote into a folder."""
    record = saved.load(user_path(folder))
    return Grouped(**dict(record)) if isinstance(record, Groups) else Result(**dict(record))


def write_formula(formula: str, folder: str | Path, data: Any = None, **options: Unpack[CheckKeywords]) -> list[Path]:
    """Write a formula's Stan program and its data into a folder, as `model.stan` and `data.json`, to edit."""
    request = make_request(formula, {"data": data, **options})
    return write_new(editable_files(request.prepare(request.load())[0]), folder)


def _document(function: Callable[..., Any], keywords: Iterable[str]) -> None:
    """Show the keywords to `help` and `inspect.signature`, which do not look inside `Unpack`."""
    spell_out(function, [(name, OPTIONS[name].type, OPTIONS[name].default) for name in keywords])
    function.__doc__ = "\n".join([getdoc(function) or "", *(f"{name}: {OPTIONS[name].help}" for name in keywords)])


_document(compare, CompareKeywords.__annotations__)
_document(check, CheckKeywords.__annotations__)
