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
    raise InputError(f"Stan cannot read {line.file}, line {line.number}:\n{excerpt}\n{reason}")
