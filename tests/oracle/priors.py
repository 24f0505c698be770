"""The grammar of priors on one parameter, `a`, or on two, `a` and `b`."""

from dataclasses import dataclass, replace

from oracle.text import Text, bounds, log_mass_between, truncation


@dataclass(frozen=True)
class Prior:
    """All the spellings give the parameters the same distribution, once each is divided by its mass."""

    kind: str
    spellings: list[Text]
    ranges: dict[str, str]
    """Where each parameter lies: "real", "positive" or "unit", or "wide" if it can be very large."""
    proper: bool = True


# For each family: its support, whether it has a heavy tail, some arguments, and its log kernel.
FAMILIES = {
    "normal": ((None, None), False, [(0, 1), (0.5, 0.8), (-0.4, 1.2)], "-0.5 * square(({x} - {0}) / {1})"),
    "student_t": (
        (None, None),
        True,
        [(4, 0, 1), (3, 0.5, 1.5)],
        "-({0} + 1) / 2.0 * log1p((({x} - {1}) / {2})^2 / {0})",
    ),
    "cauchy": ((None, None), True, [(0, 1), (0.5, 0.7)], "-log1p(square(({x} - {0}) / {1}))"),
    "logistic": ((None, None), False, [(0, 0.6), (0.5, 0.5)], "-({x} - {0}) / {1} - 2 * log1p_exp(-({x} - {0}) / {1})"),
    "double_exponential": ((None, None), False, [(0, 0.8)], "-abs({x} - {0}) / {1}"),
    "gumbel": ((None, None), False, [(0, 0.8)], "-({x} - {0}) / {1} - exp(-({x} - {0}) / {1})"),
    "exponential": ((0, None), False, [(1,), (0.7,)], "-{0} * {x}"),
    "gamma": ((0, None), False, [(2, 2), (3, 1.5)], "({0} - 1) * log({x}) - {1} * {x}"),
    "inv_gamma": ((0, None), True, [(3, 2)], "-({0} + 1) * log({x}) - {1} / {x}"),
    "lognormal": ((0, None), False, [(0, 0.6), (0.3, 0.5)], "-log({x}) - 0.5 * square((log({x}) - {0}) / {1})"),
    "weibull": ((0, None), False, [(1.5, 1.2)], "({0} - 1) * log({x}) - ({x} / {1})^{0}"),
    "beta": ((0, 1), False, [(2, 2), (1, 3), (2.5, 1.5)], "({0} - 1) * log({x}) + ({1} - 1) * log1m({x})"),
}
VECTOR = {"a": "v[1]", "b": "v[2]"}


def _range(lower, upper, heavy=False):
    if heavy and None in (lower, upper):
        return "wide"
    if lower is None or lower < 0:
        return "real"
    return "unit" if upper is not None and upper <= 1 else "positive"


def _stated(rng, variate, family, arguments):
    """State one density in one of the usual ways."""
    return rng.choice(
        [
            f"{variate} ~ {family}({arguments});",
            f"target += {family}_lpdf({variate} | {arguments});",
            f"target += {family}_lupdf({variate} | {arguments});",
        ]
    )


def known_family(rng, x):
    family = rng.choice([*FAMILIES, "normal", "normal", "gamma"])
    support, heavy, choices, kernel = FAMILIES[family]
    numbers = rng.choice(choices)
    arguments = ", ".join(map(str, numbers))
    cuts = {
        (None, None): [(0, None), (0, None), (None, 1), (-1, 2), (0, 1), (0.5, None)],
        (0, None): [(0, 3), (0.5, None), (0.2, 1)],
        (0, 1): [(0.2, 1), (0, 0.7)],
    }
    lower, upper = rng.choice([support, rng.choice(cuts[support])])
    declared = f"real{bounds(lower, upper)} {x};"
    density = f"{family}_lpdf({x} | {arguments})"
    names = [f"{x}_argument_{at}" for at in range(len(numbers))]
    spellings = [
        Text(f"target += {density};", declared),
        Text(_stated(rng, x, family, arguments), declared),
        Text(f"target += {kernel.format(*(f'({float(number)})' for number in numbers), x=x)};", declared),
        Text(
            f"target += lprior_{x};", declared, transformed_parameters=f"real lprior_{x} = 0;\nlprior_{x} += {density};"
        ),
        Text(f"{x} ~ prior_{x}();", declared, f"real prior_{x}_lpdf(real {x}) {{ return {density}; }}"),
        Text(
            _stated(rng, x, family, ", ".join(names)),
            declared,
            data=" ".join(f"real {name};" for name in names),
            values=dict(zip(names, map(float, numbers), strict=True)),
        ),
    ]
    if (lower, upper) != support:
        limits = [None if limit == end else limit for limit, end in zip((lower, upper), support, strict=True)]
        mass = log_mass_between(family, arguments, *limits)
        spellings += [
            Text(f"{x} ~ {family}({arguments}) {truncation(*limits)};", declared),
            Text(f"target += {density} - {mass};", declared),
            Text(f"target += {density} - 2 * {mass};", declared),
            Text(f"target += {density} + log(2);", declared),
        ]
    if lower is None and upper is None:
        spellings.append(Text(f"target += {density};", f"real<offset=0.3, multiplier=1.5> {x};"))
    return Prior("known family", spellings, {x: _range(lower, upper, heavy)})


