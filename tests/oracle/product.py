"""Run the product's audit and its later checks on a program, with stanli standing in for the compiled program.

This is the only part of the oracle that imports the product.
"""

import contextlib
import io
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import stanli
from oracle.brute_force import Density, for_stanli
from oracle.judge import Claim

from stancompare.audit import Overrides, audit
from stancompare.fitting.confirm import check_sums, try_hazards
from stancompare.fitting.tails import check_tails
from stancompare.language.reader import read_program
from stancompare.language.rewrite import OUTPUT, storing
from stancompare.language.rows import COUNT, write_row_program
from stancompare.language.source import read_source
from stancompare.stan.columns import by_variable
from stancompare.stan.stanc import syntax_tree
from stancompare.stan.toolchain import Machine

POSTERIOR_DRAWS = 1000
TO_INT = """functions {
int whole_part(real x) {
  int whole = 0;
  int step = 1;
  while (step < 536870912 && 2 * step <= abs(x)) step *= 2;
  while (step > 0) { if (whole + step <= abs(x)) whole += step; step = step %/% 2; }
  return x < 0 ? -whole : whole;
}
"""
"""stanli has no `to_int`, so this takes its place."""


class _NoStandIn(BaseException):
    """stanli cannot run a row program. This is no `Exception`, which the audit would take for a fault of its own."""


def _each_row(function, rows, width):
    """Apply a function to each row, with NaN where Stan rejects the row."""
    results = np.full((len(rows), width), np.nan)
    for result, row in zip(results, np.array(rows, float, order="C"), strict=True):
        try:
            result[:] = function(row)[-width:]
        except RuntimeError as error:
            if "unsupported" in str(error):
                raise _NoStandIn from error
    return results


class _StandInDensity:
    """This has the methods of the product's `Density` that its checks use."""

    def __init__(self, text, jacobian=True):
        self.model = stanli.bridgestan_model(stan_code=for_stanli(text), data=text.values)
        self.whole, self.jacobian_alone = Density(text), None if jacobian else Density(replace(text, model=""))
        self.dimension, self.names = self.whole.dimension, self.model.param_names

    def log_density(self, points):
        values = self.whole(points)
        return (
            np.where(values > -np.inf, values - self.jacobian_alone(points), values) if self.jacobian_alone else values
        )

    def constrain(self, points):
        return _each_row(self.model.param_constrain, points, len(self.names()))

    def unconstrain(self, values):
        return _each_row(self.model.param_unconstrain, values, self.dimension)

    def complaint(self, point):
        try:
            return "the log density is nan" if np.isnan(self.model.log_density(np.array(point))) else None
        except RuntimeError as error:
            return str(error)


class _StandInAnswers:
    """This evaluates the product's row program, through which the audit asks whether a likelihood adds up to 1."""

    def __init__(self, source, program, values, plan):
        before, generated = write_row_program(source, program, plan).text.split("generated quantities")
        # stanli drops generated quantities that fail at its own trial points, so a last parameter switches them on.
        before = f"{before.rstrip().removesuffix('}')} real switched_on; }}"
        generated = generated.replace("for (", "if (switched_on > 100) for (", 1).replace("to_int(", "whole_part(")
        before = TO_INT + (before.split("{", 1)[1] if before.startswith("functions") else f"}} {before}")
        self.program, self.values, self.opened = f"{before} generated quantities {generated}", values, {}
        self.dimension = self.model(1).param_unc_num() - 1

    def model(self, count):
        if count not in self.opened:
            with contextlib.redirect_stdout(io.StringIO()):  # stanli prints that it has to interpret the program
                self.opened[count] = stanli.bridgestan_model(stan_code=self.program, data=self.values | {COUNT: count})
        if not self.opened[count].param_num(include_gq=True) > self.opened[count].param_num():
            raise _NoStandIn
        return self.opened[count]

    def __call__(self, points, count=1):
        model = self.model(count)
        answer = partial(model.param_constrain, include_gq=True, rng=model.new_rng(1))
        return _each_row(answer, np.column_stack([points, np.full(len(points), 1000)]), count)


def _transformed_data(source, program, values):
    model = stanli.bridgestan_model(stan_code=storing(source, program).text, data=values)
    row = model.param_constrain(np.empty(0), include_gq=True, rng=model.new_rng(1))
    outputs = by_variable(model.param_names(include_gq=True), row[None])
    return {name.removeprefix(OUTPUT): rows[0] for name, rows in outputs.items()}


def _claim(result, **more):
    codes = ", ".join(sorted({str(finding.code) for finding in result.findings}))
    if "audit-failed" in codes:
        return Claim("crashed", reason=result.findings[0].message)
    if result.status == "ok":
        return Claim("ok", result.correction, of_transform="computed from" in result.outcome.description, **more)
    return Claim("withheld", reason=codes)


def claim_of(text, toolchain):
    """Say what the product would report of the program."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.stan")
        path.write_text(str(text), encoding="utf-8")
        source = read_source(path)
    program = read_program(syntax_tree(source, toolchain), source)
    data = {name: np.asarray(value) for name, value in text.values.items()}
    overrides = Overrides(outcome=frozenset(text.declared_outcome.split()))
    ask = partial(_StandInAnswers, source, program, text.values)
    try:
        result = audit(program, data, overrides, ask=ask)
        if result.wants_stored:
            result = audit(program, data, overrides, _transformed_data(source, program, text.values), ask)
    except _NoStandIn:
        return Claim("undecided", reason="stanli cannot run the program that the audit would compile")

    def later_checks(posterior):
        opened, unrecorded = partial(_StandInDensity, text), []
        ledger = SimpleNamespace(records=unrecorded.append)  # it records no term, and notes those that are wanted
        compiled = SimpleNamespace(open=opened, source=source, machine=Machine(toolchain, 1), ledger=ledger)
        density, draws = opened(), posterior.quantiles(POSTERIOR_DRAWS)
        checked, from_rejections = try_hazards(result, compiled)
        checked, from_tails = check_tails(checked, compiled, density, draws)
        claim = _claim(
            check_sums(checked, compiled, density, draws, overrides.outcome), error=from_rejections + from_tails
        )
        if claim.status == "ok" and unrecorded:
            return Claim("undecided", reason="the check of the tails wants a term from the compiled program")
        return claim

    return _claim(result, later_checks=later_checks)
