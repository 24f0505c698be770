"""Write a formula's Stan program from the one template."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources
from itertools import accumulate, combinations
from typing import Any

import numpy as np
import stanio

from stancompare.formulas.families import Family, family_of
from stancompare.formulas.own_priors import support, width_at, widths
from stancompare.formulas.predicted import PREDICTED
from stancompare.formulas.priors import LKJ_SHAPE, OF_INTERCEPT, WISHART_EXCESS, own_elements
from stancompare.formulas.quantities import INTERCEPT, correlation_names, spread_name
from stancompare.records import Design, OwnPrior
from stancompare.symbolic.distributions import ERRATIC_TAILS, WITHOUT_TAILS
from stancompare.wording import printable

_PLAIN: dict[tuple[Family, bool], str] = {}
"""The programs that hold nothing of one formula, and so serve thousands of subsets."""


def program(design: Design) -> str:
    """Return the program that is fitted. Of the user's text it holds only numbers and Stan's own names."""
    if design.own_priors or design.others or design.bars:
        return _rendered(design)
    key = family_of(design.family, design.formula), design.tests_intercept
    return _PLAIN.get(key) or _PLAIN.setdefault(key, _rendered(design))


def editable_files(design: Design, data: Mapping[str, Any]) -> dict[str, str]:
    """Return a formula's program, with its coefficients and spreads under their own names, and its data."""
    quantities = [("b", "Intercept", "intercept")] if family_of(design.family, design.formula).has_intercept else []
    quantities += [("b", name, f"b[{at}]") for at, name in enumerate(design.names, 1)]
    quantities += [
        ("", spread_name(each), f"tau[{at}]" + ("" if each.scale == 1 else f" / {each.scale!r}"))
        for at, each in enumerate(design.varying, 1)
        if not any(at - 1 in columns[1:] for columns in design.contrasts)
    ]
    quantities += [("", name, f"correlations[{at}]") for at, name in enumerate(correlation_names(design), 1)]
    for parameter, other in design.others.items():
        for name, row in zip(other.names, other.basis, strict=True):
            quantities.append(("b", name, f"{row!r} * {parameter}_gamma_std"))
    named: dict[str, tuple[str, str, str]] = {}
    for prefix, name, value in quantities:
        # Only letters and digits of a user's name reach the code, and the prefix keeps them from Stan's own words.
        words = [*filter(None, [prefix]), *re.findall(r"[A-Za-z0-9]+", name)]
        identifier = "_".join(words)
        while identifier in named or identifier in ("b", "sd"):
            identifier += f"_{len(named)}"
        named[identifier] = identifier, value, _as_comment(name)
    heading = [
        design.formula.text,
        *(f"{each.variable} holds {', '.join(each.quantities)}." for each in design.own_priors),
    ]
    text = _rendered(design, list(map(_as_comment, heading)), list(named.values()))
    basis = np.reshape(design.basis, (len(design.names),) * 2)
    given = {**data, "means": np.array(design.means), "basis": basis}
    return {"model.stan": text, "data.json": stanio.dump_stan_json(given) + "\n"}


def _as_comment(text: str) -> str:
    """A new line in a column's name would end the comment."""
    return printable(" ".join(text.split()))


def _in_stan(prior: OwnPrior) -> dict[str, Any]:
    """Return a prior's declared bounds, its distribution, and the data variable that holds its width."""
    width, arguments = "", list(map(repr, prior.arguments))
    if (at := width_at(prior)) is not None:
        width = arguments[at] = widths([prior])[prior.name][0]
    limits = {"lower": prior.lower, "upper": prior.upper}
    ends = {
        side: end if limits[side] is None else limits[side] for side, end in zip(limits, support(prior), strict=True)
    }
    bounds = ", ".join(f"{side}={end!r}" for side, end in ends.items() if end is not None and math.isfinite(end))
    law = f"{prior.distribution}({', '.join(arguments)})"
    # Where Stan's tails cannot be relied on, the audit renormalises the prior to its bounds.
    if set(limits.values()) != {None} and prior.distribution not in WITHOUT_TAILS | ERRATIC_TAILS:
        law += f" T[{', '.join('' if end is None else repr(end) for end in limits.values())}]"
    size = len(prior.quantities)
    return {"variable": prior.variable, "size": size, "bounds": bounds and f"<{bounds}>", "law": law, "width": width}


