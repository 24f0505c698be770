"""Every row of the audit's tables of functions and distributions, against one compiled Stan program."""

import itertools
import re

import numpy as np
import pytest
from engines import opened

from stancompare.language.flatten import flatten
from stancompare.symbolic.distributions import ERRATIC_DENSITIES, ERRATIC_TAILS, RULES, WITHOUT_TAILS, Argument
from stancompare.symbolic.evaluate import new_env
from stancompare.symbolic.functions import BINARY, CONSTANTS, REDUCTIONS, UNARY
from stancompare.symbolic.trace import trace

INF = np.inf
SIZES = [1e-300, 1e-9, 0.3, 0.49999999999999994, 0.5, 1, 1.5, 2, 2.5, 3, 7, 9, 40, 800, 1e5, INF]
REALS = [0, *SIZES, *(-size for size in SIZES)]
INTEGERS = [-7, -2, -1, 0, 1, 2, 3, 7, 30]
LOCALS = """real a = v[2]; real b = v[3]; real c = v[4]; real d = v[5]; real f = v[6];
int i = to_int(v[7]); int j = to_int(v[8]); int k = to_int(v[9]); int l = to_int(v[10]); int m = to_int(v[11]);"""
REAL_NAMES, INTEGER_NAMES = "abcdf", "ijklm"


def written(name, *operands):
    if name.isidentifier() and name != "neg":
        return f"{name}({', '.join(operands)})"
    return f" {name} ".join(operands) if len(operands) == 2 else name.replace("neg", "-") + operands[0]


def function_calls():
    """Each call, with the variables that it reads. Beside the tables' rows stand the forms restated as those rows."""
    restated = [
        "*",
        "/",
        "^",
        "pow",
        "min",
        "max",
        "add",
        "subtract",
        "multiply",
        "divide",
        "elt_multiply",
        "elt_divide",
    ]
    calls = {f"{name}()": "" for name in CONSTANTS}
    for name, operands in itertools.product(UNARY, "ai"):
        if (name, operands) != ("!", "a"):
            calls[written(name, operands)] = operands
    for name, operands in itertools.product([*BINARY, *restated, "log_sum_exp"], ("ab", "ij")):
        if operands == "ij" or name not in ("%/%", "%", "choose", "min", "max"):
            calls[written(name, *operands)] = operands
    calls |= {f"{name}([a, b, 1])": "ab" for name in (*REDUCTIONS, "mean", "sd", "dot_self")}
    calls |= {f"{name}([a, b, 1]')[2]": "ab" for name in ("softmax", "log_softmax", "cumulative_sum")}
    return calls | {"fma(a, b, 2)": "ab", "log_mix(0.3, a, b)": "ab", "i && j": "ij", "i || j": "ij", "a ^ 2": "a"}


FUNCTIONS = function_calls()


LAWS = {name: rule for name, rule in RULES.items() if rule.law}
WHOLE = {
    "beta_binomial": [7],
    "binomial": [7],
    "binomial_logit": [7],
    "discrete_range": [0, 4],
    "hypergeometric": [4, 5, 6],
}


def law_call(name, function, *, vectorised=False):
    """The variates are `a` and `b`, or `i` and `j`."""
    rule, whole = RULES[name], len(WHOLE.get(name, []))
    first, second = "ij" if rule.discrete else "ab"
    arguments = [(INTEGER_NAMES if at < whole else REAL_NAMES)[2 + at] for at in range(len(rule.arguments.split()))]
    suffix = function if function != "density" else "lpmf" if rule.discrete else "lpdf"
    variate = f"{{{first}, {second}}}" if vectorised else first
    return f"{name}_{suffix}({' | '.join(filter(None, [variate, ', '.join(arguments)]))})"


PARTS = [
    (name, function)
    for name in LAWS
    for function in (("density",) if name in WITHOUT_TAILS else ("density", "lcdf", "lccdf", "cdf"))
    if (name, function) != ("beta_proportion", "cdf")
]
VECTORISED = [(name, function) for name, function in PARTS if name != "hypergeometric"]
CALLS = [*FUNCTIONS, *(law_call(*part) for part in PARTS), *(law_call(*part, vectorised=True) for part in VECTORISED)]


def from_stan(tools, text, rows):
    return opened(tools, text, engine="compiler").constrain(rows, generated=True)[:, -2:]


@pytest.fixture(scope="module")
def evaluated(in_worker, read):
    """A call and its variables' values -> the audit's values, Stan's, and where Stan gives one without rejecting."""
    branches = "\n".join(f"if (v[1] == {at}) out = {call};" for at, call in enumerate(CALLS))
    text = (
        f"parameters {{ vector[11] v; }} generated quantities {{ real out; real done = 1; {{ {LOCALS}\n{branches} }} }}"
    )
    declared = [f"array[N] real all_{name};" for name in REAL_NAMES] + [
        f"array[N] int all_{name};" for name in INTEGER_NAMES
    ]
    indexed = [re.sub(rf"\b[{REAL_NAMES}{INTEGER_NAMES}]\b", r"all_\g<0>[n]", call) for call in CALLS]
    statements = "\n".join(f"target += {call};" for call in indexed)
    program = read(f"data {{ int N; {' '.join(declared)} }} model {{ for (n in 1:N) {{ {statements} }} }}")
    traced = trace(program, flatten(program))

    def run(call, values):
        size = max(map(np.size, values.values()), default=1)
        columns = {name: np.broadcast_to(values.get(name, 0), size) for name in REAL_NAMES + INTEGER_NAMES}
        rows = np.column_stack([np.full(size, CALLS.index(call)), *columns.values()]).astype(float)
        stans, done = in_worker(from_stan, text, rows).T
        data = {"N": np.array(size)} | {f"all_{name}": column for name, column in columns.items()}
        env, effect = new_env(traced.variables, data, {}), traced.increments[CALLS.index(call)]
        return env.view(effect.value).enter(effect.scope)[1].constants(), stans, done == 1

    return run


