"""Read the user's statements of --prior, and give each to the quantities of a formula that it names."""

import math
import re
from collections.abc import Iterable, Sequence

from stancompare.errors import InputError
from stancompare.formulas.expressions.grammar import Node, Unparsable, parse
from stancompare.records import OwnPrior
from stancompare.symbolic.distributions import RULES, Argument, log_probability
from stancompare.wording import listed, suggestion

DISTRIBUTIONS = {name: rule for name, rule in RULES.items() if rule.variate == "real" and rule.law}
LEAST_MASS = 1e-6
"""A distribution with less than this on the values that are allowed was not meant, and Stan's tails lose digits."""
_STATEMENT = re.compile(r"(.+)~([^~]+?)(?:T\s*\[([^,\]]*),([^,\]]*)\])?[\s;]*", re.DOTALL)
_EXAMPLE = "as in 'dose ~ normal(0, 0.5)' or 'dose ~ student_t(3, 0, 1) T[0, ]'"


def read_priors(texts: Iterable[str]) -> list[OwnPrior]:
    """Parse the statements, of which only a known distribution's name and numbers ever reach a program."""
    priors: dict[tuple[str, ...], OwnPrior] = {}
    for number, text in enumerate(dict.fromkeys(texts), 1):
        prior = read_statement(text, f"own_{number}")
        if priors.setdefault(spelling(prior.name), prior) is not prior:
            raise InputError(f"--prior gives `{prior.name}` two priors. To compare them, use --vary or two runs.")
    return list(priors.values())


def read_statement(text: str, variable: str = "", flag: str = "--prior") -> OwnPrior:
    opening = f"{flag} cannot use `{text}`:"
    try:
        if not (parts := _STATEMENT.fullmatch(text)) or (call := parse(parts[2].strip())).kind != "call":
            raise Unparsable("no statement")
        arguments = tuple(map(_number, call.parts))
        lower, upper = (_number(parse(end)) if end and end.strip() else None for end in (parts[3], parts[4]))
    except Unparsable:
        raise InputError(f"{opening} write a name, a ~ and a distribution with numbers, {_EXAMPLE}.") from None
    if call.word not in DISTRIBUTIONS:
        hint = suggestion(call.word, DISTRIBUTIONS) or f" They are {listed(DISTRIBUTIONS, len(DISTRIBUTIONS))}."
        raise InputError(f"{opening} `{call.word}` is not one of Stan's continuous distributions.{hint}")
    if len(kinds := DISTRIBUTIONS[call.word].arguments.split()) != len(arguments):
        raise InputError(f"{opening} in Stan, `{call.word}` takes {len(kinds)} number{'s' * (len(kinds) != 1)}.")
    ranges = {"real": (-math.inf, math.inf), "positive": (0, math.inf), "probability": (0, 1)}
    for at, (kind, value) in enumerate(zip(kinds, arguments, strict=True), 1):
        low, high = ranges.get(kind, (arguments[0], math.inf))
        if not low < value < high:
            must = f"between {low:g} and {high:g}" if high < math.inf else f"above {low:g}"
            raise InputError(f"{opening} argument {at} of `{call.word}` must be {must}.")
    name = parts[1].strip().replace("`", "")
    return OwnPrior(name=name, distribution=call.word, arguments=arguments, lower=lower, upper=upper, variable=variable)


def _number(node: Node) -> float:
    if node.is_operator("-", "+") and len(node.parts) == 1:
        return _number(node.parts[0]) * (-1 if node.word == "-" else 1)
    if node.kind != "number" or not math.isfinite(value := float(node.word)):
        raise Unparsable("no number")
    return value


def spelling(name: str) -> tuple[str, ...]:
    """This is equal for `a:b` and `b : a`, and for `sd(1|g)` and `sd(1 | g)`."""
    return tuple(sorted(re.sub(r"\s*([^\w\s])\s*", r"\1", name.replace("`", "")).split(":")))


def chosen(priors: Sequence[OwnPrior], *names: str) -> OwnPrior | None:
    """Return the prior of a quantity that goes by these names, from the most particular to the most general."""
    return next((prior for name in names for prior in priors if spelling(prior.name) == spelling(name)), None)


def support(prior: OwnPrior) -> tuple[float, float]:
    ends = DISTRIBUTIONS[prior.distribution].support
    low, high = (prior.arguments[end.position] if isinstance(end, Argument) else end for end in ends)
    return low, high


def within(prior: OwnPrior, lower: float | None, upper: float | None) -> OwnPrior:
    """Cut a prior to its quantity's range, and keep only those limits that cut something off."""
    least, most = support(prior)
    low = max(end for end in (least, lower, prior.lower) if end is not None)
    high = min(end for end in (most, upper, prior.upper) if end is not None)
    law = DISTRIBUTIONS[prior.distribution].law
    assert law is not None
    if (low, high) != (least, most) and not log_probability(law(*prior.arguments), low, high) > math.log(LEAST_MASS):
        raise InputError(
            f"The prior `{prior.text}` has next to no probability on the values that `{prior.name}` is allowed, "
            f"from {low:g} to {high:g}. Check its numbers."
        )
    return prior.model_copy(update={"lower": low if low > least else None, "upper": high if high < most else None})


def width_at(prior: OwnPrior) -> int | None:
    """Find the argument that --vary changes: the scale beside a location, or else the last, as a gamma's rate."""
    rule = DISTRIBUTIONS[prior.distribution]
    kinds = rule.arguments.split()
    at = kinds.index("real") + 1 if "real" in kinds else len(kinds) - 1
    return at if kinds and kinds[at] == "positive" and rule.support != (0, 1) else None


def widths(priors: Iterable[OwnPrior]) -> dict[str, tuple[str, float]]:
    """By the user's name for each prior that has a width, give the program's name for that and its value."""
    at = {prior: width_at(prior) for prior in priors}
    return {prior.name: (f"{prior.variable}_width", prior.arguments[n]) for prior, n in at.items() if n is not None}
