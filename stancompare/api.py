"""`compare`, `plan`, `check` and `load`, which the command line and Python scripts both call.

Each imports the scientific libraries only when it is called, so that a worker can start before that.
"""

from collections.abc import Callable, Iterable
from inspect import getdoc
from pathlib import Path
from typing import Any, Unpack, overload

import stancompare
from stancompare.errors import InputError
from stancompare.options import OPTIONS, CheckKeywords, CompareKeywords, Models, PlanKeywords, spell_out
from stancompare.run.worker import warm_up
from stancompare.tools.files import write_new
from stancompare.tools.paths import user_path


# fmt: off
@overload
def compare(
    models: Models = None, data: Any = None, *, by: None = None,
    executor: Any = None, progress: bool = True, **options: Unpack[CompareKeywords],
) -> "stancompare.Result": ...
@overload
def compare(
    models: Models = None, data: Any = None, *, by: str,
    executor: Any = None, progress: bool = True, **options: Unpack[CompareKeywords],
) -> "stancompare.Grouped": ...
def compare(
    models: Models = None, data: Any = None, *, by: str | None = None,
    executor: Any = None, progress: bool = True, **options: Unpack[CompareKeywords],
) -> "stancompare.Result | stancompare.Grouped":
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
    from stancompare.run import calls

    return calls.compare(models, {"data": data, "by": by, **options}, executor, progress)


def plan(
    models: Models, data: Any = None, *, executor: Any = None, progress: bool = True, **options: Unpack[PlanKeywords]
) -> "stancompare.Plan":
    """Simulate whole studies from each model in turn, and count how often their Bayes factor is right.

    models, executor, progress: These are as in `compare`.
    data: The layout of the study: a pilot, or a table of predictors with no outcome.
    """
    if executor is None:
        warm_up()
    from stancompare.run import calls

    return calls.plan(models, {"data": data, **options}, executor, progress)


def check(
    models: Models, data: Any = None, *, progress: bool = True, **options: Unpack[CheckKeywords]
) -> "stancompare.Findings":
    """Check whether each model's marginal likelihood exists and can be computed, without sampling.

    A program is compiled only if its text and data do not settle the question.

    models, data, progress: These are as in `compare`.
    """
    from stancompare.run import calls

    return calls.check(models, {"data": data, **options}, progress)


def load(folder: str | Path) -> "stancompare.Result | stancompare.Grouped | stancompare.Plan":
    """Read the results that `save` or a command wrote into a folder."""
    from stancompare.output import saved
    from stancompare.records import Groups, Planning
    from stancompare.result import Grouped, Plan, Result

    record = saved.load(user_path(folder))
    if isinstance(record, Planning):
        return Plan(**dict(record))
    return Grouped(**dict(record)) if isinstance(record, Groups) else Result(**dict(record))


def write_formula(formula: str, folder: str | Path, data: Any = None, **options: Unpack[CheckKeywords]) -> list[Path]:
    """Write a formula's Stan program and its data into a folder, as `model.stan` and `data.json`, to edit."""
    from stancompare.formulas import editable_files
    from stancompare.request import make_request

    request = make_request(formula, {"data": data, **options})
    model, *others = request.prepare(request.load())[0]
    if others or model.design is None:
        raise InputError('Give one formula, such as "y ~ x", in one family and with the default or the jzs prior.')
    return write_new(editable_files(model.design, model.data), folder)


def _document(function: Callable[..., Any], keywords: Iterable[str]) -> None:
    """Show the keywords to `help` and `inspect.signature`, which do not look inside `Unpack`."""
    spell_out(function, [(name, OPTIONS[name].type, OPTIONS[name].default) for name in keywords])
    function.__doc__ = "\n".join([getdoc(function) or "", *(f"{name}: {OPTIONS[name].help}" for name in keywords)])


_document(compare, CompareKeywords.__annotations__)
_document(plan, PlanKeywords.__annotations__)
_document(check, CheckKeywords.__annotations__)
