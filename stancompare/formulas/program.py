"""Write a formula's Stan program from the one template."""

import re
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any

import numpy as np
import stanio

from stancompare.formulas.families import Family, family_of
from stancompare.formulas.priors import OF_INTERCEPT
from stancompare.formulas.quantities import spread_name
from stancompare.records import Design
from stancompare.wording import printable


@cache
def program(family: Family, tests_intercept: bool) -> str:
    """Return the program that is fitted. It holds nothing of one formula, so it serves all of a family."""
    return _rendered(family, tests_intercept, heading=[], named=[])


def editable_files(design: Design, data: Mapping[str, Any]) -> dict[str, str]:
    """Return a formula's program, with its coefficients and spreads under their own names, and its data."""
    quantities = [("b", "Intercept", "intercept")] if family_of(design.family, design.formula).has_intercept else []
    quantities += [("b", name, f"b[{at}]") for at, name in enumerate(design.names, 1)]
    quantities += [
        ("", spread_name(each), f"tau[{at}]" + ("" if each.scale == 1 else f" / {each.scale!r}"))
        for at, each in enumerate(design.varying, 1)
    ]
    named: dict[str, tuple[str, str, str]] = {}
    for prefix, name, value in quantities:
        # Only letters and digits of a user's name reach the code, and the prefix keeps them from Stan's own words.
        words = [*filter(None, [prefix]), *re.findall(r"[A-Za-z0-9]+", name)]
        identifier = "_".join(words)
        while identifier in named or identifier in ("b", "sd"):
            identifier += f"_{len(named)}"
        named[identifier] = identifier, value, _as_comment(name)
    family = family_of(design.family, design.formula)
    heading = [_as_comment(design.formula.text)]
    text = _rendered(family, design.tests_intercept, heading=heading, named=list(named.values()))
    basis = np.reshape(design.basis, (len(design.names),) * 2)
    given = {**data, "means": np.array(design.means), "basis": basis}
    return {"model.stan": text, "data.json": stanio.dump_stan_json(given) + "\n"}


def _as_comment(text: str) -> str:
    """A new line in a column's name would end the comment."""
    return printable(" ".join(text.split()))


def _rendered(family: Family, tests_intercept: bool, **parts: Any) -> str:
    import jinja2

    text = (resources.files("stancompare.stan_models") / "regression.stan.jinja").read_text("utf-8")
    template = jinja2.Template(text, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return template.render(family=family, tests_intercept=tests_intercept, of_intercept=OF_INTERCEPT, **parts)
