"""What differs between Linux, macOS and Windows: encodings, shells and paths."""

import ast
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import stancompare
from stancompare.tools.conda_forge import activation
from stancompare.wording import ascii_json, for_powershell, say

STORED = Path(__file__).parent / "output" / "saved" / "format-1"


@pytest.mark.parametrize(("encoding", "sign"), [("cp1252", "±"), ("ascii", "+/-")])
def test_a_result_prints_in_any_encoding(monkeypatch, encoding, sign):
    result = stancompare.load(STORED).model_copy(update={"notes": ["Σ ≥ 1"]})
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
    print(result)
    say("π", stdout=True)
    printed = stream.buffer.getvalue().decode(encoding)
    assert all(part in printed for part in (f" {sign} ", "-----", r"\u03a3 >= 1", r"\u03c0"))


def test_escaped_json_keeps_its_value():
    value = {"é ± Σ": "\U0001f600"}
    assert json.loads(ascii_json(json.dumps(value, ensure_ascii=False)).encode("ascii")) == value


def test_the_command_prints_valid_json_through_cp1252(tmp_path):
    (tmp_path / "modèle Σ.stan").write_text("parameters { real x; } model { x ~ std_normal(); }")
    command = [sys.executable, "-m", "stancompare", "check", "modèle Σ.stan", "--example", "speeds", "--json"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert list(json.loads(done.stdout)["models"]) == ["modèle Σ"]


@pytest.mark.parametrize(
    ("word", "written"),
    [
        (r"C:\data\a.csv", r"C:\data\a.csv"),
        ("y~`a b`+(1|$g)", "'y~`a b`+(1|$g)'"),
        ("a=1,2", "'a=1,2'"),
        ("it's\u2019", "'it''s\u2019\u2019'"),
    ],
)
def test_words_for_powershell(word, written):
    assert for_powershell(word) == written


def test_a_package_is_activated_in_a_path_with_a_space(tmp_path):
    prefix = tmp_path / "my cache"
    (scripts := prefix / "etc" / "conda" / "activate.d").mkdir(parents=True)
    (scripts / "tool.sh").write_text(f"echo activating\nexport TOOL={prefix / 'tool'}\n", "utf-8")
    (scripts / "tool.bat").write_text(f"echo activating\nset TOOL={prefix / 'tool'}\n", "utf-8")
    variables = activation(prefix)
    assert variables["TOOL"] == str(prefix / "tool") and not {"PWD", "PYTHON"} & set(variables)
    folders = set(map(Path, variables["PATH"].split(os.pathsep)))
    assert prefix / "bin" in folders and all(folder.is_relative_to(prefix) for folder in folders)


def test_every_text_has_an_explicit_encoding():
    """The default is UTF-8 on Linux and macOS, and a legacy code page on Windows."""
    found = []
    for path in Path(stancompare.__file__).parent.rglob("*.py"):
        for call in (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call)):
            method, keywords = getattr(call.func, "attr", ""), {keyword.arg for keyword in call.keywords}
            mode = getattr(call.args[0], "value", "b") if call.args else "b"
            is_text = (method, len(call.args)) in (("read_text", 0), ("write_text", 1))
            is_text |= method == "open" and mode in ("r", "w", "a")
            is_text |= ast.unparse(call.func).startswith("subprocess.") and "text" in keywords
            found += [f"{path.name}:{call.lineno}"] if is_text and "encoding" not in keywords else []
    assert found == []


def test_the_hosted_workflow_runs_the_readmes_commands():
    root = Path(__file__).parents[1]
    commands = [line for line in (root / "README.md").read_text("utf-8").splitlines() if " -m venv " in line]
    workflow = (root / ".github" / "workflows" / "readme.yml").read_text("utf-8")
    assert len(commands) == 4 and all(f"run: {command}\n" in workflow for command in commands)
