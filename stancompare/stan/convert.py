"""Convert a program from Stan's old syntax, with the last version of stanc that reads it.

That stanc rewrites `fabs` as `abs`, and `if_else` as `? :`. Given integers, the old functions computed a real number
and the new forms give an integer, which changes a division or the choice of an overload. So such calls are made real
first. No other function that it renames changes its type.
"""

import re
import subprocess
import tempfile
from pathlib import Path

from stancompare.errors import InputError
from stancompare.language.source import read_source
from stancompare.stan.stanc import syntax_tree
from stancompare.stan.toolchain import toolchain
from stancompare.tools.conda_forge import Package
from stancompare.tools.files import write_new
from stancompare.tools.paths import user_path

OLD_STANC = Package("Stan 2.32, which converts old programs,", "cmdstan 2.32.*", "stanc-2.32", only="cmdstan")

_INCLUDE = r'#include\s+(?:"([^"\n]*)"|<([^>\n]*)>|(\S+))'
_NOT_CODE = re.compile(rf'{_INCLUDE}|"[^"\n]*"|(?://|#)[^\n]*|/\*.*?\*/', re.DOTALL)
_CALL = re.compile(r"\b(fabs|if_else)\(")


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
    with tempfile.TemporaryDirectory(prefix="stancompare-") as name:
        stanc = _OldStanc(Path(name))
        whole = stanc.run(stanc.copy(old, old.parent), "--auto-format", "--canonicalize=includes")
        if not whole.returncode:
            whole = stanc.read(_keeping_reals(whole.stdout, stanc), "--print-canonical")
    if whole.returncode:
        raise InputError(
            f"Stan 2.32 cannot read {old} either. Correct this, and convert it again:\n{whole.stderr.strip()}"
        )
    write_new({new.name: whole.stdout}, new.parent)
    try:
        syntax_tree(read_source(new), toolchain())
    except InputError as error:
        raise InputError(f"{new} is written, but part of it has to be changed by hand. {error}") from None
    return new


class _OldStanc:
    """Stan 2.32, working on copies in a scratch folder."""

    def __init__(self, folder: Path) -> None:
        self.program = Path(OLD_STANC.environment()["CMDSTAN"], "bin", "stanc")
        self.folder = folder
        self.copies: dict[Path, str] = {}

    def copy(self, path: Path, includes: Path) -> str:
        """Copy a file and all that it includes without byte-order marks, which stanc refuses. Return the new name."""

        def to_copy(match: re.Match[str]) -> str:
            included = match[1] or match[2] or match[3]
            is_there = included and (includes / included).is_file()
            return f'#include "{self.copy(includes / included, includes)}"' if is_there else match[0]

        if path not in self.copies:
            name = self.copies[path] = f"./{len(self.copies)}/{path.name}"
            (self.folder / name).parent.mkdir()
            (self.folder / name).write_text(_NOT_CODE.sub(to_copy, path.read_text("utf-8-sig", "replace")), "utf-8")
        return self.copies[path]

    def run(self, name: str, *options: str) -> subprocess.CompletedProcess[str]:
        command = [str(self.program), *options, "--include-paths=.", name]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, encoding="utf-8", errors="replace")
        done.stderr = re.sub(r"'(\./)+\d+/", "'", done.stderr)  # the user knows the files by their own names
        return done

    def read(self, text: str, option: str = "--info") -> subprocess.CompletedProcess[str]:
        (self.folder / "program.stan").write_text(text, "utf-8")
        return self.run("program.stan", option)


def _keeping_reals(text: str, stanc: _OldStanc) -> str:
    """Make each `fabs` and `if_else` of integers real, in a formatted program. Inner calls come first."""
    for call in reversed(list(_CALL.finditer(_code(text)))):
        start, end = call.start(), _closed(_code(text), call.end())
        before, written, after = text[:start], text[start:end], text[end:]
        # An array is no condition, and stanc's complaint about one names its type.
        probe = f"({{{written.replace('fabs', 'abs', 1) if call[1] == 'fabs' else written}}} ? 0 : 0)"
        integers = re.search(r"found type=array\[(,*)\]\s+int\b", stanc.read(before + probe + after).stderr)
        if not integers:
            continue
        real = before + (f"pow({written}, 1)" if integers[1] else f"(1.0 * {written})") + after
        if not stanc.read(real).returncode:
            text = real
        # Where an integer is needed, as in an index, old Stan rounded the real number back. It did so after dividing.
        elif _is_beside_a_division(_code(before), _code(after)):
            raise InputError(
                f"`{' '.join(written.split())}` stands beside a division where Stan needs an integer. Old Stan did not "
                "round its quotient at once, and today's would. Write it with `? :` by hand, and convert it again."
            )
    return text


def _code(text: str) -> str:
    """Blank out the comments and strings, so that the rest keeps its place."""
    return _NOT_CODE.sub(lambda match: " " * len(match[0]), text)


def _closed(code: str, start: int) -> int:
    """Return the place just after the `)` that closes a bracket opened before `start`."""
    end, depth = start, 1
    while depth:
        depth += (code[end] == "(") - (code[end] == ")")
        end += 1
    return end


def _is_beside_a_division(before: str, after: str) -> bool:
    """Tell whether the index, or else the statement, that holds the place between two pieces of code has a `/`."""
    code, removed = f"{before}@{after}", 1
    while removed:
        code, removed = re.subn(r"\[[^][@]*\]|\{[^{};@]*\}", "", code)
    return any("@" in part and "/" in part for part in re.split(r"[][{};]", code))
