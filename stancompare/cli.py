"""The command line: a thin layer over the Python calls, which it imports only when a command runs."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperGroup

import stancompare
from stancompare.errors import InputError, NotSaved
from stancompare.examples import find_example
from stancompare.options import COMPUTING, OF_COMPARE, OF_PLAN, OPTIONS, OUTPUT, CheckKeywords, spell_out
from stancompare.tools.paths import user_path
from stancompare.wording import ascii_json, printable, say

if TYPE_CHECKING:
    from stancompare.records import ModelResult


class Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Make Typer's complaints printable, since they quote arguments that may be the names of any files."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := vars(error).get("message"), str):
                vars(error)["message"] = printable(message)
            raise


app = typer.Typer(
    cls=Commands,
    help="Compare Stan programs by Bayes factors and cross-validation, and withhold any number that is in doubt.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _flag(flag: str, help: str, panel: str | None = None, metavar: str = "") -> Any:
    """Describe a flag to Typer. A switch has an empty `metavar`, or it would seem to take a <bool>."""
    return typer.Option(flag, help=help, rich_help_panel=panel, metavar=metavar, show_default=False)


def _command_with(names: Iterable[str]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Make a function a command that has a flag for each of the named options."""
    flags = []
    for name in names:
        option = OPTIONS[name]
        help = option.help if option.default is None else f"{option.help} The default is {option.default}."
        if flag_type := option.written[1]:
            flags.append((name, Annotated[flag_type, _flag(option.flag, help, option.panel, option.metavar)], None))

    def command(function: Callable[..., None]) -> Callable[..., None]:
        spell_out(function, flags)
        return app.command()(function)

    return command


_MODELS = (
    'Formulas such as "y ~ x", '
    "Stan programs, the built-in models normal and student_t (the default), or one comparison file (.toml). "
    "NAME= before a model names it, as in wide=model.stan, so that one program can be listed twice."
)
_REPORT = "The report's format: html (the default), pdf or none. It goes in --out, by default stancompare-{}."
Models = Annotated[list[str] | None, typer.Argument(help=_MODELS, show_default=False)]
Scheduler = Annotated[str | None, _flag("--scheduler", "Fit the models on this Dask scheduler.", COMPUTING, "ADDRESS")]
Report = Annotated[str | None, _flag("--report", _REPORT.format("results"), OUTPUT, "FORMAT")]
PlanReport = Annotated[str | None, _flag("--report", _REPORT.format("plan"), OUTPUT, "FORMAT")]
Full = Annotated[bool, _flag("--full", "Of formulas or many models, print every table, not only the answer.", OUTPUT)]
Json = Annotated[bool, _flag("--json", "Print the results as JSON instead of tables.", OUTPUT)]


@_command_with(OF_COMPARE)
def run(
    models: Models = None,
    *,
    scheduler: Scheduler = None,
    report: Report = None,
    full: Full = False,
    json: Json = False,
    **flags: Any,
) -> None:
    """Compare models by Bayes factors and cross-validation, print the results, and save them with a report."""
    result = _carry_out(stancompare.compare, models, flags, "stancompare-results", scheduler, report, json, full)
    if isinstance(result, stancompare.Grouped):
        failures = [model.failure for group in result.groups.values() for model in group.models.values()]
        raise typer.Exit(1 if any(failure and not failure.bad_input for failure in failures) else 0)
    _exit_on_failure(result.models)


@_command_with(OF_PLAN)
def plan(
    models: Models = None, *, scheduler: Scheduler = None, report: PlanReport = None, json: Json = False, **flags: Any
) -> None:
    """Simulate whole studies, to find the size at which their Bayes factor is likely to be right."""
    _carry_out(stancompare.plan, models, flags, "stancompare-plan", scheduler, report, json)


def _carry_out(
    call: Callable[..., Any],
    models: list[str] | None,
    flags: dict[str, Any],
    usual_folder: str,
    scheduler: str | None,
    report: str | None,
    json: bool,
    full: bool = False,
) -> Any:
    """Make the Python call, print its result, and write the report."""
    from stancompare.output import saved, terminal
    from stancompare.request import written_options

    options = _options(flags)
    written = written_options(models)
    folder = options["out"] = user_path(options.get("out") or written.get("out", usual_folder))
    kind = report or written.get("report", "html")
    if kind not in ("html", "pdf", "none"):
        raise InputError(f"--report takes html, pdf or none, not `{kind}`.")
    reports = [] if kind == "none" else [folder / f"report.{kind}"]
    saved.check_folder(folder, reports)

    def show(result: Any) -> None:
        if json:
            say(ascii_json(result.to_json()), stdout=True)
        elif isinstance(result, stancompare.Grouped):
            terminal.show(terminal.grouped(result))
        elif isinstance(result, stancompare.Plan):
            terminal.show(terminal.planned(result))
        else:
            terminal.show(terminal.comparison(result, full=full))

    try:
        with _dask_client(scheduler) as executor:
            result = call(models, executor=executor, **options)
    except NotSaved as error:
        show(error.result)
        raise
    show(result)
    if not (isinstance(result, stancompare.Result) and result.failed):
        say(f"Results are in {folder}")
        for path in reports:
            say(f"The report is {result.report(path)}")
    return result


@_command_with(["data", *CheckKeywords.__annotations__])
def check(models: Models = None, *, json: Json = False, **flags: Any) -> None:
    """Check whether each model's marginal likelihood exists and can be computed, without sampling."""
    from stancompare.output import terminal

    findings = stancompare.check(models, **_options(flags))
    if json:
        say(ascii_json(findings.to_json()), stdout=True)
    else:
        terminal.show(terminal.checked(findings))
    _exit_on_failure(findings.models)


