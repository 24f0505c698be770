import re
from types import SimpleNamespace

import pypdf
import pytest
from output import variants
from output.browser import visit

from stancompare import InputError
from stancompare.findings import Finding
from stancompare.output import saved
from stancompare.output.report import _distinct, document

MARKUP = "<b>b</b><script>throw 1</script> **s** [l](x) ![](x.png) $m$ @cite #strong[t] a--b c-?d | {{< env PLANTED >}}"
COMMENT = f"/* {MARKUP}\n```\n```{{=html}}\n<i>raw</i>\n```\n:::\n---\n{{{{< include absent.qmd >}}}} */"


def pdf_text(path):
    return "\n".join(page.extract_text() for page in pypdf.PdfReader(path).pages)


def squeezed(text):
    return re.sub(r"[\s\u200b]", "", text)


def sections(result, folder):
    return dict(part.split("\n", 1) for part in document(result, folder).split("\n## ")[1:])


def test_a_browser_draws_the_report_from_the_file_alone(nb10_result, tmp_path):
    path = nb10_result.report(tmp_path / "report.html")
    seen = visit(path, tmp_path)
    assert seen["requests"] == seen["errors"] == []
    assert len(seen["images"]) == 10 and min(seen["images"]) > 400
    assert len(seen["formulas"]) == 3 and min(seen["formulas"]) > 15
    assert seen["fractions"] and min(seen["fractions"]) > 5
    assert seen["overflow"] == seen["clipped"] == 0
    assert seen["text"].index("The data favour student_t very strongly") < seen["text"].index("Log marginal likelihood")
    assert not re.search(r":::|\\frac|tbl-colwidths|\bNone\b|\bnan\b", seen["text"])
    assert saved.is_ours(path)


def test_the_browser_would_notice_a_request_and_an_error(tmp_path):
    page = tmp_path / "page.html"
    page.write_text('<html><head></head><body><img src="x.png"><script>absent()</script></body></html>')
    seen = visit(page, tmp_path)
    assert seen["requests"] and "absent" in str(seen["errors"]) and seen["images"] == [0]


def test_the_pdf_of_six_models_keeps_its_words_and_can_be_replaced(nb10_result, tmp_path):
    path = variants.six(nb10_result).report(tmp_path / "report.pdf")
    text = squeezed(pdf_text(path))
    assert variants.LONG in text and "--shared-improper" in text
    assert sum(len(page.images) for page in pypdf.PdfReader(path).pages) >= 10
    assert saved.is_ours(path)


@pytest.mark.parametrize("ending", ["html", "pdf"])
def test_markup_in_names_and_comments_stays_text(nb10_result, tmp_path, monkeypatch, ending):
    monkeypatch.setenv("PLANTED", "expanded-shortcode")
    name, column, file = (f"{what} {MARKUP}" for what in ("model", "column", "file"))
    result = variants.renamed(nb10_result, student_t=name, weight=column)
    found = Finding(code="cut-prior", level="note", message=f"See `{column}`.", file=file, line=1, source=COMMENT)
    model = result.models[name].model_copy(update={"program": COMMENT, "findings": [found]})
    run = result.run.model_copy(update={"data": file, "options": {"column": column}})
    path = result.model_copy(update={"models": result.models | {name: model}, "run": run}).report(
        tmp_path / f"r.{ending}"
    )
    if ending == "html":
        seen = visit(path, tmp_path)
        assert seen["requests"] == seen["errors"] == []
    text = squeezed(seen["text"] if ending == "html" else pdf_text(path))
    for written in (name, column, file, COMMENT):
        assert squeezed(written) in text
    # Wherever it starts, in a table, a heading or a sentence, it is whole.
    assert text.count("<b>b</b>") == text.count("**s**[l](x)![](x.png)$m$@cite#strong[t]") > 20
    assert "expanded-shortcode" not in text


@pytest.mark.parametrize("ending", ["html", "pdf"])
def test_the_report_of_groups(nb10_result, tmp_path, ending):
    path = variants.grouped(nb10_result, ["north", MARKUP], ["flat"]).report(tmp_path / f"report.{ending}")
    text = squeezed(visit(path, tmp_path)["text"] if ending == "html" else pdf_text(path))
    for words in ("the data favour student_t in 2", MARKUP, "flat: Every value is 1.", "--by site"):
        assert squeezed(words) in text
    assert saved.is_ours(path)


def test_a_model_that_never_ran_leaves_no_empty_part(nb10_result, tmp_path):
    normal = variants.withheld(nb10_result.models["normal"], "undefined")
    kept = {name: getattr(normal, name) for name in ("evidence", "findings", "program")}
    parts = sections(variants.of(nb10_result, {"flat": type(normal)(**kept)}), tmp_path)
    assert list(parts) == [
        "Question",
        "Verdict",
        "Marginal likelihoods",
        "Findings of the audit",
        "What is not in this report",
        "Methods",
        "To repeat it",
    ]
    assert parts["What is not in this report"].count("It needs") == 4
    assert "nothing to correct" not in parts["Findings of the audit"]
    assert "bridge" not in parts["Methods"] and "sampler" not in parts["Methods"]


@pytest.mark.parametrize("status", ["unverified", "unreliable", "undefined"])
def test_no_estimate_of_a_withheld_evidence_is_shown(nb10_result, tmp_path, status):
    models = nb10_result.models | {"normal": variants.withheld(nb10_result.models["normal"], status)}
    result = variants.of(nb10_result, models)
    # Each of its estimates is near -330.4, apart from BIC.
    estimates = r"330\\?\.\d|332\\?\.67"
    assert re.search(estimates, document(nb10_result, tmp_path))
    for shown in (document(result, tmp_path), str(result), result._repr_html_()):
        assert not re.search(estimates, shown)
    assert result.table("evidence").drop(columns="status").loc["normal"].isna().all()
    assert list(result.table("laplace_terms").index) == ["student_t"]


def test_a_report_needs_a_known_ending_and_spares_other_files(nb10_result, tmp_path):
    with pytest.raises(InputError, match=r"\.html or \.pdf"):
        nb10_result.report(tmp_path / "report.docx")
    (own := tmp_path / "thesis.pdf").write_text("mine")
    with pytest.raises(InputError, match="would be replaced"):
        nb10_result.report(own)
    assert own.read_text() == "mine"


def test_formulas_with_different_programs_each_show_their_own():
    models = {
        name: SimpleNamespace(family=family)
        for name, family in zip("abcde", [*["normal"] * 3, "gamma", None], strict=True)
    }
    titles = _distinct(dict(zip("abcde", "11222", strict=True)), models)
    assert titles == {"a and b": "1", "c": "2", "Formulas in the gamma family": "2", "e": "2"}
