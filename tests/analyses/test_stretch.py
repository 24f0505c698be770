import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from stancompare.analyses.stretch import distributions, prior_terms
from stancompare.comparison.model_prior import parse_model_prior
from stancompare.errors import InputError

PRIORS = {
    "normal": ("real x;", "x ~ normal(3, 2);", lambda c: stats.norm(3, 2 * c)),
    "lognormal": ("real<lower=0> x;", "x ~ lognormal(1, 0.5);", lambda c: stats.lognorm(0.5 * c, scale=np.e)),
    "bounds": ("real<lower=-1, upper=3> x;", "", lambda c: stats.uniform(1 - 2 * c, 4 * c)),
    "half-normal": ("real<lower=0> x;", "x ~ normal(0, 2);", None),
    "cut": ("real<lower=1> x;", "x ~ gamma(2, 0.5);", None),
    "probability": ("real<lower=0, upper=1> x;", "x ~ beta(4, 3);", None),
}


@pytest.fixture(scope="module")
def analysed(audited):
    def of(parameters, model):
        return audited(
            f"data {{ vector[2] y; }} parameters {{ {parameters} }} model {{ {model} }}", {"y": [1.0, 2.0]}
        ).analysis

    return of


@given(st.sampled_from(list(PRIORS)), st.sampled_from([0.5, 1.0, 2.0]))
def test_a_stretched_prior_is_a_density(analysed, name, factor):
    parameters, model, exact = PRIORS[name]
    analysis = analysed(parameters, f"{model} y ~ normal(x, 1);")
    prior = prior_terms(analysis)[0][0].at(analysis.env)
    low, high = (end.item() for end in prior.support(factor))
    halves = [
        integrate.tanhsinh(
            lambda x: np.exp(prior.log_density(x.reshape(1, -1), factor)).reshape(x.shape), *ends
        ).integral
        for ends in ((low, prior.median.item()), (prior.median.item(), high))
    ]
    assert sum(halves) == pytest.approx(1, abs=1e-6)
    assert halves[0] == pytest.approx(0.5, abs=1e-6) or (name, factor) == ("cut", 2.0)
    if exact:
        assert prior.log_density(np.array([[1.4]]), factor)[0] == pytest.approx(exact(factor).logpdf(1.4))


@pytest.mark.parametrize(
    "effects", ["z ~ normal(mu, tau); y ~ normal(z, 1);", "z ~ std_normal(); y ~ normal(mu + tau * z, 1);"]
)
def test_a_hierarchy_moves_through_its_hyperpriors(analysed, effects):
    analysis = analysed(
        "real mu; real<lower=0> tau; vector[2] z; simplex[3] p;", f"mu ~ normal(0, 5); tau ~ cauchy(0, 5); {effects}"
    )
    stretchable, others = prior_terms(analysis)
    assert [term.variable.name for term in stretchable] == ["mu", "tau"]
    assert [variable.name for variable in others] == ["p"]


@pytest.mark.parametrize("given", ["a=1", "a=1,b=0", "a=1,c=2", "simple", "a=1,b=inf", {"a": 1, "b": "x"}])
def test_a_bad_model_prior_is_refused(given):
    with pytest.raises(InputError, match="a=1,b=1"):
        parse_model_prior(given, ["a", "b"])


def test_an_ordered_vector_is_stretched_only_if_its_priors_are_alike(analysed):
    def stretchable(prior):
        return bool(prior_terms(analysed("ordered[2] c;", f"for (k in 1:2) c[k] ~ {prior}; y ~ normal(c, 1);"))[0])

    assert (stretchable("normal(0, 1)"), stretchable("normal(k, 1)")) == (True, False)


def test_a_prior_with_no_arguments_has_the_name_of_its_equal(analysed):
    written = (analysed("real x;", f"x ~ {law}; y ~ normal(x, 1);") for law in ("std_normal()", "normal(0, 1)"))
    first, second = (distributions(analysis.prior.factors[0], analysis) for analysis in written)
    assert first == second
