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
    label, found = LABELS[name], audits[name]
    if label["verdict"] != "proper":
        assert found.status == {"improper": "undefined", "not_a_likelihood": "unverified"}[label["verdict"]]
    elif found.status == "ok":
        assert found.log_prior_mass == pytest.approx(label["log_prior_mass"], abs=1e-6)
    else:
        assert found.status == "unverified"


def test_nine_in_ten_proper_programs_pass(audits):
    passed = [audits[name].status == "ok" for name, label in LABELS.items() if label["verdict"] == "proper"]
    assert np.mean(passed) >= 0.9
