import json
from pathlib import Path

import numpy as np
import pytest

from stancompare.audit.record import Overrides
from stancompare.audit.run import audit
from stancompare.language.reader import read_program
from stancompare.language.source import read_source
from stancompare.stan.stanc import syntax_tree

LABELS = {path.stem: json.loads(path.read_text()) for path in sorted((Path(__file__).parent / "corpus").glob("*.json"))}


@pytest.fixture(scope="module")
def audits(tools):
    def of(name):
        source = read_source(Path(__file__).parent / "corpus" / f"{name}.stan")
        data = {key: np.array(value, float) for key, value in LABELS[name]["data"].items()}
        return audit(read_program(syntax_tree(source, tools), source), data, Overrides())

    return {name: of(name) for name in LABELS}


@pytest.mark.parametrize("name", LABELS)
def test_no_program_is_wrongly_ok(audits, name):
    label, result = LABELS[name], audits[name]
    if label["verdict"] != "proper":
        assert result.status == {"improper": "undefined", "not_a_likelihood": "unverified"}[label["verdict"]]
    elif result.status == "ok":
        assert result.log_prior_mass == pytest.approx(label["log_prior_mass"], abs=1e-6)
    else:
        assert result.status == "unverified"


@pytest.mark.parametrize("name", LABELS)
def test_each_program_has_its_status_for_its_reasons(audits, name):
    codes = sorted(finding.code for finding in audits[name].findings)
    assert (audits[name].status, codes) == (LABELS[name]["status"], LABELS[name]["codes"])
