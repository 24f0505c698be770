"""The command line: a thin layer over the Python calls, which it imports only when a command runs."""

import sys
import traceback
from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

import stancompare
from stancompare.errors import InputError, NotSaved, StancompareError
from stancompare.tools.paths import user_path
from stancompare.wording import printable, say

if TYPE_CHECKING:
    from stancompare.records import ModelResult


class Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Typer's complaints quote the arguments, which may be the names of any files."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := vars(error).get("message"), str):
                vars(error)["message"] = printable(message)
            raise


app = typer.Typer(
    cls=Commands,
    help="Bayes factors for Stan programs, right to within their stated error or withheld.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


class Format(StrEnum):
    html = "html"
    pdf = "pdf"


def option(help: str, panel: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, rich_help_panel=panel, metavar=metavar, show_default=False)


def switch(name: str, help: str, panel: str | None = None) -> Any:
    return typer.Option(name, help=help, rich_help_panel=panel, metavar="")  # else it seems to take a <bool>


DATA, PRIORS, WORD, COMPUTING, OUTPUT = "Data", "Priors", "Your word", "Computing", "Output"
Models = Annotated[
    list[str] | None,
    typer.Argument(
        help="Stan programs, the built-in normal and student_t (the default), or a .toml file.", show_default=False
    ),
]
Data = Annotated[Path | None, option("A table, or Stan JSON.", DATA, "FILE")]
Sheet = Annotated[str | None, option("The sheet of an Excel file.", DATA, "NAME")]
Column = Annotated[str | None, option("The column that the built-in models fit.", DATA, "NAME")]
Constants = Annotated[
    list[str] | None,
    typer.Option(
        "--set", help="A constant in the data.", rich_help_panel=DATA, metavar="NAME=VALUE", show_default=False
    ),
]
Fill = Annotated[list[str] | None, option("The columns that fill a program's variable.", DATA, "NAME=COLUMN,...")]
DropMissing = Annotated[bool, switch("--drop-missing", "Leave out rows with missing values.", DATA)]
Outcome = Annotated[list[str] | None, option("Which data are the outcome.", WORD, "NAME")]
Shared = Annotated[list[str] | None, option("Improper priors that all models share.", WORD, "NAME,...")]
Trust = Annotated[list[str] | None, option("Vouch for a program that is unverified.", WORD, "MODEL")]
Json = Annotated[bool, switch("--json", "Print the results as JSON.", OUTPUT)]


@app.command()
def run(
    context: typer.Context,
    models: Models = None,
    data: Data = None,
    example: Annotated[str | None, option("Shipped data: nb10 or speeds.", DATA, "NAME")] = None,
    sheet: Sheet = None,
    column: Column = None,
    constants: Constants = None,
    fill: Fill = None,
    drop_missing: DropMissing = False,
    by: Annotated[str | None, option("Compare within each group of this column.", DATA, "COLUMN")] = None,
    fit: Annotated[
        list[str] | None, option("Existing draws of a model, which is then not sampled.", DATA, "NAME=PATH")
    ] = None,
    prior: Annotated[str | None, option("Of the built-ins: default or likelihood-interval.", PRIORS, "NAME")] = None,
    vary: Annotated[list[str] | None, option("Refit at other values of a constant.", PRIORS, "NAME=V1,V2")] = None,
    model_prior: Annotated[str | None, option("equal (the default), occam, or a=1,b=3.", PRIORS, "PRIOR")] = None,
    average: Annotated[list[str] | None, option("Quantities to average over the models.", PRIORS, "NAME,...")] = None,
    outcome: Outcome = None,
    shared_improper: Shared = None,
    trust: Trust = None,
    seed: Annotated[int | None, option("Of all random numbers (1).", COMPUTING, "N")] = None,
    effort: Annotated[str | None, option("quick, standard (the default) or thorough.", COMPUTING, "LEVEL")] = None,
    target_mcse: Annotated[
        float | None, option("The error to aim for in a log evidence (0.01).", COMPUTING, "X")
    ] = None,
    chains: Annotated[int | None, option("Chains for each model (4).", COMPUTING, "N")] = None,
    warmup: Annotated[int | None, option("Warm-up iterations a chain (1000).", COMPUTING, "N")] = None,
    draws: Annotated[int | None, option("Draws a chain (1000).", COMPUTING, "N")] = None,
    adapt_delta: Annotated[float | None, option("Target acceptance rate (0.8).", COMPUTING, "X")] = None,
    max_treedepth: Annotated[int | None, option("Largest tree depth (10).", COMPUTING, "N")] = None,
    cores: Annotated[int | None, option("Cores to use (all).", COMPUTING, "N")] = None,
    scheduler: Annotated[str | None, option("Run the jobs on this Dask scheduler.", COMPUTING, "ADDRESS")] = None,
    out: Annotated[Path | None, option("Where results go (stancompare-results).", OUTPUT, "DIR")] = None,
    report: Annotated[str | None, option("html (the default), pdf or none.", OUTPUT, "FORMAT")] = None,
    json: Json = False,
) -> None:
    """Compare models, print the results, and save them with a report."""
    from stancompare.output import saved, terminal
    from stancompare.request import comparison_file, read_comparison

    written = read_comparison(path) if (path := comparison_file(models)) else {}
    folder = user_path(out or written.get("out", "stancompare-results"))
    kind = report or written.get("report", "html")
    if kind not in ("html", "pdf", "none"):
        raise InputError(f"--report takes html, pdf or none, not `{kind}`.")
    reports = [folder / f"report.{kind}"] * (kind != "none")
    saved.check_folder(folder, reports)
    options = _options(context.params)
    options["out"] = folder

    def show(result: Any) -> None:
        view = terminal.grouped if isinstance(result, stancompare.Grouped) else terminal.comparison
        say(result.to_json(), stdout=True) if json else terminal.show(view(result))

    try:
        with _dask_client(scheduler) as executor:
            result = stancompare.compare(models, executor=executor, **options)
    except NotSaved as error:
        show(error.result)
        raise
    show(result)
    if isinstance(result, stancompare.Grouped) or not result.failed:
        say(f"Results are in {folder}")
        for path in reports:
            say(f"The report is {result.report(path)}")
    if not isinstance(result, stancompare.Grouped):
        _exit_on_failure(result.models)
    elif any(
        model.failure and not model.failure.bad_input for one in result.groups.values() for model in one.models.values()
    ):
        raise typer.Exit(1)


@app.command()
def check(
    context: typer.Context,
    models: Models = None,
    data: Data = None,
    sheet: Sheet = None,
    column: Column = None,
    constants: Constants = None,
    fill: Fill = None,
    drop_missing: DropMissing = False,
    outcome: Outcome = None,
    shared_improper: Shared = None,
    trust: Trust = None,
    json: Json = False,
) -> None:
    """Audit programs without sampling them."""
    from stancompare.output import terminal

    found = stancompare.check(models, **_options(context.params))
    say(found.to_json(), stdout=True) if json else terminal.show(terminal.checked(found))
    _exit_on_failure(found.models)


def _options(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as the options of the Python calls."""
    from stancompare.inputs.constants import parse_constant
    from stancompare.inputs.feed import parse_fill
    from stancompare.request import parse_fit, parse_varied

    own = "models", "json", "report", "scheduler"
    options = {
        name: value
        for name, value in flags.items()
        if name not in own and value is not False and value not in (None, (), [])
    }
    for flag, name, parse in (
        ("constants", "constants", parse_constant),
        ("fill", "fill", parse_fill),
        ("vary", "vary", parse_varied),
        ("fit", "fits", parse_fit),
    ):
        if flag in options:
            options[name] = dict(map(parse, options.pop(flag)))
    return options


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
    name: Annotated[str, typer.Argument(help="nb10 or speeds.")],
    folder: Annotated[Path, typer.Argument(help="Where to write its files.")],
) -> None:
    """Write an example's data and programs, to edit."""
    for path in stancompare.write_example(name, folder):
        say(path, stdout=True)
    say(f"In {folder}, run: stancompare run normal.stan student_t.stan --data data.json")


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(help="The --out folder of an earlier run.")],
    to: Annotated[Format, typer.Option(help="The report's format.")] = Format.html,
) -> None:
    """Render the report again from saved results."""
    say(stancompare.load(folder).report(folder / f"report.{to}"), stdout=True)


@app.command()
def render(
    document: Annotated[Path, typer.Argument(help="A .qmd file.")],
    to: Annotated[str | None, typer.Option(help="html, pdf or another format of Quarto's.", metavar="FORMAT")] = None,
) -> None:
    """Render a Quarto document of your own, with stancompare's Quarto and this Python."""
    stancompare.render(document, to)


@app.command()
def doctor(
    install: Annotated[bool, switch("--install", "Install and compile now, for work offline.")] = False,
) -> None:
    """Show the toolchain and the cache."""
    for name, value in stancompare.doctor(install=install).items():
        say(f"{name:13}{value}", stdout=True)


def _exit_on_failure(models: dict[str, "ModelResult"]) -> None:
    failures = {name: model.failure for name, model in models.items() if model.failure}
    for name, failure in failures.items():
        say(f"Error: {name}: {failure.message}")
    if failures:
        raise typer.Exit(2 if all(failure.bad_input for failure in failures.values()) else 1)


def main() -> None:
    try:
        app()
    except (StancompareError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Exception:
        say(traceback.format_exc())
        sys.exit(1)
