import sys
from importlib import resources

import pytest
from output.browser import visit

from stancompare.output.quarto import quarto


@pytest.mark.parametrize(
    ("name", "figures", "printed"),
    [
        ("nb10", 4, ["log Bayes factor: 18.26", "The t model earns 20.0 by fit"]),
        ("speeds", 3, ["exact -15.98020, estimated -15.98", "P(next speed is at least 20) = 0.2"]),
    ],
)
def test_a_tutorial_runs_and_renders(name, figures, printed, tmp_path, monkeypatch):
    monkeypatch.setenv("QUARTO_PYTHON", sys.executable)
    (tmp_path / f"{name}.qmd").write_bytes((resources.files("stancompare.quarto") / f"{name}.qmd").read_bytes())
    quarto()("render", f"{name}.qmd", "--no-execute-daemon", folder=tmp_path)
    seen = visit(tmp_path / f"{name}.html", tmp_path)
    assert len(seen["images"]) == figures and min(seen["images"]) > 300
    assert seen["requests"] == seen["errors"] == []
    for line in printed:
        assert line in seen["text"]
    assert "Warning" not in seen["text"]
