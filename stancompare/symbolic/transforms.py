"""Find whose density a call states: the cell of data or of a parameter behind each element of its variate."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.language import syntax as s
from stancompare.symbolic.evaluate import positions
from stancompare.symbolic.functions import BINARY, INF, UNARY, reduction
from stancompare.symbolic.graph import Variable, call, free_loops, reads, varies, walk
from stancompare.symbolic.intervals import sign
from stancompare.symbolic.views import Environment, View, cases


@dataclass(frozen=True)
class Monotone:
    """This describes an invertible function of one number."""

    inverse: Callable[[Array], Array]
    log_slope: tuple[tuple[float, str | float], ...]
    """log |f'(x)| as a sum of multiples of functions of x, or of numbers."""
    onto: bool = False
    """Whether its values cover the whole line."""
    domain: tuple[float, float] | None = None
    """Where it is monotone, if that is less than its domain."""


MONOTONE = {
    "neg": Monotone(np.negative, (), onto=True),
    "log": Monotone(np.exp, ((-1, "log"),), onto=True),
    "log2": Monotone(np.exp2, ((-1, "log"), (-1, math.log(math.log(2)))), onto=True),
    "log10": Monotone(lambda y: 10**y, ((-1, "log"), (-1, math.log(math.log(10)))), onto=True),
    "log1p": Monotone(np.expm1, ((-1, "log1p"),), onto=True),
    "log1m": Monotone(lambda y: -np.expm1(y), ((-1, "log1m"),), onto=True),
    "logit": Monotone(special.expit, ((-1, "log"), (-1, "log1m")), onto=True),
    "atanh": Monotone(np.tanh, ((-1, "log1p"), (-1, "log1m")), onto=True),
    "exp": Monotone(np.log, ((1, ""),)),
    "inv_logit": Monotone(special.logit, ((1, "log_inv_logit"), (1, "log1m_inv_logit"))),
    "sqrt": Monotone(np.square, ((-0.5, "log"), (-1, math.log(2)))),
    "square": Monotone(np.sqrt, ((1, "log"), (1, math.log(2))), domain=(0, INF)),
    "inv": Monotone(lambda y: 1 / y, ((-2, "log"),), domain=(0, INF)),
    "inv_sqrt": Monotone(lambda y: y**-2.0, ((-1.5, "log"), (-1, math.log(2)))),
    "inv_square": Monotone(lambda y: y**-0.5, ((-3, "log"), (1, math.log(2))), domain=(0, INF)),
}


@dataclass(frozen=True)
class Step:
    """A step is one invertible operation between a cell and the variate."""

    name: str
    inner: View
    other: View | None = None
    """The other operand of an arithmetic operator."""
    second: bool = False
    """Whether `inner` is the operator's second operand."""

    def take(self, rows: Array) -> "Step":
        return replace(self, inner=self.inner.take(rows), other=self.other and self.other.take(rows))

    @property
    def onto(self) -> bool:
        return self.other is not None or MONOTONE[self.name].onto

    @property
    def may_flip(self) -> bool:
        """Say whether it rises for some values of the parameters and falls for others."""
        return self.other is not None and self.name in (".*", "./") and varies(self.other.expr) and not sign(self.other)

    @property
    def by_summary(self) -> bool:
        """Say whether it standardises by a number such as the data's mean."""
        if self.other is None or (other := self.other.expr).type.rank or varies(other) or free_loops(other):
            return False
        return any(map(reduction, walk([other])))

    def log_slope(self) -> list[tuple[float, View]]:
        if self.other is None:
            x = self.inner.expr
            parts = [
                (c, s.Literal(s.REAL, repr(f)) if isinstance(f, float) else call(f, x) if f else x)
                for c, f in MONOTONE[self.name].log_slope
            ]
            return [(c, self.inner.operand(part)) for c, part in parts]
        if self.name in "+-":
            return []
        size = self.other.expr if varies(self.other.expr) and sign(self.other) > 0 else call("abs", self.other.expr)
        return [(1 if self.name == ".*" else -1, self.other.operand(call("log", size)))]

    def forward(self, x: Array, env: Environment) -> Array:
        if self.other is None:
            return UNARY[self.name].apply(x)
        other = self.other.within(env).values()
        return BINARY[self.name](*((other, x) if self.second else (x, other)))

    def backward(self, y: Array, env: Environment) -> Array:
        if self.other is None:
            return MONOTONE[self.name].inverse(y)
        other = self.other.within(env).values()
        if self.name == "-" and self.second:
            return other - y
        return BINARY[{"+": "-", "-": "+", ".*": "./", "./": ".*"}[self.name]](y, other)