def computed_bound(rng, x):
    """Each bound is 3, since Stan's quotient of two integers is an integer."""
    statement = rng.choice(["", f"{x} ~ normal(2, 2);", f"{x} ~ uniform(0, 5);", f"{x} ~ exponential(0.3);"])
    integers = Text(data=f"int top_{x}; int bottom_{x};", values={f"top_{x}": 7, f"bottom_{x}": 2})
    limits = ["3", f"top_{x} ./ bottom_{x}", f"top_{x} %/% bottom_{x}", f"floor(top_{x} / 2.0)", f"bottom_{x} + 1"]
    spellings = [integers + Text(statement, f"real{bounds(0, limit)} {x};") for limit in limits]
    return Prior("computed bound", spellings, {x: "positive"})


def transformed(rng, x):
    """A density of a one-to-one function of the parameter. Without its Jacobian, it is another prior."""
    where, function, inverse, log_slope, family, arguments, support = rng.choice(
        [
            ((0, None), "log({})", "exp({})", "-log({})", "normal", "0.2, 0.6", (None, None)),
            ((0, None), "square({})", "sqrt({})", "log(2 * {})", "gamma", "2, 1", (0, None)),
            ((0, None), "inv_square({})", "inv_sqrt({})", "log(2) - 3 * log({})", "gamma", "3, 2", (0, None)),
            ((0, None), "sqrt({})", "square({})", "-0.5 * log({})", "normal", "0.5, 0.5", (0, None)),
            ((0, 1), "logit({})", "inv_logit({})", "-log({0}) - log1m({0})", "normal", "0.3, 1", (None, None)),
            ((None, None), "exp({})", "log({})", "{}", "gamma", "3, 2", (0, None)),
            ((None, None), "1 - 2 * {}", "(1 - {}) / 2", "log(2)", "normal", "0, 2", (None, None)),
            (
                (None, None),
                "inv_logit({})",
                "logit({})",
                "log_inv_logit({0}) + log1m_inv_logit({0})",
                "beta",
                "3, 4",
                (0, 1),
            ),
        ]
    )
    declared, image, log_slope = f"real{bounds(*where)} {x};", function.format(x), log_slope.format(x)
    direct = Text(_stated(rng, image, family, arguments), declared)
    on_image = _stated(rng, f"{x}_image", family, arguments)
    named = Text(on_image, declared, transformed_parameters=f"real {x}_image = {image};")
    if rng.random() < 0.4:
        return Prior("transform without Jacobian", [direct, named], {x: _range(*where)})
    spellings = [
        direct + Text(f"target += {log_slope};"),
        named + Text(f"target += {log_slope};"),
        named + Text(transformed_parameters=f"jacobian += {log_slope};"),
        Text(
            on_image,
            f"real{bounds(*support)} {x}_image;",
            transformed_parameters=f"real {x} = {inverse.format(f'{x}_image')};",
        ),
    ]
    return Prior("transform", spellings, {x: _range(*where)})