def _options(flags: dict[str, Any]) -> dict[str, Any]:
    """Turn the flags that were given into keywords of the Python calls."""
    from stancompare.inputs.constants import parse_constant
    from stancompare.inputs.feed import parse_fill
    from stancompare.request import parse_fit, parse_transform, parse_varied

    pairs: dict[str, Any] = {"constants": parse_constant, "fill": parse_fill, "vary": parse_varied, "fits": parse_fit}
    pairs["transform"] = parse_transform
    given = {name: value for name, value in flags.items() if name in OPTIONS and value not in (None, (), [])}
    return {name: dict(map(pairs[name], value)) if name in pairs else value for name, value in given.items()}


def _dask_client(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install stancompare with its `dask` extra.") from None
    return Client(address, set_as_default=False)


@app.command()
def example(
    name: Annotated[str, typer.Argument(help="The example: nb10, speeds, attitude or sleepstudy.")],
    folder: Annotated[Path, typer.Argument(help="The folder to write its files into.")],
) -> None:
    """Copy an example's data and Stan programs into a folder, as a starting point for your own."""
    for path in stancompare.write_example(name, folder):
        say(path, stdout=True)
    formula = find_example(name).formula
    models = f'"{formula}" --subsets --data {name}.csv' if formula else "normal.stan student_t.stan --data data.json"
    say(f"In {folder}, run: stancompare run {models}")


@_command_with(["data", "example", "sheet", "drop_missing", "family", "effect_scale", "prior"])
def write(
    formula: Annotated[str, typer.Argument(help='A formula, such as "y ~ x".')],
    folder: Annotated[Path, typer.Argument(help="The folder to write model.stan and data.json into.")],
    **flags: Any,
) -> None:
    """Write out a formula's Stan program and its data, to edit. No file is replaced."""
    for path in stancompare.write_formula(formula, folder, **_options(flags)):
        say(path, stdout=True)
    priors = flags["prior"] or ()
    improper = "sigma_std" if any(prior.strip().startswith("Intercept") for prior in priors) else "a_std,sigma_std"
    overrides = f" --outcome y --shared-improper {improper}" if "jzs" in priors else ""
    say(f"In {folder}, run: stancompare run model.stan --data data.json{overrides}")


@app.command()
def convert(
    program: Annotated[Path, typer.Argument(help="A Stan program with the syntax of Stan 2.32 or older.")],
    to: Annotated[Path | None, _flag("--to", "The new file, if not NAME_new.stan.", metavar="FILE")] = None,
) -> None:
    """Write a copy of an old Stan program in today's syntax. No file is replaced."""
    say(stancompare.convert(program, to), stdout=True)


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(help="The --out folder of an earlier run.")],
    to: Annotated[Literal["html", "pdf"], typer.Option(help="The report's format.")] = "html",
) -> None:
    """Render the report again from saved results."""
    say(stancompare.load(folder).report(folder / f"report.{to}"), stdout=True)


@app.command()
def predict(
    folder: Annotated[Path, typer.Argument(help="The --out folder of an earlier run.")],
    data: Annotated[Path, _flag("--data", "A table of the predictors, with a row for each prediction.", None, "FILE")],
    sheet: Annotated[str | None, _flag("--sheet", OPTIONS["sheet"].help, metavar="NAME")] = None,
    model: Annotated[
        str | None, _flag("--model", "Predict by this model, and not by the average.", None, "NAME")
    ] = None,
    report: Annotated[
        Path | None, _flag("--report", "Write a report too, ending in .html or .pdf.", None, "FILE")
    ] = None,
    json: Annotated[bool, _flag("--json", "Print the predictions as JSON instead of tables.")] = False,
    csv: Annotated[bool, _flag("--csv", "Print every row's predictions as CSV instead of tables.")] = False,
) -> None:
    """Predict the outcome at new rows from saved results, averaged over the models."""
    from stancompare.output import terminal

    result = stancompare.load(folder)
    if isinstance(result, stancompare.Grouped):
        raise InputError(f"{folder} holds a run with --by, which keeps no draws. Run the group that you need alone.")
    if isinstance(result, stancompare.Plan):
        raise InputError(f"{folder} holds a plan, which has no fit to predict from. Give the folder of a run.")
    predicted = result.predict(data, model=model, sheet=sheet)
    if json:
        say(ascii_json(predicted.to_json()), stdout=True)
    elif csv:
        say(predicted.table().to_csv(lineterminator="\n"), stdout=True, end="")
        for note in predicted.notes:
            say(note)
    else:
        terminal.show(terminal.predicted(predicted))
    if report:
        say(f"The report is {predicted.report(report)}")


@app.command()
def render(
    document: Annotated[Path, typer.Argument(help="A .qmd file.")],
    to: Annotated[str | None, _flag("--to", "html, pdf or another format of Quarto's.", metavar="FORMAT")] = None,
) -> None:
    """Render a Quarto document of your own, with stancompare's Quarto and this Python."""
    stancompare.render(document, to)


@app.command()
def doctor(
    install: Annotated[bool, _flag("--install", "Install and compile now, so that you can work offline.")] = False,
) -> None:
    """Show which CmdStan, C++ compiler and Quarto are in use, and where the cache is."""
    for name, value in stancompare.doctor(install=install).items():
        say(f"{name:13}{value}", stdout=True)


def _exit_on_failure(models: dict[str, "ModelResult"]) -> None:
    failures = {name: model.failure for name, model in models.items() if model.failure}
    for name, failure in failures.items():
        say(f"Error: {name}: {failure.message}")
    if failures:
        raise typer.Exit(2 if all(failure.bad_input for failure in failures.values()) else 1)
