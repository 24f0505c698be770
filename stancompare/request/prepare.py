"""From what the user named to models that are ready to run. Bad input is refused here, before anything is compiled."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib import resources
from pathlib import Path
from types import MappingProxyType
from typing import Any

from stancompare.audit import Overrides
from stancompare.errors import InputError
from stancompare.formulas import (
    MOST_FORMULAS,
    Formulas,
    Regression,
    as_table,
    is_formula,
    prior_in_words,
    shown_parameters,
)
from stancompare.inputs.columns import Column
from stancompare.inputs.constants import check_constant
from stancompare.inputs.data import Data
from stancompare.inputs.feed import Matches, columns_read, feed, match_columns
from stancompare.inputs.missing import complete_rows
from stancompare.inputs.stan_data import declared_data
from stancompare.inputs.tables import Table
from stancompare.language.reader import Unreadable, read_program
from stancompare.language.source import Source, read_source, source_of
from stancompare.language.syntax import Declare, Program
from stancompare.options import Settings
from stancompare.request.draper import LikelihoodIntervals
from stancompare.request.groups import with_groups
from stancompare.request.location_scale import PARAMETERS, PRIORS, Builtin, builtin
from stancompare.request.model import Model, Observations, Shown
from stancompare.request.model_options import ModelOptions
from stancompare.stan.stanc import OldSyntax, syntax_tree
from stancompare.stan.toolchain import CMDSTAN, Toolchain, toolchain
from stancompare.tools.paths import with_home
from stancompare.wording import listed, quoted, suggestion

__all__ = ["Declared", "ModelOptions", "names_in", "prepare", "split_name", "unfed_lists"]

_NOTHING: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True)
class Declared:
    """The overrides that the user has given for a whole comparison."""

    outcome: tuple[str, ...] = ()
    shared_improper: tuple[str, ...] = ()
    trust: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Entry:
    """One model as it was named, with its options laid over the shared ones."""

    name: str
    path: Path
    family: str | None
    """Which built-in model it is, if any."""
    prior: str | None
    constants: Mapping[str, Any]
    fill: Mapping[str, str | Sequence[str]]
    data: Data
    source: Source | None
    """A formula has no program until its design is known."""
    regression: Regression | None = None
    """The formula and the family, if it was named by a formula."""
    text: str | None = None
    """The program, if it has no file."""


@dataclass(frozen=True)
class _Rows:
    """By model, the table that it is fitted to and the columns that it reads."""

    tables: Mapping[str, Table]
    columns: Mapping[str, Sequence[Column]]
    notes: Sequence[str]


def split_name(named: str | Path, folder: Path = Path()) -> tuple[str | None, str]:
    """Split `NAME=MODEL` in two. The name is None if there is none, or if the whole is a file in `folder`."""
    parts = re.fullmatch(r"(\w[\w.-]*) *= *(.+)", str(named), re.DOTALL)
    return (parts[1], parts[2]) if parts and not os.path.isfile(folder / named) else (None, str(named))


def names_in(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """List the distinct names in `"a,b"` or `["a", "b"]`."""
    items = [given] if isinstance(given, str) else given or ()
    return tuple(dict.fromkeys(name.strip() for item in items for name in item.split(",") if name.strip()))


def prepare(
    named: Sequence[str | Path],
    data: Data | None,
    *,
    column: str | None,
    prior: str | None,
    declared: Declared,
    constants: Mapping[str, Any] = _NOTHING,
    fill: Mapping[str, str | Sequence[str]] = _NOTHING,
    drop_missing: bool = False,
    per_model: Mapping[str, ModelOptions] = _NOTHING,
    formulas: Formulas | None = None,
    settings: Settings | None = None,
) -> tuple[list[Model], Toolchain, list[str]]:
    """Return the models, the toolchain that read them, and notes on the data and on options without effect.

    `data` may be None if every model has its own.
    """

    def data_of(name: str | None) -> Data:
        return per_model.get(name or "", ModelOptions()).data_beside(data, drop_missing=drop_missing)

    formulas = formulas or Formulas()
    targets = _targets(named or list(PARAMETERS), formulas, data_of)
    _check_known("--trust names", declared.trust, targets, "model")
    _check_known("A model's own options name", per_model, targets, "model")
    shared = ModelOptions(constants=constants, prior=prior, fill=fill)
    entries = [
        _entry(name, target, shared, per_model.get(name, ModelOptions()), data, drop_missing=drop_missing)
        for name, target in targets.items()
    ]
    # Without programs, bad data are refused before a toolchain is looked for, which may mean a download.
    written = [entry for entry in entries if not entry.family]
    programs = {entry.name: _program(entry) for entry in written}
    matches = {entry.name: _matches(entry, programs[entry.name], column) for entry in written}
    _check_filled(fill, per_model, matches)
    rows = _rows(entries, matches, column or _outcome_column(declared, matches), drop_missing=drop_missing)
    constant = [entry for entry in entries if not entry.regression]
    builtins = {entry.name: _builtin(entry, entry.family, rows, matches) for entry in constant if entry.family}
    notes = list(rows.notes)
    notes += [note for entry in entries if entry.family for read in rows.columns[entry.name] for note in read.notes]
    notes += [note for chosen in builtins.values() for note in chosen.far_values()]

    models = []
    bare: dict[str, Model] = {}
    for entry in entries:
        if entry.regression:
            models.append(_formula_model(entry, entry.regression, bare, formulas, rows, matches))
            continue
        if entry.family:
            models.append(_builtin_model(entry, builtins[entry.name]))
            continue
        values, remarks = _program_data(entry, programs[entry.name], rows.tables.get(entry.name), matches[entry.name])
        read = columns_read(rows.tables[entry.name], matches[entry.name], values) if matches[entry.name] else {}
        models.append(
            replace(_model(entry, declared), data=values, aliases=_aliases(entry.name, matches), columns=read)
        )
        notes += remarks

    fitted_to = {entry.name: (entry.data, rows.tables.get(entry.name)) for entry in entries}
    models = [with_groups(model, *fitted_to[model.name], settings or Settings()) for model in models]
    readable = {name: program for name, program in programs.items() if program}
    if len(readable) == len(programs):
        columns = [model.observations.sample.name for model in models if model.observations]
        _check_overrides(declared, list(readable.values()), columns)
        notes += _unused_constants(readable, constants, per_model)
    if unaffected := listed(entry.name for entry in written if entry.prior):
        notes.append(f"--prior affects only the built-in models. The priors of {unaffected} are those in the program.")
    return models, _toolchain(_environment()), list(dict.fromkeys(notes + formulas.notes))


def _targets(
    named: Sequence[str | Path], formulas: Formulas, data_of: Callable[[str | None], Data]
) -> dict[str, str | Regression]:
    """Return each model's file, built-in model or formula, by the name that it has in the results."""
    targets: dict[str, str | Regression] = {}
    regressions: dict[object, str] = {}
    for name, target in map(split_name, named):
        if is_formula(target):
            for called, regression in formulas.named(name, target, data_of(name)):
                # Formulas share some of their subsets, and a model that was there twice would count twice.
                is_repeat = regressions.setdefault(regression.key, called) in targets
                if not (is_repeat and formulas.all_subsets):
                    _check_new(called, target, targets, is_repeat and not name)
                    targets[called] = regression
            continue
        if target not in PARAMETERS and Path(target).suffix != ".stan":
            hint = " Give a data file with --data." if Path(target).is_file() else " Put a formula in quotes."
            raise InputError(f"`{target}` is neither a .stan file nor a built-in model ({listed(PARAMETERS)}).{hint}")
        _check_new(name := name or Path(target).stem, target, targets)
        targets[name] = with_home(target)
    if len(regressions) > MOST_FORMULAS:
        raise InputError(f"The formulas make {len(regressions):,} models, and the limit is {MOST_FORMULAS:,}.")
    return targets