def several_terms(rng, x):
    """Products, powers and mixtures of densities, and densities of a many-to-one function."""
    first, second = f"normal_lpdf({x} | -0.5, 1)", f"normal_lpdf({x} | 1, 0.8)"
    statements = rng.choice(
        [
            [f"target += {first} + {second};", f"{x} ~ normal(-0.5, 1);\n{x} ~ normal(1, 0.8);"],
            [f"target += 2 * {first};", f"for (twice in 1:2) {{\n{x} ~ normal(-0.5, 1);\n}}"],
            [f"target += 0.5 * {second};", f"target += {second} / 2;", f"{x} ~ normal(1, 0.8 * sqrt2());"],
            [
                f"target += log_mix(0.25, {first}, {second});",
                f"target += log_sum_exp(log(0.25) + {first}, log(0.75) + {second});",
                f"target += log_sum_exp({first}, log(3) + {second});",
                f"target += log(exp({first}) + 3 * exp({second}));",
            ],
            [f"target += -square({x});", f"square({x}) ~ exponential(1);", f"abs({x}) ~ normal(0, sqrt(0.5));"],
            [f"target += {first};", f"-0.5 ~ normal({x}, 1);", f"-{x} ~ normal(0.5, 1);"],
            [f"target += {first} + normal_lcdf({x} | 0, 1);", f"{x} ~ normal(-0.5, 1);\ntarget += log(Phi({x}));"],
        ]
    )
    where = rng.choice([(None, None), (0, None), (-1, 2)])
    return Prior("several terms", [Text(s, f"real{bounds(*where)} {x};") for s in statements], {x: _range(*where)})


def improper(rng, x):
    where, statements = rng.choice(
        [
            ((None, None), ["", "target += 0;"]),
            ((0, None), [f"target += -log({x});", f"target += log(inv({x}));"]),
            ((0, None), [f"target += -{x} - log({x});", f"{x} ~ exponential(1);\ntarget += -log({x});"]),
            ((0, None), [f"log({x}) ~ cauchy(0, 1);", f"target += student_t_lpdf(log({x}) | 1, 0, 1);"]),
            ((0, None), [f"inv({x}) ~ exponential(1);", f"target += -1 / {x};"]),
            ((0, None), [f"target += -log1p({x});", f"target += -log(1 + {x});"]),
            ((None, None), [f"exp({x}) ~ normal(0, 1);", f"target += -0.5 * exp(2 * {x});"]),
            ((None, None), [f"inv_logit({x}) ~ beta(1, 2);", f"target += log1m_inv_logit({x});"]),
            ((0, 1), [f"target += -log({x}) - log1m({x});", f"target += -log({x} * (1 - {x}));"]),
        ]
    )
    spellings = [Text(statement, f"real{bounds(*where)} {x};") for statement in statements]
    return Prior("improper", spellings, {x: _range(*where)}, proper=False)


def one_parameter(rng, x="a"):
    rules = {known_family: 10, computed_bound: 1.5, transformed: 4, several_terms: 3, improper: 1}
    return rng.choices(list(rules), list(rules.values()))[0](rng, x)


def independent(rng):
    first, second = one_parameter(rng, "a"), one_parameter(rng, "b")
    spellings = [rng.choice(first.spellings) + rng.choice(second.spellings) for _ in range(4)]
    return Prior(
        f"{first.kind}, {second.kind}", spellings, first.ranges | second.ranges, first.proper and second.proper
    )


def hierarchical(rng):
    top = Text(_stated(rng, "a", "gamma", "4, 4"), "real<lower=0> a;")
    location, scale = rng.choice([("a", "1"), ("0", "a"), ("a", "a"), ("0.5", "sqrt(a)")])
    arguments, lower = f"{location}, {scale}", rng.choice([None, 0, 0, 0.5])
    declared = f"real{bounds(lower)} b;"
    below = [Text(f"b ~ normal({arguments});", declared), Text(f"target += normal_lpdf(b | {arguments});", declared)]
    if lower is None:
        below += [
            Text(f"b ~ normal({arguments});", f"real<offset={location}, multiplier={scale}> b;"),
            Text("z ~ std_normal();", "real z;", transformed_parameters=f"real b = {location} + {scale} * z;"),
            Text(f"(b - {location}) / {scale} ~ std_normal();\ntarget += -log({scale});", declared),
        ]
    elif rng.random() < 0.5:
        below = [
            Text(f"b ~ normal({arguments}) {truncation(lower)};", declared),
            Text(f"target += normal_lpdf(b | {arguments}) - normal_lccdf({lower} | {arguments});", declared),
        ]
    return Prior("hierarchical", [top + text for text in below], {"a": "positive", "b": _range(lower, None)})


