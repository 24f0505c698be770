"""Read the statements of --hypothesis, and give each to the models that have the quantities that it names."""

import contextlib
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from stancompare.errors import InputError
from stancompare.formulas import Marginal, NoMeans, cannot_be_asked, named_in, parameter_names
from stancompare.language.arithmetic import FUNCTIONS, read_formula
from stancompare.language.flatten import flatten
from stancompare.request.means import is_mean, with_means
from stancompare.request.model import Model
from stancompare.request.statement import Condition, Hypothesis, element_of, symbol
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.evaluate import new_env
from stancompare.symbolic.trace import trace
from stancompare.wording import listed, suggestion

MOST_HYPOTHESES = 50
_PART = r"[^\W\d][\w.]*(?:\[[^\]]*\])?"
# A number comes first, so that the `e` of 1e-3 is not taken for a name.
_WORD = re.compile(
    rf"(?P<number>[\d.]+(?:[eE][-+]?\d+)?)|`(?P<quoted>[^`]+)`|(?P<mean>{Marginal.CALL})"
    rf"|{_PART}(?::{_PART})*(?P<call>\s*\()?"
)
_RELATION = re.compile(r"([<>=]=?)")
_HOW_TO_WRITE = (
    "Write comparisons such as `b > 0`, `-0.1 < b < 0.1` or `m[1] = m[2]`, joined by `and`. Each side may use names, "
    f"numbers, + - * / ^ and the functions {listed(FUNCTIONS)}. Put a name with other signs in backticks."
)


def read_hypothesis(text: str) -> Hypothesis:
    """Parse a statement into a range for each of its quantities. No part of it is run as code."""
    names: list[str] = []

    def with_symbol(word: re.Match[str]) -> str:
        if word["number"] or word["call"] or word[0] == "and":
            return word[0]
        name = word["quoted"] or word["mean"]
        name = name or re.sub(r"(?<=\[)[\d\s,]+(?=\])", lambda index: "".join(index[0].split()), word[0])
        if name not in names:
            names.append(name)
        return symbol(names.index(name))

    ranges: dict[str, tuple[float, float]] = {}
    points: dict[str, float] = {}
    try:
        for chain in re.split(r"\band\b", _WORD.sub(with_symbol, text)):
            for expression, relation, bound in _comparisons(chain):
                low, high = ranges.get(expression, (-math.inf, math.inf))
                if relation == "=":
                    is_possible = points.setdefault(expression, bound) == bound
                else:
                    low, high = (max(low, bound), high) if relation == ">" else (low, min(high, bound))
                    is_possible = low < high
                ranges[expression] = low, high
                if not is_possible or (expression in points and not low < points[expression] < high):
                    raise InputError(f"No value satisfies the hypothesis `{text}`. Check the directions of its signs.")
    except SyntaxError:
        raise InputError(f"--hypothesis cannot read `{text}`. {_HOW_TO_WRITE}") from None
    conditions = [Condition(expression, point, point) for expression, point in points.items()]
    conditions += [Condition(expression, *ends) for expression, ends in ranges.items() if expression not in points]
    return Hypothesis(text, tuple(names), tuple(conditions))


def _comparisons(chain: str) -> Iterator[tuple[str, str, float]]:
    """Turn a chain such as `0 < a < b` into comparisons of an expression with a number, by `<`, `>` or `=`."""
    pieces = _RELATION.split(chain)
    try:
        sides = [read_formula(side) for side in pieces[::2]]
    except InputError:
        raise SyntaxError from None
    if len(sides) < 2:
        raise SyntaxError
    for (left, right), sign in zip(pairwise(sides), pieces[1::2], strict=True):
        relation = sign[0]
        if not left.variables:
            left, right, relation = right, left, {"<": ">", ">": "<", "=": "="}[relation]
        bound = 0.0 if right.variables else float(right.at({}, "")[0])
        if not left.variables or not math.isfinite(bound):
            raise SyntaxError
        yield f"({left.text}) - ({right.text})" if right.variables else left.text, relation, bound