def _check_new(name: str, target: str, targets: Collection[str], is_repeat: bool = False) -> None:
    if is_repeat:
        raise InputError(f"`{target}` is the same model as an earlier formula. Leave it out.")
    if name in targets:
        raise InputError(f"Two models would be called `{name}`. Give one another name, as in other={target}.")


def _entry(
    name: str,
    target: str | Regression,
    shared: ModelOptions,
    options: ModelOptions,
    data: Data | None,
    *,
    drop_missing: bool,
) -> _Entry:
    prior, constants = options.prior or shared.prior, {**shared.constants, **options.constants}
    if "~" in (options.prior or ""):
        raise InputError(f"A statement such as `{prior}` holds for all the formulas, so give it as the shared `prior`.")
    if prior not in (None, *PRIORS):
        raise InputError(
            f"There is no prior `{prior}`. The priors are {listed(PRIORS)}, or statements such as 'x ~ normal(0, 1)'."
        )
    for constant, value in constants.items():
        check_constant(constant, value)
    data, fill = options.data_beside(data, drop_missing=drop_missing), {**shared.fill, **options.fill}
    if isinstance(target, Regression):
        if prior != "likelihood-interval":
            return _Entry(
                name, Path(f"{target.family}.stan"), target.family, prior, constants, fill, data, None, target
            )
        if not (target.is_constant and target.family in PARAMETERS):
            raise InputError(
                f"--prior likelihood-interval is for `y ~ 1` in the normal and student_t families, which `{name}` is "
                "not. Use the default prior."
            )
        path, source = _shipped(target.family)
        return _Entry(name, path, target.family, prior, constants, fill, data, source, target)
    if target not in PARAMETERS:
        return _Entry(name, Path(target), None, prior, constants, fill, data, read_source(Path(target)))
    if prior == "jzs":
        raise InputError(f'--prior jzs is for formulas. In place of `{target}`, write a formula such as "y ~ 1".')
    path, source = _shipped(target)
    return _Entry(name, path, target, prior, constants, fill, data, source)


