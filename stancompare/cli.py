"""The command line: a thin layer over the Python calls, which it imports only when a command runs."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import stancompare
from stancompare.errors import InputError, StancompareError

if TYPE_CHECKING:
    from stancompare.records import ModelResult

app = typer.Typer(
    help="Bayes factors for Stan programs, right to within their stated error or withheld.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


class Report(StrEnum):
    html = "html"
    pdf = "pdf"
    none = "none"


class Format(StrEnum):
    html = "html"
    pdf = "pdf"


def option(help: str, panel: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, rich_help_panel=panel, metavar=metavar, show_default=False)


DATA, WORD, SAMPLER, OUTPUT = "Data", "Your word", "Sampling", "Output"
Models = Annotated[
    list[str] | None,
    typer.Argument(help="Stan programs, or the built-in normal and student_t (the default).", show_default=False),
]
Data = Annotated[Path | None, option("A table, or Stan JSON.", DATA, "FILE")]
Column = Annotated[str | None, option("The column that the built-in models fit.", DATA, "NAME")]
Outcome = Annotated[list[str] | None, option("Which data are the outcome.", WORD, "NAME")]
Shared = Annotated[list[str] | None, option("Improper priors that all models share.", WORD, "NAME,...")]
Trust = Annotated[list[str] | None, option("Vouch for a program that is unverified.", WORD, "MODEL")]
Json = Annotated[bool, typer.Option("--json", help="Print the results as JSON.", rich_help_panel=OUTPUT)]


@app.command()
def run(
    models: Models = None,
    data: Data = None,
    example: Annotated[str | None, option("Shipped data: nb10 or speeds.", DATA, "NAME")] = None,
    column: Column = None,
    prior: Annotated[str | None, option("Of the built-ins: default or likelihood-interval.", DATA, "NAME")] = None,
    outcome: Outcome = None,
    shared_improper: Shared = None,
    trust: Trust = None,
    seed: Annotated[int | None, option("Random unless given.", SAMPLER, "N")] = None,
    target_mcse: Annotated[float | None, option("The error to aim for in a log evidence (0.01).", SAMPLER, "X")] = None,
    chains: Annotated[int | None, option("Chains for each model (4).", SAMPLER, "N")] = None,
    warmup: Annotated[int | None, option("Warm-up iterations a chain (1000).", SAMPLER, "N")] = None,
    draws: Annotated[int | None, option("Draws a chain (1000).", SAMPLER, "N")] = None,
    adapt_delta: Annotated[float | None, option("Target acceptance rate (0.8).", SAMPLER, "X")] = None,
    max_treedepth: Annotated[int | None, option("Largest tree depth (10).", SAMPLER, "N")] = None,
    cores: Annotated[int | None, option("Cores to use (all).", SAMPLER, "N")] = None,
    out: Annotated[Path, option("Where results go (stancompare-results).", OUTPUT, "DIR")] = Path(
        "stancompare-results"
    ),
    report: Annotated[Report, option("html (the default), pdf or none.", OUTPUT, "FORMAT")] = Report.html,
    json: Json = False,
) -> None:
    """Compare models, print the results, and save them with a report."""
    from stancompare.output import saved, terminal

    rendered = [] if report is Report.none else [out / f"report.{report}"]
    saved.check_folder(out, rendered)
    result = stancompare.compare(
        models,
        data,
        example=example,
        column=column,
        prior=prior,
        outcome=outcome,
        shared_improper=shared_improper,
        trust=trust,
        cores=cores,
        seed=seed,
        target_mcse=target_mcse,
        chains=chains,
        warmup=warmup,
        draws=draws,
        adapt_delta=adapt_delta,
        max_treedepth=max_treedepth,
    )
    print(result.to_json()) if json else terminal.show(terminal.comparison(result))
    result.save(out)
    _say(f"Results are in {out}")
    for path in rendered:
        _say(f"The report is {result.report(path)}")
    _exit_on_failure(result.models)


@app.command()
def check(
    models: Models = None,
    data: Data = None,
    column: Column = None,
    outcome: Outcome = None,
    shared_improper: Shared = None,
    trust: Trust = None,
    json: Json = False,
) -> None:
    """Audit programs without sampling them."""
    from stancompare.output import terminal

    found = stancompare.check(
        models, data, column=column, outcome=outcome, shared_improper=shared_improper, trust=trust
    )
    print(found.to_json()) if json else terminal.show(terminal.checked(found))
    _exit_on_failure(found.models)


@app.command()
def example(
    name: Annotated[str, typer.Argument(help="nb10 or speeds.")],
    folder: Annotated[Path, typer.Argument(help="Where to write its files.")],
) -> None:
    """Write an example's data and programs, to edit."""
    for path in stancompare.write_example(name, folder):
        print(path)
    _say(f"In {folder}, run: stancompare run normal.stan student_t.stan --data data.json")


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(help="The --out folder of an earlier run.")],
    to: Annotated[Format, typer.Option(help="The report's format.")] = Format.html,
) -> None:
    """Render the report again from saved results."""
    print(stancompare.load(folder).report(folder / f"report.{to}"))


@app.command()
def doctor(
    install: Annotated[bool, typer.Option("--install", help="Install and compile now, for work offline.")] = False,
) -> None:
    """Show the toolchain and the cache."""
    for name, value in stancompare.doctor(install=install).items():
        print(f"{name:13}{value}")


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _exit_on_failure(models: dict[str, "ModelResult"]) -> None:
    failures = {name: model.failure for name, model in models.items() if model.failure}
    for name, failure in failures.items():
        _say(f"Error: {name}: {failure.message}")
    if failures:
        raise typer.Exit(2 if all(failure.bad_input for failure in failures.values()) else 1)


def main() -> None:
    try:
        app()
    except (StancompareError, OSError) as error:
        _say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