def _gathered(stem: str, names: list[str], own: list[str | None]) -> dict[str, Any]:
    """Describe a vector in standard units. Where `own` gives no element, each name has one of the default prior."""
    others = dict.fromkeys(name for name, element in zip(names, own, strict=True) if not element)
    if len(others) == len(names):
        return {"declared": f"{stem}_std", "less": "", "elements": []}
    defaults = {name: f"{stem}_default[{at}]" for at, name in enumerate(others, 1)}
    elements = [element or defaults[name] for name, element in zip(names, own, strict=True)]
    return {"declared": f"{stem}_default", "less": f" - {len(names) - len(others)}", "elements": elements}


def _fixed_part(design: Design, prefix: str, own: Mapping[str, str]) -> dict[str, Any]:
    """Describe the coefficients of one linear predictor. Only the outcome's are in units of `scale`."""
    ending = "" if prefix else " / scale"
    elements = [own[name] + ending if at in design.own_columns else None for at, name in enumerate(design.names)]
    return {"prefix": prefix, **_gathered(f"{prefix}gamma", design.names, elements)}


def declared_as(design: Design) -> dict[str, tuple[str, float]]:
    """For each element that `named_in` reads and the program works out, give the declared one and its factor."""
    own, scale = own_elements(design), design.constants["scale"]
    declared = {name: (own[INTERCEPT], 1 / scale) for name in ("a_std", "a_std[1]") if INTERCEPT in own}
    for prefix, part in design.parts.items():
        for at, element in enumerate(_fixed_part(part, prefix, own)["elements"], 1):
            declared[f"{prefix}gamma_std[{at}]"] = element.split()[0], 1 / scale if "/" in element else 1.0
    names = list(map(spread_name, design.varying))
    spreads = _gathered("tau", names, list(map(own.get, names)))["elements"]
    for at, (name, each) in enumerate(zip(names, design.varying, strict=True), 1):
        declared[f"tau[{at}]"] = spreads[at - 1] if spreads else f"tau_std[{at}]", each.scale if name in own else scale
    return declared


def _correlated(design: Design) -> dict[str, list[Any]]:
    """Give each bar's size, each correlation and each slope's standardised effects in Stan, and the shares' priors."""
    ends = [0, *accumulate(len(each.groups) for each in design.varying)]
    correlations, slopes, shares = [], [], []
    stretches: dict[int, str] = {}
    for number, columns in enumerate(design.contrasts, 1):
        size = next(len(bar) for bar in design.bars if columns[0] in bar)
        shares.append((len(columns), (size + WISHART_EXCESS) / 2))
        stretches |= {at: f"sqrt({len(columns)} * shares_{number}[{n}])" for n, at in enumerate(columns, 1)}
    for number, bar in enumerate(design.bars, 1):
        factor, rows = f"L_{number}", range(1, len(bar) + 1)
        spans = {row: f"{ends[at] + 1}:{ends[at + 1]}" for row, at in zip(rows, bar, strict=True)}
        for i, j in combinations((row for row in rows if bar[row - 1] not in stretches), 2):
            correlations.append(" + ".join(f"{factor}[{i}, {k}] * {factor}[{j}, {k}]" for k in rows[:i]))
        for i, at in zip(rows[1:], bar[1:], strict=True):
            value = " + ".join(f"{factor}[{i}, {k}] * z[{spans[k]}]" for k in rows[:i])
            slopes.append((spans[i], f"{stretches[at]} * ({value})" if at in stretches else value))
    return {"bars": list(map(len, design.bars)), "correlations": correlations, "slopes": slopes, "shares": shares}


@cache
def _template() -> Any:
    import jinja2

    text = (resources.files("stancompare.stan_models") / "regression.stan.jinja").read_text("utf-8")
    return jinja2.Template(text, trim_blocks=True, undefined=jinja2.StrictUndefined)


def _rendered(design: Design, heading: Sequence[str] = (), named: Sequence[tuple[str, str, str]] = ()) -> str:
    family, own = family_of(design.family, design.formula), own_elements(design)
    spreads = [(own.get(spread_name(each)), each.scale) for each in design.varying]
    return _template().render(
        family=family,
        tests_intercept=design.tests_intercept,
        of_intercept=OF_INTERCEPT,
        heading=heading,
        named=named,
        priors=list(map(_in_stan, design.own_priors)),
        own={name: own[name] for name in design.own_parameters},
        parts=[_fixed_part(part, prefix, own) for prefix, part in design.parts.items()],
        others={name: PREDICTED[name] for name in design.others},
        likelihood=family.likelihood_with({name: f"{name}_by_row" for name in design.others}),
        lkj_shape=LKJ_SHAPE,
        **_correlated(design),
        tau=_gathered(
            "tau",
            list(map(spread_name, design.varying)),
            [element and f"{element} * {scale!r} / scale" for element, scale in spreads],
        ),
    )