@cache
def _source(text: str, path: Path) -> Source:
    return source_of(text, path.name)


@cache
def _shipped(program: str) -> tuple[Path, Source]:
    path = Path(str(resources.files("stancompare.stan_models") / f"{program}.stan"))
    return path, read_source(path)


def _environment() -> tuple[object, ...]:
    """Return what chooses the toolchain, as the key under which it is remembered."""
    names = "CMDSTAN", "STANCOMPARE_CACHE", "XDG_CACHE_HOME", "PATH", "CXX", "CXXFLAGS"
    return (*map(os.environ.get, names), CMDSTAN.installed)


@lru_cache(maxsize=4)
def _toolchain(environment: tuple[object, ...]) -> Toolchain:
    return toolchain()


def _program(entry: _Entry) -> Program | None:
    assert entry.source is not None
    try:
        return read_program(syntax_tree(entry.source, _toolchain(_environment())), entry.source)
    except OldSyntax as error:
        command = f"stancompare convert {quoted(str(entry.path))}"
        raise InputError(f"{error} This command writes a converted copy of the whole program:\n  {command}") from None
    except Unreadable:
        return None


def _matches(entry: _Entry, program: Program | None, column: str | None) -> Matches:
    if entry.data.table is None:
        return {}
    if program is None:
        raise InputError(f"The data block of `{entry.name}` cannot be matched to a table. Give its data as Stan JSON.")
    if column is None and len(entry.data.candidates) == 1:
        column = entry.data.candidates[0].name
    return match_columns(program.declared("data"), entry.data.table, entry.constants, entry.fill, column)


def unfed_lists(path: str, data: Data, options: ModelOptions, column: str | None) -> list[Declare]:
    """Return the one-dimensional data of a program that neither the table nor the constants supply."""
    entry = _entry(Path(path).stem, with_home(path), options, ModelOptions(), data, drop_missing=False)
    matches = _matches(entry, program := _program(entry), column)
    lists = [node for node in program.declared("data") if node.sized.type.rank == 1] if program else []
    # A table's only column is offered to any list, but labels under another name were not meant as its values.
    fed = [name for name, (read, *_) in matches.items() if read.numeric or read.logical or as_table(data).find(name)]
    return [node for node in lists if node.name not in (*fed, *options.fill, *options.constants)]


def _check_filled(shared: Iterable[str], per_model: Mapping[str, ModelOptions], matches: Mapping[str, Matches]) -> None:
    if unused := [variable for variable in shared if not any(variable in matched for matched in matches.values())]:
        raise InputError(f"--fill names {listed(unused)}, which no program of yours takes from a table.")
    for name, options in per_model.items():
        if unused := [variable for variable in options.fill if variable not in matches.get(name, {})]:
            raise InputError(f"The `fill` of `{name}` names {listed(unused)}, which it does not take from a table.")


def _outcome_column(declared: Declared, matches: Mapping[str, Matches]) -> str | None:
    """Return the column of the outcome that the user has named, which the built-in models then fit too."""
    if len(declared.outcome) != 1:
        return None
    name = declared.outcome[0]
    return next((matched[name][0].name for matched in matches.values() if name in matched), name)


def _rows(entries: list[_Entry], matches: Mapping[str, Matches], column: str | None, *, drop_missing: bool) -> _Rows:
    used: dict[str, tuple[Table, list[Column]]] = {}
    for entry in sorted(entries, key=lambda entry: bool(entry.family)):
        if entry.regression:
            table = as_table(entry.data)
            by_name = {read.name: read for read in table.columns}
            used[entry.name] = table, [by_name[name] for name in entry.regression.formula.columns]
        elif entry.family:
            table, chosen = entry.data.numeric_column(column)
            used[entry.name] = table, [chosen]
        elif entry.data.table is not None:
            used[entry.name] = entry.data.table, [read for columns in matches[entry.name].values() for read in columns]
    tables = {name: table for name, (table, _) in used.items()}
    notes = [note for table in tables.values() for note in table.notes]
    if drop_missing:
        tables, dropped = complete_rows(used, [name for name in matches if name not in used])
        notes += dropped
    return _Rows(tables, {name: columns for name, (_, columns) in used.items()}, notes)


def _builtin(entry: _Entry, family: str, rows: _Rows, matches: Mapping[str, Matches]) -> Builtin:
    (column,) = rows.columns[entry.name]
    sample = entry.data.sample_of(rows.tables[entry.name], column)
    sample = replace(sample, name=_first_name([column], matches) or sample.name)
    return builtin(family, sample, entry.prior or "default")


