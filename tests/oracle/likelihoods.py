"""The grammar of likelihoods for an outcome `y` of N rows."""

from dataclasses import dataclass, replace

from oracle.priors import Prior
from oracle.text import Text, bounds, for_each_row, log_mass_between, truncation


@dataclass(frozen=True)
class Outcome:
    """The range of `y`, and the values from which the observed ones are chosen."""

    examples: tuple
    lower: float | str | None = None
    upper: float | str | None = None

    @property
    def discrete(self):
        return isinstance(self.examples[0], int)

    @property
    def declaration(self):
        limits = bounds(self.lower, self.upper)
        return f"array[N] int{limits} y;" if self.discrete else f"vector{limits}[N] y;"


@dataclass(frozen=True)
class Likelihood:
    kind: str
    outcome: Outcome
    spellings: list[Text]
    intended: Text | None
    """The normalised likelihood that the author means, or None if the spellings are no distribution of the outcome."""
    sums_to_one: bool = True
    """False where `y` is not all that was observed, as when some units are censored."""
    rows: int | None = None
    prior: Prior | None = None
    """A prior to use in place of the one that was drawn."""
    log_jacobian: str | None = "0"
    """What turns the density of a transform of `y` into that of `y`, or None if the transform has no Jacobian."""


@dataclass(frozen=True)
class Arguments:
    """Expressions in the parameters, for a likelihood to use."""

    location: str
    positive: str
    probability: str


REAL = Outcome((-0.8, 0.3, 0.9, 1.6))
POSITIVE = Outcome((0.4, 0.7, 1.3, 2.2), 0)
COUNT = Outcome((0, 0, 1, 2, 3), 0)


def _same(kind, outcome, spellings, **options):
    """Make a likelihood whose first spelling is the intended one."""
    texts = [Text(spelling) if isinstance(spelling, str) else spelling for spelling in spellings]
    return Likelihood(kind, outcome, texts, texts[0], **options)


def _usual(family, arguments, suffix="lpdf"):
    return [
        f"target += {family}_{suffix}(y | {arguments});",
        f"y ~ {family}({arguments});",
        f"target += {family}_{suffix.replace('lp', 'lup')}(y | {arguments});",
        for_each_row(f"y[n] ~ {family}({arguments});"),
    ]


def _each(term):
    return for_each_row(f"target += {term};")


def known_family(rng, given):
    m, s, p = given.location, given.positive, given.probability
    outcome, family, arguments = rng.choice(
        [
            (REAL, "normal", f"{m}, 1"),
            (REAL, "normal", f"{m}, {s}"),
            (REAL, "student_t", f"4, {m}, {s}"),
            (REAL, "logistic", f"{m}, 0.7"),
            (POSITIVE, "exponential", s),
            (POSITIVE, "gamma", f"2, {s}"),
            (POSITIVE, "weibull", f"1.5, {s}"),
            (COUNT, "poisson", s),
            (COUNT, "neg_binomial_2", f"{s}, 5"),
            (Outcome((0, 1), 0, 1), "bernoulli", p),
            (Outcome((0, 1), 0, 1), "bernoulli_logit", m),
            (Outcome((0, 1, 2, 3), 0, 3), "binomial", f"3, {p}"),
        ]
    )
    return _same("known family", outcome, _usual(family, arguments, "lpmf" if outcome.discrete else "lpdf"))


def hand_written(rng, given):
    """A density written out, with or without its constant. Either way, only the normalised one is right."""
    m, s, p = given.location, given.positive, given.probability
    outcome, stated, argument, kernel, constant = rng.choice(
        [
            (REAL, "normal_lpdf(y | {}, 1)", m, "-0.5 * square({y} - {x})", "- 0.5 * log(2 * pi())"),
            (REAL, "normal_lpdf(y | 0, {})", s, "-0.5 * square({y} / {x}) - log({x})", "- 0.5 * log(2 * pi())"),
            (REAL, "cauchy_lpdf(y | {}, 1)", m, "-log1p(square({y} - {x}))", "- log(pi())"),
            (POSITIVE, "gamma_lpdf(y | 3, {})", s, "3 * log({x}) + 2 * log({y}) - {x} * {y}", "- log(2)"),
            (COUNT, "poisson_lpmf(y | {})", s, "{y} * log({x}) - {x}", "- lgamma({y} + 1)"),
            (
                Outcome((0, 1, 2), 0, 3),
                "binomial_lpmf(y | 3, {})",
                p,
                "{y} * log({x}) + (3 - {y}) * log1m({x})",
                "+ lchoose(3, {y})",
            ),
        ]
    )
    formula = rng.choice([kernel, f"{kernel} {constant}", f"{kernel} {constant}"])
    term = formula.format(y="y[n]", x=f"({argument})")
    signature = "real custom_lpmf(int value, real x)" if outcome.discrete else "real custom_lpdf(real value, real x)"
    function = f"{signature} {{ return {formula.format(y='value', x='x')}; }}"
    spellings = [
        Text(_each(term)),
        Text(for_each_row(f"y[n] ~ custom({argument});"), functions=function),
        Text(f"{{\nvector[N] terms;\n{for_each_row(f'terms[n] = {term};')}\ntarget += sum(terms);\n}}"),
    ]
    kind = "hand-written kernel" if formula == kernel else "hand-written density"
    return Likelihood(kind, outcome, spellings, Text(f"target += {stated.format(argument)};"))


