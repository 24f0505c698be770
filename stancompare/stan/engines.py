"""Choose between the two engines: stanli, which interprets a program at once, and CmdStan, which compiles it.

The choice depends on the program, its data and the system, and never on what the cache holds.
"""

from collections.abc import Callable
from dataclasses import replace
from importlib import metadata
from typing import TypeVar

from stancompare.errors import InputError, StancompareError
from stancompare.findings import Code, Finding, finding
from stancompare.language.source import Source
from stancompare.options import EngineChoice
from stancompare.records import EngineUsed
from stancompare.stan import adapter, interpreter
from stancompare.stan.build import build, is_built, prepare
from stancompare.stan.density import Runnable
from stancompare.stan.errors import CompilerWanted, MustCompile, NoCompiler
from stancompare.stan.stanc import syntax_tree
from stancompare.stan.toolchain import Compiler, Engine, Machine

MOST_INTERPRETED_ROWS = 20_000
"""stanli unrolls a program over its data each time that it reads them, which at this size takes about a second."""

Result = TypeVar("Result")


def on_an_engine(
    job: Callable[[Machine], Result], machine: Machine, choice: EngineChoice = "auto", better_compiled: str = ""
) -> tuple[Result, EngineUsed, list[Finding]]:
    """Run the job, and from its start again on the other engine if the first will not do.

    `better_compiled` is a reason to try the compiler first.
    """
    order: list[Engine] = ["compiler", "stanli"] if better_compiled else ["stanli", "compiler"]
    failures: list[str] = []
    reason = better_compiled if choice == "auto" else "you asked for it"
    for engine in order if choice == "auto" else [choice]:
        try:
            result = job(replace(machine, engine=engine))
        except MustCompile as error:
            reason = f"stanli could not be used: {error}"
            failures.append(f"{reason}.")
        except NoCompiler as error:
            failures.append(f"No compiler can be had. {error}")
            reason = "no compiler can be had"
        else:
            if engine == "compiler":
                return result, EngineUsed(name="CmdStan", version=machine.toolchain.version, reason=reason), []
            notes = [finding(Code.NO_COMPILER, f"stanli ran this model. {text}", level="note") for text in failures]
            return result, EngineUsed(name="stanli", version=metadata.version("stanli"), reason=reason), notes
    raise StancompareError(" ".join([*failures, *([] if choice == "auto" else ["Leave out --engine."])]))


def load(source: Source, machine: Machine) -> Runnable:
    """Make a program ready to run, with the machine's engine."""
    if machine.engine == "stanli":
        return interpreter.translate(source)
    return adapter.Program(build(source.text, _compiler(machine), machine.progress))


def is_valid(source: Source, machine: Machine) -> bool:
    """Tell whether Stan accepts a program. One that has been built before needs no call of stanc."""
    compiler = machine.toolchain.compiler
    try:
        return bool((compiler and is_built(source.text, compiler)) or syntax_tree(source, machine.toolchain))
    except InputError:
        return False


def insist_on_compiler(machine: Machine, reason: str) -> None:
    """Raise `MustCompile` with this reason, unless the engine is a compiler that is ready."""
    if machine.engine == "stanli":
        raise MustCompile(reason)
    prepare(_compiler(machine), machine.progress)


def _compiler(machine: Machine) -> Compiler:
    tools = machine.toolchain
    if tools.compiler is None:
        raise NoCompiler(tools.obstacle) if tools.obstacle else CompilerWanted("A compiler has to be installed.")
    return tools.compiler
