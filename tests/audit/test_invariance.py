"""Rewriting a program without changing its model leaves its corrected evidence alone.

The correction is what the audit adds to the integral. A rewriting changes that integral only by the constants that it
adds, which the test keeps count of, so `integral + correction` is the same exactly when these tests pass. The last
test checks that through Stan itself.
"""

from math import log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import stancompare

Y = [0.4, 1.9, 0.7, 2.6]
FAMILIES = {
    "normal": ("1, 2", stats.norm(1, 2)),
    "cauchy": ("0, 3", stats.cauchy(0, 3)),
    "gamma": ("2, 0.5", stats.gamma(2, scale=2)),
    "student_t": ("4, 1, 2", stats.t(4, 1, 2)),
    "logistic": ("-1, 1", stats.logistic(-1, 1)),
}
BOUNDS = {"": (-np.inf, np.inf), "<lower=0>": (0, np.inf), "<lower=0.5, upper=3>": (0.5, 3), "<upper=2>": (-np.inf, 2)}
STYLES = ["tilde", "target", "lupdf", "loop", "backwards", "foreach", "slices", "accumulator", "function", "reduce_sum"]


def stated(style, name, size, family, arguments, tag):
    """One density of a whole array, as (functions, model code)."""
    call = f"{family}_lpdf({{}} | {arguments})".format
    if style == "function":
        return f"void f{tag}_lp(array[] real v, real m) {{ v ~ {family}({arguments}); }}", f"f{tag}_lp({name}, m);"
    if style == "reduce_sum":
        function = f"real g{tag}(array[] real v, int a, int b, real m) {{ return {call('v')}; }}"
        return function, f"target += reduce_sum(g{tag}, {name}, 1, m);"
    return "", {
        "tilde": f"{name} ~ {family}({arguments});",
        "target": f"target += {call(name)};",
        "lupdf": f"target += {family}_lupdf({name} | {arguments});",
        "loop": f"for (i in 1:{size}) {name}[i] ~ {family}({arguments});",
        "backwards": f"for (i in 1:{size}) target += {call(f'{name}[{size} + 1 - i]')};",
        "foreach": f"for (v in {name}) v ~ {family}({arguments});",
        "slices": f"{name}[1] ~ {family}({arguments}); tail({name}, {size} - 1) ~ {family}({arguments});",
        "accumulator": f"{{ real lp = 0; for (i in 1:{size}) lp = lp + {call(f'{name}[i]')}; target += lp; }}",
    }[style]


priors = st.lists(
    st.tuples(st.sampled_from(list(FAMILIES)), st.sampled_from(list(BOUNDS)), st.integers(1, 3)), min_size=1, max_size=3
)


@st.composite
def rewritings(draw, priors):
    """A program with these priors, and what its rewriting adds to the log integral."""
    names = draw(st.permutations(["a", "beta", "t", "nil", "lambda_2"]))
    declarations, parts = ["real m;"], [("", "m ~ normal(0, 1);")]
    for tag, (name, (family, bounds, size)) in enumerate(zip(names, priors, strict=False)):
        declarations.append(f"array[{size}] real{bounds} {name};")
        parts.append(stated(draw(st.sampled_from(STYLES)), name, size, family, FAMILIES[family][0], tag))
    parts.append(stated(draw(st.sampled_from(STYLES)), "y", "N", "normal", "m, 1", "y"))
    added = draw(st.sampled_from([0, 2.5, -7]))
    parts.append(("", f"target += {added};"))
    if draw(st.booleans()):
        declarations.append("real<lower=0> extra;")
        parts.append(("", "extra ~ normal(0, 4);"))
        added -= log(2)
    functions, code = zip(*draw(st.permutations(parts)), strict=True)
    text = f"""functions {{ {" ".join(functions)} }} data {{ int N; array[N] real y; }}
parameters {{ {" ".join(draw(st.permutations(declarations)))} }}
model {{ {chr(10).join(code)} }}"""
    return text, added


@given(st.data(), priors)
def test_the_correction_undoes_exactly_what_a_rewriting_adds(audited, data, priors):
    mass = sum(size * np.log(np.diff(FAMILIES[family][1].cdf(BOUNDS[bounds]))[0]) for family, bounds, size in priors)
    outcomes = set()
    for _ in range(2):
        text, added = data.draw(rewritings(priors))
        found = audited(text, {"N": 4, "y": Y})
        assert found.status == "ok", found.findings
        assert found.correction == pytest.approx(-mass - added, abs=1e-8)
        outcomes.add(found.outcome.key)
    assert len(outcomes) == 1


@pytest.mark.slow
def test_every_style_at_once_gives_the_exact_evidence_and_loo(stan_file):
    """Also holds each constrained type's mass to what Stan's own transforms give."""
    parts = [stated(style, f"p{at}", 2, "normal", "1, 2", at) for at, style in enumerate(STYLES)]
    parts.append(stated("reduce_sum", "y", "N", "normal", "m, 1", "y"))
    text = f"""functions {{ {" ".join(function for function, _ in parts)} }}
data {{ int N; array[N] real y; }}
parameters {{
  real m; {" ".join(f"array[2] real<lower=0> p{at};" for at in range(len(STYLES)))}
  simplex[3] simplex_; row_stochastic_matrix[2, 3] rows_; unit_vector[6] direction; ordered[3] sorted;
  sum_to_zero_vector[3] zero; sum_to_zero_matrix[3, 2] zeros; corr_matrix[3] flat; corr_matrix[3] lkj;
  cholesky_factor_corr[3] flat_factor; cholesky_factor_corr[3] lkj_factor; cov_matrix[2] covariance;
}}
model {{
  m ~ normal(0, 1); target += 3; {" ".join(code for _, code in parts)}
  sorted ~ std_normal(); zero ~ normal(0, 2); to_vector(zeros) ~ normal(0, 3);
  lkj ~ lkj_corr(1); lkj_factor ~ lkj_corr_cholesky(2); covariance ~ wishart(9, identity_matrix(2));
}}"""
    model = stancompare.compare(stan_file(text), {"N": 4, "y": Y}, seed=1, progress=False).models["model"]

    def evidence(y):
        return stats.multivariate_normal(np.zeros(len(y)), np.eye(len(y)) + 1).logpdf(y)

    assert model.evidence.log_evidence == pytest.approx(evidence(Y), abs=4 * model.evidence.mcse)
    assert model.evidence.mcse < 0.03
    exact_loo = sum(evidence(Y) - evidence(np.delete(Y, i)) for i in range(4))
    assert model.loo.elpd == pytest.approx(exact_loo, abs=0.1)
