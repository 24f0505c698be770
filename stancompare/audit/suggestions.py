"""Write the lines of Stan that findings suggest. The user fills in any new name, such as `scale`."""

from collections.abc import Sequence

import numpy as np

from stancompare.language.flatten import as_written
from stancompare.language.printer import show
from stancompare.symbolic.distributions import WITHOUT_TAILS, Use
from stancompare.symbolic.graph import Variable

_USUAL = {
    "simplex": "{0} ~ dirichlet(rep_vector(1, size({0})));",
    "row_stochastic_matrix": "for (r in 1:rows({0})) {0}[r] ~ dirichlet(rep_vector(1, cols({0})));",
    "column_stochastic_matrix": "for (c in 1:cols({0})) {0}[:, c] ~ dirichlet(rep_vector(1, rows({0})));",
    "corr_matrix": "{0} ~ lkj_corr(1);",
    "cholesky_factor_corr": "{0} ~ lkj_corr_cholesky(1);",
    "cov_matrix": "{0} ~ inv_wishart(nu, Sigma);",
    "cholesky_factor_cov": "{0} ~ inv_wishart_cholesky(nu, L_Sigma);",
}


def number(value: float) -> str:
    """Print a limit, or nothing if it is infinite. Stan refuses a large number that is written as an integer."""
    return "" if np.isinf(value) else f"{value:.12g}" if abs(value) < 2**31 else repr(float(value))


def _in_loops(variable: Variable, statement: str, depth: int) -> str:
    """Wrap a statement about `{0}` in loops over the variable's first `depth` dimensions."""
    name, loops = variable.name, ""
    for level in range(1, depth + 1):
        loops += f"for (i{level} in 1:size({name})) "
        name += f"[i{level}]"
    return loops + statement.format(name)


def on_each_cell(variable: Variable, distribution: str) -> str:
    """Write the statement that gives all cells one distribution. Stan vectorises over one dimension only."""
    kind = variable.type
    variate = "to_vector({0})" if kind.base == "matrix" else "{0}"
    return _in_loops(variable, f"{variate} ~ {distribution};", max(0, kind.arrays - (kind.base == "real")))


def usual_prior(variable: Variable) -> str | None:
    """Write the usual prior of a constrained type. A unit vector needs none, since it is uniform without one."""
    constraint = variable.declared.constraint
    if constraint in _USUAL:
        return _in_loops(variable, _USUAL[constraint], variable.type.arrays)
    return None if constraint == "unit_vector" else on_each_cell(variable, "normal(0, scale)")


def bounded_declaration(variable: Variable, shape: tuple[int, ...], bounds: str) -> str:
    outer, inner = (", ".join(map(str, dims)) for dims in np.split(shape, [variable.type.arrays]))
    element = f"{variable.type.base}<{bounds}>" + (f"[{inner}]" if inner else "")
    return f"array[{outer}] {element} {variable.name};" if outer else f"{element} {variable.name};"


def operands(use: Use) -> list[str]:
    """Return the variate and the arguments as the user wrote them, or else as names to fill in."""
    origin = getattr(use.call, "origin", None)
    written = origin.written if origin else None
    while written and written.name in ("log", "log1m"):  # of a `cdf`
        written = written.args[0]
    if len(getattr(written, "args", ())) == len(use.call.args):
        return [as_written(show(arg)) for arg in written.args]  # type: ignore[union-attr]
    return ["y", *(f"argument{position}" for position in range(1, len(use.call.args)))]


def _call(name: str, variate: str, arguments: Sequence[str]) -> str:
    return f"{name}({variate} | {', '.join(arguments)})" if arguments else f"{name}({variate})"


def log_above(use: Use, limit: str) -> str:
    """Return the log probability of a value above a limit."""
    arguments = operands(use)[1:]
    if use.family in WITHOUT_TAILS:
        return f"log1m({_call(f'{use.family}_cdf', limit, arguments)})"
    return _call(f"{use.family}_lccdf", limit, arguments)


def truncation(use: Use, variate: str, low: str, high: str) -> str:
    """Return a distribution cut to two limits, either of which may be empty."""
    arguments = operands(use)[1:]
    if use.family not in WITHOUT_TAILS:
        return f"{variate} ~ {use.family}({', '.join(arguments)}) T[{low}, {high}];"
    below, above = (_call(f"{use.family}_cdf", limit, arguments) for limit in (low, high))
    kept = f"log({above} - {below})" if low and high else f"log1m({below})" if low else f"log({above})"
    return f"target += {_call(f'{use.family}_lpdf', variate, arguments)} - {kept};  // one element at a time"
