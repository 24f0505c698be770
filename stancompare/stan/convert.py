"""Convert a program from Stan's old syntax, with the last version of stanc that reads it."""

import subprocess
from pathlib import Path

from stancompare.errors import InputError
from stancompare.language.source import read_source
from stancompare.stan.stanc import syntax_tree
from stancompare.stan.toolchain import toolchain
from stancompare.tools.conda_forge import Package
from stancompare.tools.paths import user_path

OLD_STANC = Package("Stan 2.32, which converts old programs,", "cmdstan 2.32.*", "stanc-2.32", only="cmdstan")


def convert(program: str | Path, to: str | Path | None = None) -> Path:
    """Write a program of the old syntax in today's, with its includes filled in, and return the new file's path.

    The new file is `to`, or else NAME_new.stan beside the program. No file is ever replaced.
    """
    old = user_path(program)
    if not old.is_file():
        raise InputError(f"There is no program {old}. Give the path of a .stan file.")
    new = old.with_name(f"{old.stem}_new.stan") if to is None else user_path(to)
    if new.exists():
        raise InputError(f"{new} already exists. Move it, or name another file with --to.")
    stanc = Path(OLD_STANC.environment()["CMDSTAN"], "bin", "stanc")
    command = [str(stanc), "--print-canonical", "--include-paths=.", f"./{old.name}"]
    done = subprocess.run(command, cwd=old.parent, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise InputError(
            f"Stan 2.32 cannot read {old} either. Correct this, and convert it again:\n{done.stderr.strip()}"
        )
    with new.open("x", encoding="utf-8") as file:
        file.write(done.stdout)
    try:
        syntax_tree(read_source(new), toolchain())
    except InputError as error:
        raise InputError(f"{new} is written, but part of it has to be changed by hand. {error}") from None
    return new