@dataclass(frozen=True)
class Path:
    """A path holds rows of a variate that are each an invertible function of one cell of `variable`."""

    rows: Array
    variable: Variable
    ids: Array
    steps: tuple[Step, ...] = ()
    """From the cell outwards."""

    def take(self, keep: Array) -> "Path":
        rows = np.flatnonzero(keep) if keep.dtype == bool else keep
        return Path(self.rows[rows], self.variable, self.ids[rows], tuple(step.take(rows) for step in self.steps))

    @property
    def distinct(self) -> bool:
        return len(np.unique(self.ids)) == len(self.ids)

    def log_slope(self) -> list[tuple[float, View]]:
        return [part for step in self.steps for part in step.log_slope()]


def paths(view: View) -> Iterator[Path]:
    """Yield every way down from each element to a cell, leftmost first."""
    if not reads(view.expr):
        return
    for rows, source in cases(view):
        expr = source.expr
        if isinstance(expr, Variable):
            yield Path(rows, expr, view.env.offsets[expr] + positions(source))
        elif isinstance(expr, s.Call) and not expr.user:
            for step in _steps(source, expr):
                for path in paths(step.inner):
                    yield Path(rows[path.rows], path.variable, path.ids, (*path.steps, step.take(path.rows)))


def _steps(view: View, expr: s.Call) -> list[Step]:
    operands = [view.operand(arg) for arg in expr.args]
    if expr.name in MONOTONE and len(operands) == 1:
        return [Step(expr.name, operands[0])]
    if expr.name not in ("+", "-", ".*", "./"):
        return []
    first = Step(expr.name, operands[0], operands[1])
    return [first] if expr.name == "./" else [first, Step(expr.name, operands[1], operands[0], second=True)]


@dataclass(frozen=True)
class Chooser:
    """A chooser settles which cell is meant where a variate involves several."""

    claimed: Array
    """The parameter cells that already have a density of their own."""
    outcome: frozenset[str]
    """The data that the user named as the outcome, if any."""

    def choose(self, view: View, *, discrete: bool, repeats: bool = False) -> tuple[list[Path], Array]:
        """Return the chosen paths and the rows without one. With `repeats`, as in a mixture, rows may share data."""
        allowed = [path for path in paths(view) if self.allowed(path, discrete)]
        transformed = [path for path in allowed if path.steps]
        parameters = [path for path in transformed if path.variable.parameter and path.distinct]
        parameters = [path.take(~np.isin(path.ids, self.claimed)) for path in parameters]
        data = [path for path in transformed if not path.variable.parameter and (repeats or path.distinct)]
        # A step from a variable to itself, such as y[t] - y[t - 1], belongs to the later cell.
        variables = dict.fromkeys(path.variable for path in data)
        by_variable = [[path for path in data if path.variable is variable] for variable in variables]
        rounds = [*by_variable, parameters] if self.outcome else [parameters, *by_variable]
        left, chosen = np.ones(view.n, bool), []
        for candidates in [[path for path in allowed if not path.steps], *rounds]:
            best = np.full(view.n, -1)
            for path in candidates:
                best[path.rows] = np.maximum(best[path.rows], path.ids)
            for path in candidates:
                path = path.take(left[path.rows] & (best[path.rows] == path.ids))
                left[path.rows] = False
                if len(path.rows):
                    chosen.append(path)
        return chosen, np.flatnonzero(left)

    def allowed(self, path: Path, discrete: bool) -> bool:
        if path.variable.parameter:
            return True
        if self.outcome and path.variable.name not in self.outcome:
            return False
        if discrete:
            return all(step.name in ("+", "-", "neg") for step in path.steps)
        return all(step.onto for step in path.steps) and not any(varies(view.expr) for _, view in path.log_slope())
