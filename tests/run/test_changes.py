"""A rerun into the same folder says what an edit has changed, and compares only what can be compared."""

import json

import numpy as np
import pytest
from scipy import stats

import stancompare
from stancompare.run.changes import changes_since

Y = [15.77, 20.5, 8.26, 14.37, 21.09]
PROGRAM = """data { int N; vector[N] y; }
parameters { real mu; }
model {
  mu ~ normal(20, 10);
  y ~ normal(mu, 5);
}
"""


def exact(prior_sd):
    return stats.multivariate_normal(np.full(5, 20), 25 * np.eye(5) + prior_sd**2).logpdf(Y)


@pytest.mark.slow
def test_an_edit_is_shown_from_python_and_from_the_command_line(tmp_path, cli):
    program, data, out = tmp_path / "mean.stan", tmp_path / "data.json", tmp_path / "out"
    data.write_text(json.dumps({"N": 5, "y": Y}))

    def run(text):
        program.write_text(text)
        return stancompare.compare(program, data, out=out, effort="quick", progress=False)

    assert run(PROGRAM).changes == []
    result = run(PROGRAM.replace("20, 10", "20, 100"))
    (change,) = result.changes
    assert change.lines == ["- mu ~ normal(20, 10);", "+ mu ~ normal(20, 100);"]
    assert [change.before, change.after] == pytest.approx([exact(10), exact(100)], abs=4 * change.mcse + 1e-6)
    assert "a fall of 2.2" in change.message
    assert all("Edited since" in shown for shown in (str(result), result._repr_html_()))
    assert "changes" not in json.loads((out / "results.json").read_text())
    assert run(program.read_text()).changes == []

    program.write_text(PROGRAM)
    done = cli("run", program, "--data", data, "--out", out, "--effort", "quick", "--report", "none")
    assert "a rise of 2.2" in " ".join(done.stdout.split()) and "+ mu ~ normal(20, 10);" in done.stdout


@pytest.fixture
def edited(request):
    """Compares the stored result with one whose normal model has a new last line, and further differences."""
    earlier = stancompare.load(request.config.rootpath / "tests" / "output" / "saved" / "format-1")
    model = earlier.models["normal"]

    def changes(*, run=None, old=None, program=f"{model.program}\n// new", draws_file=None, **parts):
        update = {name: getattr(model, name).model_copy(update=fields) for name, fields in parts.items()}
        after = model.model_copy(update=update | {"program": program, "draws_file": draws_file})
        later = earlier.model_copy(update={"models": {"normal": after}, "run": earlier.run.model_copy(update=run)})
        before = earlier.model_copy(update={"models": {"normal": model.model_copy(update=old)}})
        return list(changes_since(before, later))

    return changes


def test_noise_is_not_called_a_change(edited):
    (change,) = edited()
    assert change.message.endswith("the same to within their errors.") and change.before == change.after


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"outcome": {"key": "other"}}, "not of the same outcome data"),
        ({"evidence": {"status": "relative", "relative_log_evidence": -1.0, "improper": "mu"}}, "same improper prior"),
        ({"evidence": {"status": "undefined", "log_evidence": None}}, "is now withheld (undefined)"),
    ],
)
def test_no_difference_is_given_of_numbers_that_cannot_be_compared(edited, parts, words):
    (change,) = edited(**parts)
    assert words in change.message and (change.before, change.after, change.mcse) == (None, None, None)


def test_other_causes_of_a_difference_are_named(edited):
    (change,) = edited(run={"checksum": "other", "options": {"constants": {"scale": 2}}})
    assert change.message.endswith("also differ in their data and their options.")


def test_an_edit_of_an_included_file_is_known_by_the_draws(edited):
    same = {"old": {"program": "#include a.stan"}, "program": "#include a.stan", "draws_file": "draws-other.nc"}
    assert [change.lines for change in edited(**same)] == [[]]
    assert edited(**same, run={"checksum": "other"}) == []
