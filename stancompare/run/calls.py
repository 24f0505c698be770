"""Carry out one call of `compare`, `plan` or `check`, from the request to the result."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stancompare.comparison import across_models
from stancompare.errors import InputError, NotSaved, StancompareError
from stancompare.inputs.data import Data, load_data
from stancompare.options import OF_PLAN, Models
from stancompare.output import saved
from stancompare.output.progress import Progress
from stancompare.request import MOST_GROUPS, Request, make_request
from stancompare.result import Findings, Grouped, Plan, Result
from stancompare.run.data_sets import DataSets
from stancompare.run.schedule import record_of, run_record, sources_of
from stancompare.run.tasks import check_job, run_tasks
from stancompare.run.worker import Task


def compare(models: Models, keywords: Mapping[str, Any], executor: Any, progress: bool) -> Result | Grouped:
    request = make_request(models, keywords)
    out, by = request.out, request.given.get("by")
    if out:
        saved.check_folder(out, [out / saved.TABLE] if by else [])
    result = _compared(request, by, executor, progress)
    if out and (isinstance(result, Grouped) or not result.failed):
        _save(result, out)
    return result


def plan(models: Models, keywords: Mapping[str, Any], executor: Any, progress: bool) -> Plan:
    from stancompare.run.plans import planned  # with the estimators, which a comparison leaves to its workers

    request = make_request(models, keywords, OF_PLAN)
    if request.out:
        saved.check_folder(request.out, [])
    with Progress(shown=progress) as shown:
        result = Plan(**dict(planned(request, executor, shown)))
    if request.out:
        _save(result, request.out)
    return result


def _save(result: Result | Grouped | Plan, out: Path) -> None:
    try:
        result.save(out)
    except OSError as error:
        problem = f"The results could not be saved in {out}: {error.strerror}. Any earlier result there is whole."
        advice = "Make room and run the same command, which goes on from what was saved."
        raise NotSaved(f"{problem} {advice}", result) from error
    except InputError as error:  # the folder changed during the run
        raise NotSaved(str(error), result) from error


def _compared(request: Request, by: str | None, executor: Any, progress: bool) -> Result | Grouped:
    if by and (request.given.get("fits") or any(options.data is not None for options in request.per_model.values())):
        raise InputError("--by fits all models to one table, so it takes no existing fit and no model's own data.")
    data = request.load()
    parts: Mapping[str, Data | None] = _groups(request, data or load_data(None), by) if by else {"": data}
    with Progress(shown=progress) as shown:
        sets = DataSets(request, parts, shown)
        largest = sets.audit_largest()
        sets.compare(run := run_record(request, data, sets.tools), executor)
    if not by:
        return Result(**dict(sets.done[""]))
    return Grouped(
        by=by,
        labels=list(parts),
        groups={label: sets.done[label] for label in parts if label in sets.done},
        refused={label: _explained(sets.errors[label]) for label in parts if label in sets.errors},
        programs={model.name: model.text for model in largest},
        run=run,
    )


def _groups(request: Request, data: Data, by: str) -> dict[str, Data]:
    parts = data.groups(by, drop_missing=request.given.get("drop_missing") or False)
    if len(parts) > MOST_GROUPS:
        raise InputError(f"`{by}` has {len(parts):,} groups, and the limit is {MOST_GROUPS:,}. Is it the right column?")
    return parts


def _explained(error: Exception) -> str:
    return str(error) if isinstance(error, StancompareError) else f"{type(error).__name__}: {error}"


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
