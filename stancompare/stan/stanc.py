"""Parse a program with stanc, Stan's compiler."""

import os
import re
import subprocess
import tempfile
from functools import lru_cache
from pathlib import Path

from stancompare.errors import InputError, StancompareError
from stancompare.language.source import Source
from stancompare.stan.toolchain import Toolchain

_ERROR = re.compile(r"^\w+ error in '[^']*', line (\d+)", re.MULTILINE)
_TYPE = (
    r"\b(int|real|(row_)?vector|matrix|simplex|unit_vector|(positive_)?ordered|(cov|corr)_matrix|cholesky_factor_\w+)"
)
_OLD_SYNTAX = {
    "a comment that starts with `#`": r"#",
    "`<-` for assignment": r"(^|[;{})]|\belse)\s*\w+\s*(\[.*\])?\s*<-",
    "an array without the word `array`": (
        rf"{_TYPE}\s*(<[^;]*>)?\s*(\[[^;]*\])?\s*\b\w+\s*\[|\b(int|real|(row_)?vector|matrix)\s*\[[\s,]*\]"
    ),
    "a function that Stan has removed": (
        r"\b(increment_log_prob|get_lp|if_else|fabs|cov_exp_quad)\s*\(|\b\w+_cdf\s*\([^|;]*,[^|;]*;"
    ),
}


class OldSyntax(InputError):
    """The program has syntax that Stan read up to version 2.32."""


def syntax_tree(source: Source, toolchain: Toolchain) -> str:
    """Return the program's typed tree as an s-expression. An error in it is reported at the user's own line."""
    return _syntax_tree(source, toolchain.stanc)


@lru_cache(maxsize=64)
def _syntax_tree(source: Source, stanc: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.stan")
        path.write_text(source.text, encoding="utf-8")
        command = [str(stanc), "--debug-decorated-ast", "-o", os.devnull, str(path)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if not done.returncode:
        return done.stdout
    error = _ERROR.search(done.stderr)
    if error is None:
        raise StancompareError(f"stanc failed: {done.stderr.strip()}")
    at = min(int(error[1]), len(source.lines))
    excerpt = "\n".join(f"{line.number:6}: {line.text}" for line in source.lines[max(0, at - 2) : at])
    reason = re.split(r"^ +-{20,}\n", done.stderr[error.start() :], maxsplit=2, flags=re.MULTILINE)[-1].strip()
    line = source.lines[at - 1]
    message = f"Stan cannot read {line.file}, line {line.number}:\n{excerpt}\n{reason}"
    if form := _old_form(line.text, reason, source):
        raise OldSyntax(f"{message}\nThis line has {form}. That is old syntax, which Stan has refused since 2.33.")
    raise InputError(message)


def _old_form(refused_line: str, reason: str, source: Source) -> str | None:
    """Name the old syntax in a line that stanc refused, if there is any."""
    code = re.sub(r'"[^"]*"', "", refused_line)
    for form, pattern in _OLD_SYNTAX.items():
        if re.search(pattern, code):
            return form
    # Today's Stan has such names too, as in `poisson_log`, so stanc must have complained of this very name.
    called = re.findall(r"(?<![~\w])(?<!~ )(\w+_log)\s*\(", code)
    defined = [name for name in re.findall(r"~\s*(\w+)", code) if re.search(rf"real\s+{name}_log\b", source.text)]
    if any(name in reason for name in called + defined):
        return "a density whose name ends in `_log`"
    return None
