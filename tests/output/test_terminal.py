import subprocess
import sys

import pytest
from output import variants

from stancompare.output import terminal
from stancompare.records import Estimate, Variant


def words(result):
    return " ".join(str(result).split())


def changed(result, name, **update):
    return variants.of(result, result.models | {name: result.models[name].model_copy(update=update)})


@pytest.mark.parametrize("width", [80, 100])
def test_long_names_break_no_number_and_no_name(nb10_result, width):
    result = variants.six(nb10_result)
    lines = terminal.as_text(terminal.comparison(result, full=True), width).splitlines()
    assert max(map(len, lines)) <= width
    start = lines.index("Log marginal likelihood")
    table = " ".join(" ".join(lines[start : lines.index("", start)]).split())
    assert f"{variants.LONG} -312.12" in table and "flat unverified" in table


def test_two_built_ins_take_one_line_a_row(nb10_result):
    lines = str(nb10_result).splitlines()
    assert len(lines) < 95
    assert not {"normal", "student_t"} & set(map(str.strip, lines))


def test_the_model_prior_is_the_one_given(nb10_result):
    assert "equal prior probabilities" in words(nb10_result)
    text = words(variants.of(nb10_result, nb10_result.models, {"normal": 3, "student_t": 1}))
    assert "equal" not in text and "normal 0.75 < 0.0001" in text


def test_a_failed_prior_mc_is_marked(nb10_result):
    normal = nb10_result.models["normal"]
    estimates = normal.evidence.estimates | {"prior_mc": Estimate(ess=1.2, note="Failed: too few draws counted.")}
    text = words(changed(nb10_result, "normal", evidence=normal.evidence.model_copy(update={"estimates": estimates})))
    assert "-332.67 failed" in text and "Prior MC for `normal`. Failed: too few draws counted." in text
    assert "which is usual" in text


def test_varied_constants_and_what_was_left_out(nb10_result):
    varied = [Variant(at=1, log_evidence=-312.0, mcse=0.02), Variant(at=50, note="It diverged.")]
    result = changed(nb10_result, "normal", varied={"scale": varied})
    assert "scale 1 -0.13 ± 0.02 0.88 cannot tell" in words(result)
    assert "Left out: `scale` = 50 in `normal`. It diverged." in words(result)
    alone = variants.of(result, {"normal": result.models["normal"]})
    assert "scale 1 -312.00 ± 0.02" in words(alone)
    for shown, quantity in ((result, "log Bayes factor"), (alone, "log marginal likelihood")):
        assert shown.figure("vary").axes[0].get_ylabel().startswith(quantity)


def test_a_name_is_neither_markup_nor_a_control_sequence(nb10_result):
    result = variants.renamed(nb10_result, normal="[red]<i>\x1b[2J")
    assert "[red]<i>" in str(result) and "\x1b" not in str(result)
    assert "<i>" not in result._repr_html_() and "&lt;i&gt;" in result._repr_html_()


def test_printing_needs_no_slow_import():
    code = "import sys, stancompare.result, stancompare.output.terminal; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "stancompare.output.terminal" in loaded and not {"matplotlib", "scipy.stats"} & set(loaded)