def departures(values, ours, stans, compared):
    return [
        (
            {name: float(np.broadcast_to(column, len(ours))[row]) for name, column in values.items()},
            float(ours[row]),
            float(stans[row]),
        )
        for row in np.flatnonzero(compared)
    ]


@pytest.mark.parametrize("call", FUNCTIONS)
def test_each_function_is_stans(evaluated, call):
    grids = [INTEGERS if name in INTEGER_NAMES else REALS for name in FUNCTIONS[call]]
    values = dict(zip(FUNCTIONS[call], map(np.ravel, np.meshgrid(*grids)), strict=True))
    if "j" in values and any(sign in call for sign in ("/", "%", "divide")):
        values["j"] = np.where(values["j"] == 0, 5, values["j"])  # an integer over 0 ends the process
    if call.startswith("lchoose"):
        values = {name: np.where(column == -1, 4, column) for name, column in values.items()}  # a pole over a pole
    ours, stans, accepted = evaluated(call, values)
    assert accepted.any()
    agree = np.isclose(ours, stans, rtol=1e-9, atol=1e-9, equal_nan=True)
    # Where an infinite operand leaves either side with no number, the audit draws no conclusion.
    agree |= np.isnan(ours + stans) & np.isinf([np.zeros(len(ours)), *values.values()]).any(axis=0)
    assert departures(values, ours, stans, accepted & ~agree) == []


def law_values(name):
    """Variates in the bulk, far out, on the edges and outside, for small and large arguments."""
    rule, whole, blocks = RULES[name], WHOLE.get(name, []), []
    for size in (0.4, 1, 6):
        usual = {"real": 0.3, "probability": 0.35, "above": 2.5}
        arguments = [usual.get(kind, size * (0.6 + 0.7 * at)) for at, kind in enumerate(rule.arguments.split())]
        arguments[: len(whole)] = whole
        law, levels = rule.law(*arguments), np.array([1e-20, 1e-8, 0.01, 0.3] if not rule.discrete else [0.01, 0.3])
        with np.errstate(all="ignore"):
            edges = np.add.outer(law.support(), [-1, 0, 1]).ravel()
            variates = np.concatenate([law.ppf(levels), law.isf(levels), edges, [60]])
        variates = variates[np.abs(variates) < 1e4]
        names = INTEGER_NAMES if rule.discrete else REAL_NAMES
        block = {names[0]: variates, names[1]: law.median(), "below": variates <= law.support()[0]}
        block |= {(INTEGER_NAMES if at < len(whole) else REAL_NAMES)[2 + at]: x for at, x in enumerate(arguments)}
        block["inside"] = (variates > law.support()[0]) & (variates < law.support()[1])
        blocks.append({key: np.broadcast_to(column, len(variates)) for key, column in block.items()})
    values = {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}
    return values, values.pop("inside"), values.pop("below")


def agreeing(function, ours, stans):
    """A density must keep its digits. A tail may lose them far out, which each run looks for where it matters."""
    if function == "density":
        return np.isclose(ours, stans, rtol=1e-7, atol=1e-9) | (np.maximum(ours, stans) < -700)
    return np.isclose(*((ours, stans) if function == "cdf" else np.exp([ours, stans])), rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize(("name", "function"), PARTS)
def test_each_law_is_stans(evaluated, name, function):
    values, inside, below = law_values(name)
    ours, stans, accepted = evaluated(law_call(name, function), values)
    assert accepted[inside].all()
    agree = agreeing(function, ours, stans)
    if name in (ERRATIC_DENSITIES if function == "density" else ERRATIC_TAILS):
        assert agree.any()
        assert not agree[accepted].all()
        return
    assert departures(values, ours, stans, accepted & ~agree) == []
    if (name, function) in VECTORISED:
        ours, stans, accepted = evaluated(law_call(name, function, vectorised=True), values)
        # Stan may stop at a limit that is not above the support's lower end. Each run looks for that too.
        stopped = below & (stans == 0) & (function == "lccdf")
        assert departures(values, ours, stans, accepted & ~agreeing(function, ours, stans) & ~stopped) == []


def usual_arguments(name):
    values = {"real": 0.3, "probability": 0.35, "above": 2.5}
    given = [values.get(kind, 0.6 + 0.7 * at) for at, kind in enumerate(RULES[name].arguments.split())]
    return WHOLE.get(name, []) + given[len(WHOLE.get(name, [])) :]


@pytest.mark.parametrize("name", [name for name, rule in LAWS.items() if not rule.discrete])
def test_support_and_centre(name):
    def value(end):
        return usual_arguments(name)[end.position] if isinstance(end, Argument) else end

    rule, law = RULES[name], RULES[name].law(*usual_arguments(name))
    assert law.support() == pytest.approx(tuple(map(value, rule.support)))
    if rule.centre is not None:
        assert law.cdf(value(rule.centre) - 0.7) == pytest.approx(law.sf(value(rule.centre) + 0.7))


@pytest.mark.parametrize("name", LAWS)
def test_each_law_can_be_drawn_from_with_the_audits_floats(name):
    law = RULES[name].law(*(np.full(4000, float(value)) for value in usual_arguments(name)))
    draws, middle = law.rvs(size=4000, random_state=1), np.ravel(law.median())[0]
    assert np.mean(draws <= middle) == pytest.approx(np.ravel(law.cdf(middle))[0], abs=4 * 0.5 / np.sqrt(4000))
