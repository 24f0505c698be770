"""Carry out one call of `compare` or `check`, from the request to the result."""

from collections.abc import Mapping
from typing import Any

from stancompare.comparison import across_models, parse_model_prior
from stancompare.errors import InputError, NotSaved
from stancompare.options import Models
from stancompare.output import saved
from stancompare.output.progress import Progress
from stancompare.records import ModelResult
from stancompare.request import Model, Request, make_request
from stancompare.result import Findings, Grouped, Result
from stancompare.run.groups import compare_groups
from stancompare.run.schedule import comparison_of, fingerprint, job, record_of, run_jobs, run_record, sources_of
from stancompare.run.screening import is_screened, screened, thinned
from stancompare.run.tasks import check_job, run_tasks
from stancompare.run.worker import Task


def compare(models: Models, keywords: Mapping[str, Any], executor: Any, progress: bool) -> Result | Grouped:
    request = make_request(models, keywords)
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


def check(models: Models, keywords: Mapping[str, Any], progress: bool) -> Findings:
    request = make_request(models, keywords)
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
