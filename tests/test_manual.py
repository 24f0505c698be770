"""The manual's examples run and print what it shows, and it covers every finding and every flag."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from shown import differences

from stancompare.cli import app
from stancompare.findings import Code

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(?:^`([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FINDINGS = (ROOT / "docs" / "findings.md").read_text("utf-8")
PAIRS = re.findall(r"### `([a-z-]+)`\n[^#]*?// before\n(.*?)// after\n(.*?)```", FINDINGS, re.DOTALL)
PAGES = [
    "first-comparison",
    "formulas",
    "programs",
    "priors",
    "reference",
    "predictions",
    "cross-validation",
    "hypotheses",
    "planning",
]


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.slow
def test_examples_run_and_print_what_is_shown(page, tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment["COLUMNS"] = "80"  # the width decides which headings of a table take two lines
    done = None
    for name, language, text in BLOCK.findall((ROOT / "docs" / f"{page}.md").read_text("utf-8")):
        if name:
            (tmp_path / name).write_text(text)
        elif command := {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}.get(language):
            done = subprocess.run([*command, text], cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            assert "withheld [" not in done.stdout
        elif language == "text":
            assert differences(text, done.stdout) == [], done.stdout
    assert done


def test_the_readme_shows_what_its_example_prints(nb10_result):
    (shown,) = [
        text for _, language, text in BLOCK.findall((ROOT / "README.md").read_text("utf-8")) if language == "text"
    ]
    assert differences(shown, str(nb10_result)) == []


def test_only_the_pages_that_are_run_show_output():
    assert {page.stem for page in (ROOT / "docs").glob("*.md") if "```text" in page.read_text("utf-8")} <= set(PAGES)


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        (" is ", "\n  is  ", True),
        ("0.276 ± 0.002", "0.281 ± 0.003", True),
        ("0.276 ± 0.002", "0.276", True),
        ("2,370", "2,380", True),
        ("strongly", "moderately", False),
        ("x1", "x2", False),
        ("95%", "94%", False),
        ("0.276", "0.296", False),
        ("0.276", "-0.276", False),
        ("0.002", "0.02", False),
        ("2,370", "2,730", False),
        ("21.3", "23.1", False),
        ("5.18", "5.48", False),
    ],
)
def test_shown_output_may_differ_only_by_monte_carlo_error(old, new, is_same):
    shown = "`x1` is strongly favoured (2,370), at 95%: 0.276 ± 0.002, 5.18 ± 0.5% and 21.3 ± 9.6."
    assert (differences(shown, f"Before. {shown.replace(old, new)} After.") == []) == is_same


@pytest.mark.parametrize(("code", "before", "after"), PAIRS, ids=[code for code, _, _ in PAIRS])
def test_a_finding_is_found_before_and_gone_after(audited, code, before, after):
    head, data = BLOCK.search(FINDINGS)[3], {"N": 3, "y": [0.5, 1.5, 2.0], "x": [1.0, 3.0, 2.0], "k": [0, 2, 1]}
    assert code in [finding.code for finding in audited(head + before, data).findings]
    mended = audited(head + after, data)
    assert (mended.status, mended.correction) == ("ok", 0)


def test_every_code_has_an_entry():
    assert [code for code in Code if f"`{code}`" not in FINDINGS] == []


def test_every_flag_is_in_the_reference():
    options = [option for name in ("run", "plan") for option in typer.main.get_command(app).commands[name].params]
    flags = {flag for option in options for flag in option.opts if flag[0] == "-"}
    assert {flag for flag in flags if f"`{flag}" not in (ROOT / "docs" / "reference.md").read_text("utf-8")} == set()


def test_links_lead_somewhere():
    for page in (*ROOT.glob("*.md"), ROOT / "benchmarks" / "README.md", *(ROOT / "docs").glob("*.md")):
        for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, f"{page.name}: {target}#{anchor}"
