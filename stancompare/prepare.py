"""From what the user named to models that are ready to run. Bad input is refused here, before anything is compiled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path

from stancompare.audit.doubts import listed
from stancompare.audit.verdict import Word
from stancompare.errors import InputError
from stancompare.inputs.data import Data
from stancompare.inputs.stan_data import declared_data
from stancompare.model import Model
from stancompare.priors.builtin import PARAMETERS, PRIORS, builtin
from stancompare.stan.source import read_source
from stancompare.stan.stanc import syntax_tree
from stancompare.stan.toolchain import Toolchain, toolchain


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
    named: Sequence[str | Path], data: Data, *, column: str | None, prior: str | None, declared: Declared
) -> tuple[list[Model], Toolchain, list[str]]:
    """The models, the toolchain that read them, and notes on options that had no effect."""
    if prior not in (None, *PRIORS):
        raise InputError(f"There is no prior `{prior}`. The priors are {listed(PRIORS)}.")
    paths = _paths(named or list(PARAMETERS))
    families = [str(one) for one in named or PARAMETERS if one in PARAMETERS]
    # A user's one outcome is also the built-in models' column.
    column = column or (declared.outcome[0] if len(declared.outcome) == 1 else None) if families else column
    builtins = {family: builtin(family, data.sample(column), prior or "default") for family in families}
    sources = {name: read_source(path) for name, path in paths.items()}
    _known("--trust", declared.trust, paths, "model")
    tools = toolchain()

    models = []
    for name, source in sources.items():
        text = paths[name].read_text(encoding="utf-8-sig", errors="replace")
        if name in builtins:
            models.append(
                Model(name, text, source, syntax_tree(source, tools), builtins[name].data(), Word(), builtins[name])
            )
            continue
        word = Word(frozenset(declared.outcome), frozenset(declared.shared_improper), name in declared.trust)
        model = Model(name, text, source, syntax_tree(source, tools), data.variables, word)
        program = model.program()
        models.append(
            replace(model, data=declared_data(program, data.for_stan(name), data.description)) if program else model
        )

    programs = [program for model in models if not model.builtin and (program := model.program())]
    if len(programs) + len(builtins) == len(models):
        columns = [one.sample.name for one in builtins.values()]
        _known(
            "--outcome",
            declared.outcome,
            [node.name for one in programs for node in one.declared("data")] + columns,
            "data variable",
        )
        _known(
            "--shared-improper",
            declared.shared_improper,
            [node.name for one in programs for node in one.declared("parameters")],
            "parameter",
        )
    notes = []
    if prior is not None and (own := [name for name in paths if name not in builtins]):
        notes.append(f"--prior affects only the built-in models. The priors of {listed(own)} are those in the program.")
    return models, tools, notes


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


def _known(option: str, given: Iterable[str], known: Iterable[str], kind: str) -> None:
    known = list(known)
    if unknown := [name for name in given if name not in known]:
        there = f" There are {listed(known)}." if known else ""
        raise InputError(f"{option} names {listed(unknown)}, but there is no such {kind}.{there}")