def _model(entry: _Entry, declared: Declared) -> Model:
    """Return the model of an entry's program, as yet without data."""
    assert entry.source is not None
    text = entry.text or entry.path.read_text(encoding="utf-8-sig", errors="replace")
    tree = syntax_tree(entry.source, _toolchain(_environment()))
    trusted = entry.name in declared.trust
    overrides = Overrides(frozenset(declared.outcome), frozenset(declared.shared_improper), trusted)
    return Model(entry.name, text, entry.source, tree, {}, overrides, entry.family or entry.path.name)


def _builtin_model(entry: _Entry, chosen: Builtin) -> Model:
    model = chosen.described(_model(entry, Declared()))
    if chosen.prior == "default":
        return model
    return replace(model, prior_in_words=None, from_likelihood=LikelihoodIntervals(chosen))


def _formula_model(
    entry: _Entry,
    regression: Regression,
    bare: dict[str, Model],
    formulas: Formulas,
    rows: _Rows,
    matches: Mapping[str, Matches],
) -> Model:
    """`bare` keeps the model of each program, without data, for the formulas that share it."""
    if entry.prior == "likelihood-interval":
        return _builtin_model(entry, _builtin(entry, regression.family, rows, matches))
    outcome = regression.formula.outcome
    name = (outcome.is_column and _first_name(list(rows.columns[entry.name][:1]), matches)) or outcome.label
    made = formulas.described(entry.name, regression, rows.tables[entry.name], entry.prior or "default", name)
    if made.program not in bare:
        bare[made.program] = _model(
            replace(entry, source=_source(made.program, entry.path), text=made.program), Declared()
        )
    return replace(
        bare[made.program],
        name=entry.name,
        data=made.data,
        overrides=Overrides(frozenset([made.outcome]), made.improper),
        internal_data=frozenset(made.data),
        varied_as=made.varied_as,
        aliases={made.outcome: name},
        findings=made.findings,
        prior_in_words=prior_in_words(made.design),
        shown={declared: Shown(*how) for declared, how in shown_parameters(made.design).items()},
        observations=Observations(made.outcome, made.sample),
        design=made.design,
        rows=made.rows,
    )


def _aliases(name: str, matches: Mapping[str, Matches]) -> dict[str, str]:
    return {variable: _first_name(columns, matches) or variable for variable, columns in matches[name].items()}


def _first_name(columns: list[Column], matches: Mapping[str, Matches]) -> str | None:
    """Return the first program's name for some columns. Models are compared only if their outcomes have one name."""
    return next((name for matched in matches.values() for name in matched if matched[name] == columns), None)


def _program_data(
    entry: _Entry, program: Program | None, table: Table | None, matches: Matches
) -> tuple[Mapping[str, Any], list[str]]:
    data, constants = entry.data, entry.constants
    if program is None:
        return {**data.variables, **constants}, []
    declared, present = program.declared("data"), data.variables if table is None else table.names
    replaced = [node.name for node in declared if node.name in constants and node.name in present]
    notes = [f"The constant `{name}` replaces the `{name}` of {data.description}." for name in replaced]
    if table is None:
        return declared_data(program, {**data.variables, **constants}, data.description), notes
    given, remarks = feed(declared, table, matches, constants)
    return declared_data(program, given, data.description, table, matches), notes + remarks


def _check_overrides(declared: Declared, programs: list[Program], columns: list[str]) -> None:
    variables = [node.name for program in programs for node in program.declared("data")]
    parameters = [node.name for program in programs for node in program.declared("parameters")]
    _check_known("--outcome names", declared.outcome, variables + columns, "data variable")
    _check_known("--shared-improper names", declared.shared_improper, parameters, "parameter")


def _unused_constants(
    programs: Mapping[str, Program], shared: Mapping[str, Any], per_model: Mapping[str, ModelOptions]
) -> list[str]:
    variables = {name: [node.name for node in program.declared("data")] for name, program in programs.items()}
    every = [variable for names in variables.values() for variable in names]
    notes = [
        f"The constant `{name}` has no effect: no program of yours declares it as data.{suggestion(name, every)}"
        for name in shared
        if name not in every
    ]
    for model, options in per_model.items():
        known = variables.get(model, [])
        notes += [
            f"The constant `{name}` has no effect on `{model}`, which does not take it.{suggestion(name, known)}"
            for name in options.constants
            if name not in known
        ]
    return notes


def _check_known(opening: str, given: Iterable[str], known: Collection[str], kind: str) -> None:
    if unknown := [name for name in given if name not in known]:
        there = f" There are {listed(known)}." if known else ""
        raise InputError(f"{opening} {listed(unknown)}, but there is no such {kind}.{there}")