def switched(rng, given):
    """A hand-written likelihood behind a flag, which is data but no outcome."""
    flag = Text(data="int prior_only;", values={"prior_only": 0})
    location = f"tanh({given.location})"
    kernel = f"-0.5 * dot_self(y - {location})"
    terms = [kernel, f"{kernel} - 0.5 * N * log(2 * pi())", f"normal_lpdf(y | {location}, 1)"]
    # With outlying data the likelihood is nearly 0, as it is with many data, so its sum over the flag is nearly 1.
    outcome = rng.choice([REAL, Outcome((9.0, 11.0))])
    spellings = [flag + Text(f"if (!prior_only) target += {term};") for term in terms]
    return Likelihood("behind a flag", outcome, spellings, spellings[-1])


def transformed(rng, given):
    outcome, image, log_slope, family, arguments = rng.choice(
        [
            (POSITIVE, "log(y)", "-sum(log(y))", "normal", f"{given.location}, 0.8"),
            (POSITIVE, "log10(y)", "-sum(log(y * log(10)))", "normal", f"{given.location}, 0.5"),
            (POSITIVE, "sqrt(y)", "-sum(log(2 * sqrt(y)))", "gamma", f"3, {given.positive}"),
            (POSITIVE, "inv(y)", "-2 * sum(log(y))", "gamma", f"2, {given.positive}"),
            (POSITIVE, "square(y)", "sum(log(2 * y))", "exponential", given.positive),
            (REAL, "(y - 1) / 2", "-N * log(2)", "normal", f"{given.location}, 1"),
            (REAL, "-3 * y", "N * log(3)", "normal", f"{given.location}, 2"),
            (REAL, "exp(y)", "sum(y)", "gamma", f"2, {given.positive}"),
            (Outcome((0.2, 0.55, 0.9), 0, 1), "logit(y)", "-sum(log(y) + log1m(y))", "normal", f"{given.location}, 1"),
        ]
    )
    direct = Text(f"target += {family}_lpdf({image} | {arguments});")
    stored = Text(f"image ~ {family}({arguments});", transformed_data=f"vector[N] image = {image};")
    spellings = [text + Text(f"target += {log_slope};") for text in (direct, stored)]
    spellings += [replace(text, omitted_jacobian=log_slope) for text in (direct, stored)]
    return _same("transformed outcome", outcome, spellings, log_jacobian=log_slope)


def residuals(rng, given):
    m, s = given.location, given.positive
    spellings = [
        f"target += normal_lpdf(y | {m}, {s});",
        f"y - {m} ~ normal(0, {s});",
        f"(y - {m}) / ({s}) ~ std_normal();\ntarget += -N * log({s});",
        for_each_row(f"{m} ~ normal(y[n], {s});"),
    ]
    return _same("residuals", REAL, spellings)


def truncated(rng, given):
    if rng.random() < 0.3:
        s = given.positive
        spellings = [
            _each(f"poisson_lpmf(y[n] | {s}) - log1m_exp(-({s}))"),
            for_each_row(f"y[n] ~ poisson({s}) T[1, ];"),
            f"y ~ poisson({s});\ntarget += -N * poisson_lccdf(0 | {s});",
        ]
        return _same("truncated count", Outcome((1, 2, 3), 1), spellings)
    limits = rng.choice([(0, None), (None, 2), (0, 2), (-1, 1.5)])
    family, arguments = rng.choice(["normal", "logistic"]), f"{given.location}, 1.5"
    mass = log_mass_between(family, arguments, *limits)
    spellings = [
        _each(f"{family}_lpdf(y[n] | {arguments}) - {mass}"),
        f"y ~ {family}({arguments}) {truncation(*limits)};",
        for_each_row(f"y[n] ~ {family}({arguments}) {truncation(*limits)};"),
        f"y ~ {family}({arguments});\ntarget += -N * {mass};",
    ]
    return _same("truncated", Outcome((0.3, 0.8, 1.2), *limits), spellings)


