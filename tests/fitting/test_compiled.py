"""Other data never change the text that is compiled."""

from types import SimpleNamespace

import numpy as np
import pytest

from stancompare.fitting import compiled
from stancompare.request import make_request
from stancompare.stan.toolchain import Machine

SWITCHED = """data { int N; vector[N] y; int robust; }
parameters { real mu; }
model { mu ~ normal(0, 1); if (robust) y ~ student_t(4, mu, 1); else y ~ normal(mu, 1); }"""
CENSORED = """data { int N; vector[N] y; array[N] int censored; }
parameters { real mu; }
model {
  mu ~ normal(0, 1);
  for (n in 1:N) {
    if (censored[n]) target += normal_lccdf(y[n] | mu, 1);
    else y[n] ~ normal(mu, 1);
  }
}"""
TWO_SAMPLES = """data { int N; vector[N] y; int M; vector[M] z; }
parameters { real mu; }
model { target += normal_lpdf(mu | 0, 1) + normal_lpdf(z | mu, 2) + normal_lpdf(y | mu, 1); }"""


@pytest.mark.parametrize(
    ("program", "first", "second"),
    [
        (SWITCHED, {"robust": 0}, {"robust": 1}),
        (CENSORED, {"censored": [0, 0, 0]}, {"censored": [0, 1, 0]}),
        (TWO_SAMPLES, {"M": 0, "z": np.zeros(0)}, {"M": 2, "z": [0.1, 0.2]}),
    ],
)
def test_data_that_reach_other_statements_need_no_new_compile(stan_file, tools, monkeypatch, program, first, second):
    monkeypatch.setattr(compiled, "load", lambda *_: SimpleNamespace(is_trusted=True))

    def rewritten(data):
        request = make_request(stan_file(program), {"data": {"N": 3, "y": [0.3, 1.2, -0.4], **data}})
        (model,), _, _ = request.prepare(request.load())
        result = compiled.compile_model(model, model.audit(), Machine(tools, 1))
        assert result.slots == len(result.pointwise.cells) == 3 + data.get("M", 0)
        return result.source.text

    assert rewritten(first) == rewritten(second)