def linear_map(rng):
    """Densities of one, two or three linear combinations. They are proper only if they span both directions."""
    combinations = [(1, 0), (0, 1), (1, -1), (1, 1), (-1, 1), (1, 0.5), (2, -1), (0.5, 0.5), (-0.5, 1)]
    rows = rng.sample(combinations, rng.choice([1, 2, 2, 2, 2, 2, 3]))
    family, arguments = rng.choice([("normal", "0, 1.5"), ("normal", "0.5, 1.2"), ("logistic", "0.3, 0.8")])
    lower = rng.choice([None, None, None, 0])
    scalars, vector = f"real{bounds(lower)} a; real{bounds(lower)} b;", f"vector{bounds(lower)}[2] v;"

    def combination(row):
        terms = [
            {1: x, -1: f"-{x}"}.get(weight, f"{weight} * {x}") for weight, x in zip(row, "ab", strict=True) if weight
        ]
        return " + ".join(terms).replace("+ -", "- ")

    statements = "\n".join(_stated(rng, combination(row), family, arguments) for row in rows)
    matrix = Text(parameters=vector, data=f"matrix[{len(rows)}, 2] R;", values={"R": rows}, aliases=VECTOR)
    spellings = [
        Text(statements, scalars),
        Text(statements, vector, aliases=VECTOR),
        matrix + Text(_stated(rng, "R * v", family, arguments)),
        matrix + Text(f"w ~ {family}({arguments});", transformed_parameters=f"vector[{len(rows)}] w = R * v;"),
    ]
    spans = any(first[0] * second[1] != first[1] * second[0] for first in rows for second in rows)
    confined = lower == 0 and rows[0][0] * rows[0][1] > 0
    return Prior("linear map", spellings, dict.fromkeys("ab", _range(lower, None)), spans or confined)


def quadratic_form(rng):
    """A hand-written normal kernel, which is proper on the whole plane only if its matrix is positive definite."""
    first, second, cross = rng.choice([1, 2]), rng.choice([0.5, 1, 2]), rng.choice([-1, -0.5, 0, 0.5, 1])
    slope, lower = rng.choice([0, 0.5]), rng.choice([None, None, None, 0])
    vector = Text(parameters=f"vector{bounds(lower)}[2] v;", aliases=VECTOR)
    matrix = vector + Text(data="matrix[2, 2] Q;", values={"Q": [[first, cross], [cross, second]]})
    polynomial = f"target += -0.5 * ({first} * a^2 + {second} * b * b) - ({cross}) * a * b + {slope} * a;"
    densities = f"a ~ normal({slope / first}, inv_sqrt({first}));\nb ~ normal(0, inv_sqrt({second}));"
    spellings = [
        Text(polynomial, f"real{bounds(lower)} a; real{bounds(lower)} b;"),
        vector + Text(f"{densities}\ntarget += -({cross}) * a * b;"),
        matrix + Text(f"target += -0.5 * quad_form(Q, v) + {slope} * a;"),
        matrix + Text(f"target += -0.5 * dot_product(v, Q * v);\ntarget += {slope} * a;"),
    ]
    proper = first * second > cross**2 or (lower == 0 and cross > 0)
    return Prior("quadratic form", spellings, dict.fromkeys("ab", _range(lower, None)), proper)


def differences(rng):
    """A prior on the difference, which is proper only with something that fixes the level."""
    level = rng.choice(
        ["", "a ~ normal(0, 1);", "sum(v) ~ normal(0, 1.5);", "mean(v) ~ normal(0, 1);", "v ~ normal(0, 2);"]
    )
    constrained = rng.random() < 0.3
    declared = "sum_to_zero_vector[2] v;" if constrained else "vector[2] v;"
    edges = Text(data="array[1] int from; array[1] int to;", values={"from": [1], "to": [2]})
    statements = [
        "b - a ~ normal(0, 1);",
        "b ~ normal(a, 1);",
        "target += -0.5 * dot_self(v[from] - v[to]);",
        "target += -0.5 * square(a - b);",
        "v[2:2] ~ normal(v[1:1], 1);",
    ]
    spellings = [edges + Text(f"{statement}\n{level}", declared, aliases=VECTOR) for statement in statements]
    return Prior("differences", spellings, dict.fromkeys("ab", "real"), bool(level) or constrained)