def half_normal(rng, given):
    """Here the constant log 2 belongs to the likelihood."""
    s = given.positive
    spellings = [
        f"target += normal_lpdf(y | 0, {s}) + N * log(2);",
        f"y ~ normal(0, {s}) T[0, ];",
        _each(f"normal_lpdf(y[n] | 0, {s}) + log(2)"),
        f"y ~ normal(0, {s});\ntarget += -N * log(0.5);",
    ]
    return _same("half-normal", POSITIVE, spellings)


def censored(rng, given):
    """One more unit outlived a time. Its log survival is likelihood, although it can look like a prior's kernel."""
    s = given.positive
    family, arguments, survival = rng.choice(
        [
            ("exponential", s, f"-({s}) * {{}}"),
            ("exponential", s, f"-({s}) * {{}}"),
            ("weibull", f"2, {s}", f"-square({{}} / ({s}))"),
            ("logistic", f"{given.location}, 1", f"-log1p_exp({{}} - {given.location})"),
        ]
    )
    observed = Text(f"y ~ {family}({arguments});")
    time = Text(data="vector<lower=0>[1] time;", values={"time": [1.5]})
    log_lik = f"vector[N] log_lik;\n{for_each_row(f'log_lik[n] = {family}_lpdf(y[n] | {arguments});')}"
    terms = [
        Text(f"target += {survival.format(1.5)};"),
        Text(f"target += {family}_lccdf(1.5 | {arguments});"),
        time + Text(f"target += {family}_lccdf(time | {arguments});"),
        time + Text(f"target += log1m({family}_cdf(time[1] | {arguments}));"),
        time + Text(f"target += {survival.format('sum(time)')};"),
        time + Text(f"target += {survival.format('sum(time)')};", generated_quantities=log_lik),
    ]
    outcome = REAL if family == "logistic" else POSITIVE
    return _same("censored", outcome, [observed + term for term in terms], sums_to_one=False)


def censored_uniform(rng, given):
    """Stan's `uniform_lccdf` is 0 above the upper bound, where the log survival is minus infinity."""
    s = given.positive
    observed = Text(f"y ~ normal({s}, 1);", data="real<lower=0> time;", values={"time": 0.8})
    terms = [f"uniform_lccdf(time | 0, {s})", f"log1m(uniform_cdf(time | 0, {s}))"]
    spellings = [observed + Text(f"target += {term};") for term in terms]
    intended = observed + Text(f"target += log(fmax(0, 1 - time / ({s})));")
    return Likelihood("censored uniform", REAL, spellings, intended, sums_to_one=False)


def mixture(rng, given):
    p = rng.choice([given.probability, "0.3"])
    outcome, first, second = rng.choice(
        [
            (REAL, f"normal_lpdf(y[n] | {given.location}, 1)", "normal_lpdf(y[n] | 1, 2)"),
            (COUNT, f"poisson_lpmf(y[n] | {given.positive})", "poisson_lpmf(y[n] | 2)"),
            (
                POSITIVE,
                f"normal_lpdf(y[n] | {given.location}, 2) - normal_lccdf(0 | {given.location}, 2)",
                "exponential_lpdf(y[n] | 1)",
            ),
        ]
    )
    if rng.random() < 0.3:
        terms = [
            f"log_sum_exp(log({p}) + {first}, log({p}) + {second})",
            f"log_sum_exp(log({p}) + {first}, {second})",
            f"({p}) * ({first}) + (1 - {p}) * ({second})",
        ]
        return Likelihood("mixture with wrong weights", outcome, [Text(_each(term)) for term in terms], None)
    terms = [
        f"log_mix({p}, {first}, {second})",
        f"log_sum_exp(log({p}) + {first}, log1m({p}) + {second})",
        f"log_sum_exp([log1m({p}) + {second}, log({p}) + {first}])",
        f"log(({p}) * exp({first}) + (1 - {p}) * exp({second}))",
    ]
    return _same("mixture", outcome, map(_each, terms))


def extra_zeros(rng, given):
    p, s = given.probability, given.positive
    count = f"log1m({p}) + poisson_lpmf(y[n] | {s})"
    zero, positive, normalised = rng.choice(
        [
            (f"log_sum_exp(log({p}), {count})", count, True),
            (f"log({p})", f"{count} - log1m_exp(-({s}))", True),
            (f"log({p})", f"{count} - poisson_lccdf(0 | {s})", True),
            (f"log({p})", count, False),
            (f"log_sum_exp(log({p}), {count})", f"poisson_lpmf(y[n] | {s})", False),
        ]
    )
    spellings = [
        Text(for_each_row(f"if (y[n] == 0) target += {zero};\nelse target += {positive};")),
        Text(_each(f"y[n] > 0 ? {positive} : {zero}")),
    ]
    return Likelihood("extra zeros", COUNT, spellings, spellings[0] if normalised else None)