def with_hypotheses(models: Sequence[Model], statements: str | Sequence[str]) -> list[Model]:
    """Give each model the hypotheses whose names it has. Refuse a hypothesis that fits none of the models."""
    texts = list(dict.fromkeys([statements] if isinstance(statements, str) else statements))
    if len(texts) > MOST_HYPOTHESES or not all(isinstance(text, str) for text in texts):
        raise InputError(f"--hypothesis takes up to {MOST_HYPOTHESES} statements, each as text such as 'b > 0'.")
    if not texts:
        return list(models)
    coefficients = {name for model in models for name in named_in(model.design)}
    for text, name in product(texts, sorted(name for name in coefficients if "(" in name)):
        if name.replace(" ", "") in re.sub(rf"`[^`]*`|{Marginal.CALL}|\s", "", text):
            raise InputError(f"In the hypothesis {text}, put {name} in backticks, as in '`{name}` > 0'.")
    hypotheses = [read_hypothesis(text) for text in texts]
    shapes = {model.name: _shapes(model, coefficients) for model in models}
    tested: dict[str, list[Hypothesis]] = {model.name: [] for model in models}
    for hypothesis in hypotheses:
        lacks = {model.name: _lack(hypothesis, model, shapes[model.name]) for model in models}
        for model in (model for model in models if not lacks[model.name]):
            asked = replace(hypothesis, refusal=_refusal(hypothesis, model))
            try:
                tested[model.name].append(with_means(asked, model.design) if model.design else asked)
            except NoMeans as reason:
                lacks[model.name] = f"cannot weigh it, since {reason}."
        if all(lacks.values()):
            reasons = " ".join(f"`{name}` {lack}" for name, lack in list(lacks.items())[-3:])
            raise InputError(f"No model has all that the hypothesis `{hypothesis.text}` names. {reasons}")
    return [replace(model, hypotheses=tuple(tested[model.name])) for model in models]


def _refusal(hypothesis: Hypothesis, model: Model) -> str | None:
    """Give the reason, if a condition would weigh the data against a prior that they placed themselves."""
    for names in map(hypothesis.names_in, hypothesis.conditions):
        if model.design and (reason := cannot_be_asked(model.design, names)):
            return reason
        if centred := sorted(names.intersection(model.centred_on_data)):
            return (
                f"the prior of {listed(centred)} is centred on these data. To test a mean, compare the formulas "
                "`y ~ 0` and `y ~ 1`, whose `Intercept` is then centred on 0. Otherwise write a program with your prior"
            )
    return None


def _shapes(model: Model, coefficients: Collection[str]) -> dict[str, tuple[float, ...]]:
    """Return the sizes of the parameters and transformed parameters, infinite where only Stan can work them out."""
    if model.design:
        # A formula without the term `sigma` must not answer for it with its own parameter of that name.
        return {name: () for name in parameter_names(model.design) if name not in coefficients}
    program = model.program()
    if program is None:
        return {}
    declared = program.declared("parameters") + program.declared("transformed parameters")
    shapes = {node.name: (math.inf,) * node.sized.type.rank for node in declared if node.sized.type.plain}
    with contextlib.suppress(Unknown):
        traced = trace(program, flatten(program))
        env = new_env(traced.variables, {name: np.asarray(value) for name, value in model.data.items()}, {})
        for name, value in traced.quantities.items():
            shapes[name] = tuple(env.view(dim).integers(dim)[0] for dim in value.declared.sized.dims)
    return shapes


def _lack(hypothesis: Hypothesis, model: Model, shapes: Mapping[str, tuple[float, ...]]) -> str | None:
    """End a sentence that says which of the hypothesis's names the model lacks, if it lacks any."""
    program = None if model.design else model.program()
    generated = [node.name for node in program.declared("generated quantities")] if program else []
    coefficients = named_in(model.design)
    for name in (
        name for name in hypothesis.names if name not in coefficients and not (model.design and is_mean(name))
    ):
        variable, index = element_of(name)
        if variable in generated:
            return f"has `{variable}` in `generated quantities`. Move it to `transformed parameters`."
        if variable not in shapes:
            known = [*coefficients, *shapes]
            there = f" It has {listed(known)}.{suggestion(variable, known)}" if known else ""
            return f"has no {'coefficient' if model.design else 'parameter'} `{name}`.{there}"
        shape = shapes[variable]
        if len(index) != len(shape):
            first = f"{variable}[{','.join('1' for _ in shape)}]" if shape else variable
            return f"has no single number `{name}`. Name one, as in `{first}`."
        if not all(0 <= at < size for at, size in zip(index, shape, strict=True)):
            return f"has no `{name}`. Indices count from 1, and `{variable}` has size {' by '.join(map(str, shape))}."
    return None
