"""From what the user named to models that are ready to run. Bad input is refused here, before anything is compiled."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib import resources
from pathlib import Path
from types import MappingProxyType
from typing import Any

from stancompare.audit import Overrides
from stancompare.errors import InputError
from stancompare.inputs.columns import Column
from stancompare.inputs.constants import check_constant
from stancompare.inputs.data import Data
from stancompare.inputs.feed import Matches, feed, match_columns
from stancompare.inputs.missing import complete_rows
from stancompare.inputs.stan_data import declared_data
from stancompare.inputs.tables import Table
from stancompare.language.reader import Unreadable, read_program
from stancompare.language.source import Source, read_source
from stancompare.language.syntax import Program
from stancompare.request.location_scale import PARAMETERS, PRIORS, Builtin, builtin
from stancompare.request.model import Model
from stancompare.request.model_options import ModelOptions
from stancompare.stan.stanc import syntax_tree
from stancompare.stan.toolchain import Toolchain, toolchain
from stancompare.wording import listed, suggestion

__all__ = ["Declared", "ModelOptions", "names_in", "prepare"]

_NOTHING: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True)
class Declared:
    """The user's word on a comparison."""

    outcome: tuple[str, ...] = ()
    shared_improper: tuple[str, ...] = ()
    trust: tuple[str, ...] = ()


def names_in(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """`"a,b"` or `["a", "b"]`."""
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
) -> tuple[list[Model], Toolchain, list[str]]:
    """The models, the toolchain that read them, and notes on how the data were read and on options without effect.

    `data` may be None if every model has its own.
    """
    paths = _paths(named or list(PARAMETERS))
    families = [str(one) for one in named or PARAMETERS if one in PARAMETERS]
    _known("--trust", declared.trust, paths, "model")
    _known("A model's own options", per_model, paths, "model", verb="name")
    options = {name: per_model.get(name, ModelOptions()) for name in paths}
    priors = {name: _prior(own.prior or prior) for name, own in options.items()}
    given = {name: {**constants, **own.constants} for name, own in options.items()}
    for name, value in (pair for own in given.values() for pair in own.items()):
        check_constant(name, value)
    datas = {name: own.data_beside(data, drop_missing=drop_missing) for name, own in options.items()}
    sources = {name: read_source(path) for name, path in paths.items()}

    # Without programs, bad data are refused before a toolchain is looked for, which may mean a download.
    programs = {name: _read(source, _setting())[1] for name, source in sources.items() if name not in families}
    fills = {name: {**fill, **own.fill} for name, own in options.items()}
    matches = {name: _matches(name, programs[name], datas[name], given[name], fills[name], column) for name in programs}
    _check_filled(fill, options, matches)
    used = {
        name: (table, [one for columns in matches[name].values() for one in columns])
        for name in programs
        if (table := datas[name].table) is not None
    }
    for name in families:
        table, chosen = datas[name].numeric_column(column or _outcome_column(declared, matches))
        used[name] = table, [chosen]
    tables = {name: table for name, (table, _) in used.items()}
    notes = [note for table in tables.values() for note in table.notes]
    if drop_missing:
        tables, dropped = complete_rows(used, [name for name in programs if name not in used])
        notes += dropped
    builtins = {
        name: _builtin(name, datas[name], tables[name], used[name][1][0], priors[name], matches) for name in families
    }
    notes += [note for name in families for note in used[name][1][0].notes + builtins[name].far_values()]

    models = []
    for name, source in sources.items():
        text, tree = paths[name].read_text(encoding="utf-8-sig", errors="replace"), _read(source, _setting())[0]
        if name in builtins:
            model = Model(name, text, source, tree, builtins[name].data(), Overrides(), builtins[name])
            models.append(replace(model, averaged=("mu",), variable_data=False))
            continue
        values, remarks = _program_data(programs[name], datas[name], tables.get(name), matches[name], given[name])
        word = Overrides(frozenset(declared.outcome), frozenset(declared.shared_improper), name in declared.trust)
        aliases = {one: _first_name(columns, matches) or one for one, columns in matches[name].items()}
        models.append(Model(name, text, source, tree, values, word, aliases=aliases))
        notes += remarks

    readable = {name: program for name, program in programs.items() if program}
    if len(readable) == len(programs):
        _check_word(declared, list(readable.values()), [one.sample.name for one in builtins.values()])
        notes += _unused_constants(readable, constants, options)
    if own := [name for name in programs if (options[name].prior or prior) is not None]:
        notes.append(f"--prior affects only the built-in models. The priors of {listed(own)} are those in the program.")
    return models, _toolchain(_setting()), list(dict.fromkeys(notes))


def _setting() -> tuple[str | None, ...]:
    """What the choice of a toolchain rests on, as the key under which it is remembered."""
    return tuple(map(os.environ.get, ("CMDSTAN", "STANCOMPARE_CACHE", "XDG_CACHE_HOME", "PATH", "CXX", "CXXFLAGS")))


