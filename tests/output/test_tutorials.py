import sys
import venv
from importlib import resources

import pypdf
import pytest
from output.browser import visit

import stancompare


@pytest.mark.parametrize(
    ("name", "figures", "printed"),
    [
        ("nb10", 4, ["log Bayes factor: 18.26", "The t model earns 20.0 by fit"]),
        ("speeds", 3, ["exact -15.98020, estimated -15.98", "P(next speed is at least 20) = 0.2"]),
        ("regression", 2, ["very strongly favour including `complaints`", "cannot tell the families apart"]),
        ("slopes", 1, ["favour including `(Days | Subject)`", "cor(1, Days | Subject)"]),
        ("planning", 4, ["The smallest size tried", "pass the test of calibration"]),
    ],
)
@pytest.mark.slow
def test_a_tutorial_runs_and_renders(name, figures, printed, tmp_path):
    (tmp_path / f"{name}.qmd").write_bytes((resources.files("stancompare.quarto") / f"{name}.qmd").read_bytes())
    stancompare.render(tmp_path / f"{name}.qmd")
    seen = visit(tmp_path / f"{name}.html", tmp_path)
    assert len(seen["images"]) == figures and min(seen["images"]) > 300
    assert seen["requests"] == seen["errors"] == []
    for line in printed:
        assert line in seen["text"]
    assert "Warning" not in seen["text"]


@pytest.mark.slow
def test_a_document_of_ones_own_runs_in_this_python(cli, tmp_path):
    (tmp_path / "my paper.qmd").write_text("```{python}\nimport sys\nprint(len(sys.prefix) * 1001)\n```\n")
    done = cli("render", "my paper.qmd", "--to", "pdf", cwd=tmp_path)
    assert (done.returncode, "my paper.pdf" in done.stderr) == (0, True), done.stderr
    assert str(len(sys.prefix) * 1001) in pypdf.PdfReader(tmp_path / "my paper.pdf").pages[0].extract_text()


@pytest.mark.slow
def test_a_document_that_cannot_be_rendered_says_why(tmp_path):
    with pytest.raises(stancompare.InputError, match=r"no document .*paper\.qmd"):
        stancompare.render(tmp_path / "paper.qmd")
    (tmp_path / "paper.qmd").write_text("{{< include absent.qmd >}}\n")
    with pytest.raises(stancompare.StancompareError, match=r"absent\.qmd") as raised:
        stancompare.render(tmp_path / "paper.qmd")
    assert "001b" not in str(raised.value)


@pytest.mark.slow
def test_python_code_without_jupyter_is_told_what_to_install(tmp_path, monkeypatch):
    venv.create(tmp_path / "bare")
    monkeypatch.setenv("QUARTO_PYTHON", str(tmp_path / "bare" / "bin" / "python"))
    (tmp_path / "paper.qmd").write_text("```{python}\nprint(1)\n```\n")
    with pytest.raises(stancompare.StancompareError, match="`jupyter` extra") as raised:
        stancompare.render(tmp_path / "paper.qmd")
    assert "Traceback" not in str(raised.value) and str(tmp_path / "bare") in str(raised.value)
    assert {path.name for path in tmp_path.iterdir()} == {"bare", "paper.qmd"}