def latent_count(rng, given):
    """A sum over a Poisson count of animals, of which each is seen with probability 0.3. The sum may stop too early."""
    most, arguments = rng.choice([(25, "2, 2"), (25, "8, 0.4")])
    prior = Prior("abundance", [Text(f"a ~ gamma({arguments});", "real<lower=0> a;")], {"a": "positive"})
    term = "poisson_lpmf(k | a) + bernoulli_lpmf(y[n] | 1 - 0.7^k)"
    terms = f"vector[{most + 1}] terms;\nfor (k in 0:{most}) terms[k + 1] = {term};"
    totals = ("log_sum_exp(terms)", "log(sum(exp(terms)))")
    spellings = [Text(for_each_row(f"{terms}\ntarget += {total};")) for total in totals]
    intended = Text("target += bernoulli_lpmf(y | -expm1(-0.3 * a));")
    return Likelihood("latent count", Outcome((1, 1), 0, 1), spellings, intended, prior=prior)


def circular(rng, given):
    arguments = f"{given.location}, 1.5"
    if rng.random() < 0.4:
        degrees = Outcome((20.0, 200.0, 310.0), 0, 360)
        return Likelihood("degrees", degrees, list(map(Text, _usual("von_mises", arguments))), None)
    radians = Outcome((0.4, 2.0, 5.1), 0, "2 * pi()")
    if rng.random() < 0.4:
        return _same("radians", radians, _usual("von_mises", arguments))
    # Doubling is two to one, so this is already a density of y and takes no Jacobian.
    spellings = [f"target += von_mises_lpdf(2 * y | {arguments});", for_each_row(f"y[n] * 2 ~ von_mises({arguments});")]
    return _same("doubled angles", radians, spellings)


def ranks(rng, given):
    """Scores of the ranks are another outcome than y, and take no Jacobian."""
    scores = f"vector[N] score;\n{for_each_row('score[n] = inv_Phi((rank(y, n) + 0.5) / N);')}"
    statements = [f"target += normal_lpdf(score | {given.location}, 1);", f"score ~ normal({given.location}, 1);"]
    spellings = [Text(statement, transformed_data=scores) for statement in statements]
    return _same("ranks", REAL, spellings, sums_to_one=False, rows=2, log_jacobian=None)


def reads_itself(rng, given):
    """The distribution of the outcome has an argument that is worked out from the outcome."""
    m, s = given.location, given.positive
    outcome, statement, image, on_image = rng.choice(
        [
            (POSITIVE, f"y ~ pareto(min(y), {s});", "y / min(y)", f"image ~ pareto(1, {s});"),
            (POSITIVE, f"y ~ pareto(min(y), {s});", "y / min(y)", f"image ~ pareto(1, {s});"),
            (REAL, f"y ~ normal(min(y), {s});", "y - min(y)", f"image ~ normal(0, {s});"),
            (REAL, f"y ~ normal(y[1] + {m}, 1);", "y - y[1]", f"image ~ normal({m}, 1);"),
        ]
    )
    spellings = [Text(statement), Text(on_image, transformed_data=f"vector[N] image = {image};")]
    return Likelihood("reads itself", outcome, spellings, None, rows=2)


def unnormalised(rng, given):
    m, s = given.location, given.positive
    density = f"normal_lpdf(y | {m}, {s})"
    statements = rng.choice(
        [
            [f"target += 2 * {density};", f"y ~ normal({m}, {s});\ny ~ normal({m}, {s});"],
            [f"target += 0.5 * {density};", f"target += {density} / 2;"],
            [f"target += {density} + normal_lpdf(y | 0, 2);", f"y ~ normal({m}, {s});\ny ~ normal(0, 2);"],
            [f"(y - {m}) / ({s}) ~ std_normal();", f"target += -0.5 * dot_self((y - {m}) / ({s}));"],
            # The tail is that of the side on which the data are not.
            [
                f"target += {density} - N * normal_lcdf(-1 | {m}, {s});",
                f"target += {density} - N * normal_lccdf(2 | {m}, {s});",
            ],
        ]
    )
    return Likelihood("unnormalised", REAL, list(map(Text, statements)), None)


RULES = {
    known_family: 22,
    hand_written: 4,
    switched: 1,
    transformed: 4,
    residuals: 1,
    truncated: 3,
    half_normal: 1,
    censored: 3,
    censored_uniform: 0.5,
    mixture: 3,
    extra_zeros: 2,
    latent_count: 0.7,
    circular: 1.5,
    ranks: 0.3,
    reads_itself: 0.6,
    unnormalised: 1.5,
}


def any_likelihood(rng, given):
    return rng.choices(list(RULES), list(RULES.values()))[0](rng, given)