@lru_cache(maxsize=4)
def _toolchain(setting: tuple[str | None, ...]) -> Toolchain:
    return toolchain()


def _read(source: Source, setting: tuple[str | None, ...]) -> tuple[str, Program | None]:
    tree = syntax_tree(source, _toolchain(setting))
    try:
        return tree, read_program(tree, source)
    except Unreadable:
        return tree, None


def _prior(prior: str | None) -> str:
    if prior not in (None, *PRIORS):
        raise InputError(f"There is no prior `{prior}`. The priors are {listed(PRIORS)}.")
    return prior or "default"


def _matches(
    name: str,
    program: Program | None,
    data: Data,
    constants: Mapping[str, Any],
    fill: Mapping[str, Any],
    column: str | None,
) -> Matches:
    if data.table is None:
        return {}
    if program is None:
        raise InputError(f"The declarations of `{name}` cannot be matched to a table. Give its data as Stan JSON.")
    if column is None and len(data.candidates) == 1:
        column = data.candidates[0].name
    return match_columns(program.declared("data"), data.table, constants, fill, column)


def _check_filled(shared: Iterable[str], options: Mapping[str, ModelOptions], matches: Mapping[str, Matches]) -> None:
    if unused := [one for one in shared if not any(one in own for own in matches.values())]:
        raise InputError(f"--fill names {listed(unused)}, which no program of yours takes from a table.")
    for name, own in options.items():
        if unused := [one for one in own.fill if one not in matches.get(name, {})]:
            raise InputError(f"The `fill` of `{name}` names {listed(unused)}, which it does not take from a table.")


def _outcome_column(declared: Declared, matches: Mapping[str, Matches]) -> str | None:
    """A user's one outcome is also the built-in models' column."""
    if len(declared.outcome) != 1:
        return None
    name = declared.outcome[0]
    return next((own[name][0].name for own in matches.values() if name in own), name)


def _builtin(
    family: str, data: Data, table: Table, column: Column, prior: str, matches: Mapping[str, Matches]
) -> Builtin:
    sample = data.sample_of(table, column)
    return builtin(family, replace(sample, name=_first_name([column], matches) or sample.name), prior)


def _first_name(columns: list[Column], matches: Mapping[str, Matches]) -> str | None:
    """Models are compared only if their outcomes have one name, so columns go by the first program's name for them."""
    return next((name for own in matches.values() for name, theirs in own.items() if theirs == columns), None)


def _program_data(
    program: Program | None, data: Data, table: Table | None, matches: Matches, constants: Mapping[str, Any]
) -> tuple[Mapping[str, Any], list[str]]:
    if program is None:
        return {**data.variables, **constants}, []
    declared = program.declared("data")
    present = data.variables if table is None else table.names
    notes = [
        f"The constant `{one.name}` replaces the `{one.name}` of {data.description}."
        for one in declared
        if one.name in constants and one.name in present
    ]
    if table is None:
        return declared_data(program, {**data.variables, **constants}, data.description), notes
    given, remarks = feed(declared, table, matches, constants)
    return declared_data(program, given, data.description, table, matches), notes + remarks


def _check_word(declared: Declared, programs: list[Program], columns: list[str]) -> None:
    variables = [node.name for one in programs for node in one.declared("data")]
    parameters = [node.name for one in programs for node in one.declared("parameters")]
    _known("--outcome", declared.outcome, variables + columns, "data variable")
    _known("--shared-improper", declared.shared_improper, parameters, "parameter")


def _unused_constants(
    programs: Mapping[str, Program], shared: Mapping[str, Any], options: Mapping[str, ModelOptions]
) -> list[str]:
    variables = {name: [node.name for node in program.declared("data")] for name, program in programs.items()}
    every = [variable for own in variables.values() for variable in own]
    notes = [
        f"The constant `{name}` has no effect: no program of yours declares it as data.{suggestion(name, every)}"
        for name in shared
        if name not in every
    ]
    for model, own in options.items():
        known = variables.get(model, [])
        notes += [
            f"The constant `{name}` has no effect on `{model}`, which does not take it.{suggestion(name, known)}"
            for name in own.constants
            if name not in known
        ]
    return notes


def _paths(named: Sequence[str | Path]) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for one in named:
        path = Path(str(resources.files("stancompare.stan_models") / f"{one}.stan")) if one in PARAMETERS else Path(one)
        if path.suffix != ".stan":
            hint = " Give a data file with --data." if path.is_file() else ""
            raise InputError(f"`{one}` is neither a .stan file nor a built-in model ({listed(PARAMETERS)}).{hint}")
        if path.stem in paths:
            raise InputError(
                f"Two models would be called `{path.stem}`, since a program's name is its file's. Rename one."
            )
        paths[path.stem] = path
    return paths


def _known(option: str, given: Iterable[str], known: Iterable[str], kind: str, verb: str = "names") -> None:
    known = list(known)
    if unknown := [name for name in given if name not in known]:
        there = f" There are {listed(known)}." if known else ""
        raise InputError(f"{option} {verb} {listed(unknown)}, but there is no such {kind}.{there}")
