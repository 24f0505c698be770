"""A command that cannot write all of its files says so, and leaves the disk as it was."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from processes import needs_a_small_disk

import stancompare
from stancompare.tools.files import write_whole

TABLE = "y,x\n" + "".join(f"{row**0.5},{row % 7}\n" for row in range(2000))
OLD = "data { int N; real y[N]; }\n" + "// A long comment, for a file of several pages.\n" * 400
DOCUMENT = "---\nembed-resources: true\n---\nSome words.\n"
# The disk has one page free, so the first file or the start of it can be written.
ON_A_FULL_DISK = """set -e
mkdir disk; mount -t tmpfs -o size=1m tmpfs disk; cp -r before/. disk; cd disk
head -c 4096 /dev/zero > room; head -c 2000000 /dev/zero > filler 2>/dev/null || rm room
status=0; "$@" || status=$?
rm filler; cp -r . ../after; exit $status"""


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "arguments",
    [
        ["write", "y ~ x", "new/folder", "--data", "table.csv"],
        ["example", "nb10", "."],
        ["convert", "old.stan"],
        ["report", "results"],
        ["render", "paper.qmd"],
    ],
    ids=lambda arguments: arguments[0],
)
@pytest.mark.slow
def test_a_full_disk_is_named_and_nothing_is_changed(tmp_path, arguments):
    needs_a_small_disk()
    before = tmp_path / "before"
    stancompare.load(Path(__file__).parents[1] / "output" / "saved" / "format-1").save(before / "results")
    files = {"table.csv": TABLE, "old.stan": OLD, "paper.qmd": DOCUMENT, "paper.html": "an earlier version"}
    for name, text in (files | {"results/report.html": "an earlier stancompare report"}).items():
        (before / name).write_text(text)
    command = ["unshare", "-rm", "sh", "-c", ON_A_FULL_DISK, "sh", sys.executable, "-m", "stancompare", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert contents(tmp_path / "after") == contents(before)
    assert (done.returncode, done.stdout) == (1, "")
    assert "could not be written: No space left on device" in done.stderr and done.stderr.count("\n") == 1


def test_an_interrupted_write_leaves_the_earlier_file_and_no_new_folder(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    (tmp_path / "a").write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", interrupt)
    for folder in (tmp_path, tmp_path / "new" / "folder"):
        with pytest.raises(KeyboardInterrupt):
            write_whole(folder, {"a": b"later", "b": b"more"})
    assert contents(tmp_path) == {"a": b"earlier"}
