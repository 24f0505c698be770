"""Draw a model from a seed, with a few programs that spell it in different ways."""

import random
from dataclasses import dataclass

from oracle.likelihoods import Arguments, Likelihood, any_likelihood
from oracle.priors import Prior, any_prior
from oracle.text import Text

SPELLINGS = 2


@dataclass(frozen=True)
class Program:
    prior: Text
    """The parameters, their prior, and any stray constant."""
    likelihood: Text
    observed: Text

    @property
    def text(self):
        return self.observed + self.prior + self.likelihood


@dataclass(frozen=True)
class Model:
    prior: Prior
    likelihood: Likelihood
    programs: list[Program]

    @property
    def intended(self):
        """The program that the author means, or None if the model has no marginal likelihood."""
        if not self.prior.proper or self.likelihood.intended is None:
            return None
        return Program(self.prior.spellings[0], self.likelihood.intended, self.programs[0].observed)


def _arguments(rng, ranges):
    """Let the likelihood read the parameters, mostly as they are. Bounded functions keep the quadrature easy."""
    first, last = min(ranges), max(ranges)
    location = f"tanh({first})" if ranges[first] == "wide" else first
    positive = last if ranges[last] in ("positive", "unit") else f"(0.5 + inv_logit({last}))"
    if ranges[last] == "real" and rng.random() < 0.3:
        positive = f"exp({last} / 2)"
    probability = last if ranges[last] == "unit" else f"inv_logit({last})"
    return Arguments(location, positive, probability)


def _some(rng, spellings):
    shuffled = rng.sample(spellings, len(spellings))
    return (shuffled * SPELLINGS)[:SPELLINGS]


def draw_model(seed):
    rng = random.Random(seed)
    prior = any_prior(rng)
    likelihood = any_likelihood(rng, _arguments(rng, prior.ranges))
    prior = likelihood.prior or prior
    rows = likelihood.rows or rng.choice([1, 1, 2])
    values = {"N": rows, "y": rng.sample(likelihood.outcome.examples, rows)}
    observed = Text(
        data=f"int N;\n{likelihood.outcome.declaration}", values=values, declared_outcome=rng.choice(["", "", "y"])
    )
    programs = []
    for prior_text, likelihood_text in zip(_some(rng, prior.spellings), _some(rng, likelihood.spellings), strict=True):
        if rng.random() < 0.15:
            prior_text += Text(f"target += {rng.choice(['1.3', '-log(3)', '-0.5 * log(2 * pi())', '0.25 * N'])};")
        programs.append(Program(prior_text, likelihood_text, observed))
    return Model(prior, likelihood, programs)