def ordered(rng):
    lower = rng.choice([None, None, 0])
    family, arguments = rng.choice([("normal", "0.5, 1"), ("logistic", "0, 0.7"), *[("gamma", "2, 2")] * (lower == 0)])
    on_a, on_b = (_stated(rng, x, family, arguments) for x in "ab")
    statements, proper = rng.choice(
        [
            (f"{on_a}\n{on_b}", True),
            (f"{on_a}\n{on_b}", True),
            (f"{on_a}\nb ~ normal(1, 1.3);", True),
            (f"{on_a}\nb - a ~ {rng.choice(['gamma(2, 2)', 'normal(0, 1)', 'normal(1, 1)', 'exponential(1)'])};", True),
            (f"{on_a}\nb ~ normal(a, 1);", True),
            (f"{on_a}\nb ~ normal(0, 1.5) T[a, ];", True),
            (f"{on_a}\nlog(b - a) ~ normal(0, 0.6);", True),
            (f"{on_b}\nb - a ~ exponential(1);", True),
            (on_a, False),
            (on_b, lower == 0),
        ]
    )
    vector = f"{'ordered' if lower is None else 'positive_ordered'}[2] v;"
    spellings = [
        Text(statements, vector, aliases=VECTOR),
        Text(statements, f"real{bounds(lower)} a; real<lower=a> b;"),
        Text(statements, f"real{bounds(lower)} b; real{bounds(lower, 'b')} a;"),
        Text(statements, f"real{bounds(lower)} a; real<lower=0> gap;", transformed_parameters="real b = a + gap;"),
    ]
    if statements == f"{on_a}\n{on_b}":
        spellings.append(Text(_stated(rng, "v", family, arguments), vector, aliases=VECTOR))
    return Prior("ordered", spellings, dict.fromkeys("ab", _range(lower, None)), proper)


def dependent_bounds(rng):
    top = rng.choice([("gamma", "3, 3", 0, None), ("beta", "2, 2", 0, 1), ("normal", "0.5, 1", 0, None)])
    lower, upper = rng.choice(
        [
            (0, "a"),
            ("-a", "a"),
            ("a", "a + 1"),
            ("a", "2 * a"),
            (0, "inv(1 + a)"),
            ("fmax(a, 0.5)", None),
            (None, "fmin(a, 1)"),
        ]
    )
    choices = [
        ["b ~ normal(0.5, 1);", "target += normal_lpdf(b | 0.5, 1);", "target += -0.5 * square(b - 0.5);"],
        [
            f"b ~ normal(0.5, 1) {truncation(lower, upper)};",
            f"target += normal_lpdf(b | 0.5, 1) - {log_mass_between('normal', '0.5, 1', lower, upper)};",
        ],
    ]
    if None not in (lower, upper):
        choices += [["", "target += 0;"], [f"b ~ uniform({lower}, {upper});", f"target += -log({upper} - ({lower}));"]]
    declared = f"real{bounds(*top[2:])} a; real{bounds(lower, upper)} b;"
    spellings = [Text(f"{_stated(rng, 'a', *top[:2])}\n{statement}", declared) for statement in rng.choice(choices)]
    return Prior("dependent bounds", spellings, {"a": _range(*top[2:]), "b": "real"})


def joint(rng):
    """Multivariate densities, and conditional densities that read each other."""
    if rng.random() < 0.4:
        statements = rng.choice(
            [
                ["v ~ dirichlet([2, 3, 1]');", "target += log(a) + 2 * log(b);", "a ~ beta(2, 1);\nb ~ beta(3, 1);"],
                ["", "v ~ dirichlet(rep_vector(1, 3));", "a ~ uniform(0, 1);"],
            ]
        )
        spellings = [Text(statement, "simplex[3] v;", aliases=VECTOR) for statement in statements]
        triangle = "real<lower=0, upper=1> a; real<lower=0, upper=1 - a> b;"
        return Prior("simplex", [*spellings, Text(statements[2], triangle)], dict.fromkeys("ab", "unit"))
    statements, proper = rng.choice(
        [
            (["v ~ multi_normal([0, 0]', [[1, 0.5], [0.5, 1.25]]);", "a ~ std_normal();\nb ~ normal(a / 2, 1);"], True),
            (["v ~ multi_normal_prec([0, 0]', [[2, -1.5], [-1.5, 2.25]] * 0.25);"], True),
            (["a ~ normal(0.5 * b, 1);\nb ~ normal(-a, 2);", "a - b / 2 ~ normal(0, 1);\na + b ~ normal(0, 2);"], True),
            (["a ~ normal(b, 1);\nb ~ normal(a, 1);", "target += -square(a - b);"], False),
        ]
    )
    lower = rng.choice([None, None, 0])
    vector = Text(parameters=f"vector{bounds(lower)}[2] v;", aliases=VECTOR)
    spellings = [replace(vector, model=statement) for statement in statements]
    return Prior("joint", spellings, dict.fromkeys("ab", _range(lower, None)), proper)


def any_prior(rng):
    rules = {
        one_parameter: 10,
        independent: 3,
        hierarchical: 2,
        linear_map: 3,
        quadratic_form: 1.5,
        differences: 1.5,
        ordered: 3,
        dependent_bounds: 2,
        joint: 1.5,
    }
    return rng.choices(list(rules), list(rules.values()))[0](rng)
