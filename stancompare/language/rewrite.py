"""Rewrite the user's program with switches in its data, so that one compile serves every use.

The user's model block stays word for word, and with the switches off the density is theirs. Beside it goes a copy of
the flat program that records chosen terms element by element. In the generated quantities that copy gives the
pointwise log likelihood. In the model block it adds the terms with weights, which gives the likelihood alone, or
takes an observation out. The user's own generated quantities are computed only on request, so they never reach a CSV.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.language import syntax as s
from stancompare.language.conditionals import FUNCTION, conditionals_of
from stancompare.language.flatten import PREFIX, like
from stancompare.language.printer import show, show_type
from stancompare.language.source import Line, Source

OUTPUT = f"{PREFIX}out_"
_BEFORE_MODEL = ("functions", "data", "transformed data", "parameters", "transformed parameters")
_ELEMENTWISE, _RESIZING = ("+", "-", "*", "/", ".*", "./"), re.compile("constrain|jacobian|dims")
_SWITCHES = f"""\
int {PREFIX}keep; int {PREFIX}quantities; int {PREFIX}record; int {PREFIX}weigh; int {PREFIX}probes;
array[{PREFIX}probes + 1] int {PREFIX}ends; vector[{PREFIX}weigh * {PREFIX}ends[{PREFIX}probes + 1]] {PREFIX}weights;"""


@dataclass(frozen=True)
class Probe:
    """A probe is a call to record just before its statement runs."""

    statement: s.Statement
    call: s.Call
    vectorised: tuple[bool, ...]
    """For a distribution, the operands along which to take it apart."""
    loops_of_fork: int | None = None
    """How many loops are around it, if the parameters decide which passes reach it. The others leave their slots 0."""
    conditional: bool = False
    """Whether to record for each value of a multivariate density its log density given the others."""


def switches(
    ends: Sequence[int],
    tables: Mapping[int, Array],
    *,
    keep: bool = True,
    quantities: bool = False,
    record: bool = False,
    weights: Array | None = None,
) -> dict[str, Any]:
    """Return the data for a rewritten program whose probes' slots end at `ends`.

    `tables` has a row for each slot of a probe that is in a fork or is conditional, by the probe's number.

    `keep` keeps the user's own density, `weights` adds the recorded terms to it, `record` puts them out, and
    `quantities` puts out the user's generated quantities.
    """
    values = {
        "keep": int(keep), "quantities": int(quantities), "record": int(record), "weigh": int(weights is not None),
        "probes": len(ends) - 1, "ends": list(ends), "weights": np.zeros(0) if weights is None else weights,
    }  # fmt: skip
    values |= {f"table_{number}": table for number, table in tables.items()}
    return {PREFIX + name: value for name, value in values.items()}


def rewrite(source: Source, program: s.Program, flat: s.Body, probes: Sequence[Probe]) -> Source:
    forked = {at: probe.loops_of_fork for at, probe in enumerate(probes, 1) if probe.loops_of_fork is not None}

    def recorded(use: Callable[[str, str], str], *, weighed: bool = False) -> list[Line]:
        if not probes:
            return []
        lines = [f"array[{PREFIX}probes + 1] int {PREFIX}at = {PREFIX}ends;"]
        lines += FlatText(probes, use, weighed).body(flat)
        # The audit counted the slots. If Stan counts otherwise, the audit has misread the program.
        check = f'if ({PREFIX}at[{{0}}] != {PREFIX}ends[{{0}} + 1]) fatal_error("a term was miscounted");'
        checks = (check.format(number) for number in range(1, len(probes) + 1) if number not in forked)
        return [Line(text) for text in (*lines, *checks)]

    weighed = recorded(
        lambda slot, value: f"if ({PREFIX}weights[{slot}] != 0) target += {PREFIX}weights[{slot}] * ({value});",
        weighed=True,
    )
    outputs = [node for node in program.declared("generated quantities") if node.sized.type.plain]
    blocks = {title: inside(source, title) for title in _BEFORE_MODEL}
    blocks["data"].append(Line(_SWITCHES.replace("\n", " ")))
    widths = {number: loops + 1 for number, loops in forked.items()}
    if conditional := {number: 2 for number, probe in enumerate(probes, 1) if probe.conditional}:
        blocks["functions"] += map(Line, FUNCTION.splitlines())
    for number, width in (widths | conditional).items():
        slots = f"{PREFIX}ends[{number + 1}] - {PREFIX}ends[{number}]"
        blocks["data"].append(Line(f"array[{slots}, {width}] int {PREFIX}table_{number};"))
    slots = f"{PREFIX}record * {PREFIX}ends[{PREFIX}probes + 1]"
    blocks["model"] = [
        Line(f"if ({PREFIX}keep) {{"), *inside(source, "model"), Line("} else target += -target();"),
        Line(f"if ({PREFIX}weigh) {{"), *weighed, Line("}"),
    ]  # fmt: skip
    blocks["generated quantities"] = [
        Line(f"vector[{slots}] {PREFIX}terms{f' = zeros_vector({slots})' if forked else ''};"),
        *(Line(f"{show_type(_optional(node.sized))} {OUTPUT}{node.name};") for node in outputs),
        Line(f"if ({PREFIX}record) {{"), *recorded(lambda slot, value: f"{PREFIX}terms[{slot}] = {value};"), Line("}"),
        Line(f"if ({PREFIX}quantities) {{"), *_as_locals(source, program),
        *(Line(f"{OUTPUT}{node.name}[1] = {node.name};") for node in outputs), Line("}"),
    ]  # fmt: skip
    return assembled(blocks)


def storing(source: Source, program: s.Program) -> Source:
    """Return a program that only puts out the transformed data."""
    blocks = {title: inside(source, title) for title in ("functions", "data", "transformed data")}
    stored = [node for node in program.declared("transformed data") if node.sized.type.plain]
    blocks["generated quantities"] = [
        Line(f"{show_type(node.sized)} {OUTPUT}{node.name} = {node.name};") for node in stored
    ]
    return assembled(blocks)


def parameters_alone(source: Source) -> Source:
    """Return the program cut off after its parameters. Its log density is the Jacobian of their constraints."""
    return assembled({title: inside(source, title) for title in _BEFORE_MODEL[:-1]} | {"model": [Line(";")]})


def assembled(blocks: dict[str, list[Line]]) -> Source:
    braced = [(Line(f"{title} {{"), *lines, Line("}")) for title, lines in blocks.items() if lines]
    return Source(tuple(line for block in braced for line in block))


def inside(source: Source, title: str) -> list[Line]:
    block = source.blocks.get(title)
    return source.between(block.opening, block.closing) if block else []


def _optional(sized: s.Sized) -> s.Sized:
    array = replace(sized.type, arrays=sized.type.arrays + 1)
    return s.Sized(array, (s.Name(s.INT, f"{PREFIX}quantities"), *sized.dims))


def _as_locals(source: Source, program: s.Program) -> list[Line]:
    """Return the user's generated quantities, with the constraints that a local variable may not have taken off."""
    block = source.blocks.get("generated quantities")
    if block is None:
        return []
    lines, at, declared = [], block.opening, program.declared("generated quantities")
    for extent in block.statements:
        first = next((node for node in declared if extent.top_level and node.place == source.place(extent)), None)
        name = first and re.search(rf"\b{first.name}\b", source.text[extent.start : extent.end])
        if first and name:
            unconstrained = replace(source.line_at(extent.start), text=show_type(first.sized))
            lines += [*source.between(at, extent.start), unconstrained]
            at = extent.start + name.start()
    return lines + source.between(at, block.closing)


@dataclass
class FlatText:
    """This prints the flat program with the probes, and without its own effects on the target."""

    probes: Sequence[Probe] = ()
    use: Callable[[str, str], str] = "{} {}".format
    weighed: bool = False
    """Whether only the slots that have a weight are used."""
    counters: tuple[str, ...] = ()
    """Those of the loops around the statement that is being printed."""

    def body(self, body: s.Body) -> Iterator[str]:
        for node in body:
            for number, probe in enumerate(self.probes, 1):
                if probe.statement is node:
                    yield (self.conditionals if probe.conditional else self.probe)(probe, number)
            yield from self.statement(node)

    def statement(self, node: s.Statement) -> Iterator[str]:
        match node:
            case s.Declare():
                yield f"{show_type(node.sized)} {node.name}{f' = {show(node.value)}' if node.value else ''};"
            case s.Assign():
                yield f"{show(node.target)} {node.operator}= {show(node.value)};"
            case s.Jump(keyword="break" | "continue"):
                yield f"{node.keyword};"
            case s.Block():
                yield from ("{", *self.body(node.body), "}")
            case s.If():
                yield from (f"if ({show(node.condition)}) {{", *self.body(node.body))
                yield from ("} else {", *self.body(node.otherwise), "}")
            case s.For():
                yield f"for ({node.name} in ({show(node.first)}):({show(node.last)})) {{"
                outer, self.counters = self.counters, (*self.counters, node.name)
                yield from (*self.body(node.body), "}")
                self.counters = outer
            case s.While():
                yield from (f"while ({show(node.condition)}) {{", *self.body(node.body), "}")

    def probe(self, probe: Probe, number: int) -> str:
        call, limits = (probe.call.args[0], probe.call.args[1:]) if probe.call.name == "T[]" else (probe.call, ())
        assert isinstance(call, s.Call)
        setup, args, length, element = [], list(call.args), "1", s.Name(s.INT, f"{PREFIX}element")
        for at in reversed(range(len(args)) if any(probe.vectorised) else ()):
            if sized := like(_as_long_as(args[at])):
                name = f"{PREFIX}operand_{at}"
                setup.append(f"{show_type(sized)} {name} = {show(args[at])};")
                args[at] = s.Name(sized.type, name)
            if probe.vectorised[at]:
                length = f"{'rows' if args[at].type == s.MATRIX else 'size'}({show(args[at])})"
                args[at] = s.Index(s.REAL, args[at], (element,))
        value = show(replace(call, args=tuple(args))) + (_truncation(call.name, args[1:], *limits) if limits else "")
        return f"{{ {' '.join(setup)} {self.each_slot(probe, number, length, value)} }}"

    def conditionals(self, probe: Probe, number: int) -> str:
        size, wanted, given = (PREFIX + name for name in ("size", "wanted", "given"))
        before = f"{PREFIX}at[{number}]"
        weights = f"segment({PREFIX}weights, {before} + 1, {size})" if self.weighed else f"ones_vector({size})"
        plan = f"segment({PREFIX}table_{number}, {before} - {PREFIX}ends[{number}] + 1, {size})"
        return (
            f"{{ int {size} = num_elements({show(probe.call.args[0])}); if ({size}) {{ "
            f"vector[{size}] {wanted} = {weights}; vector[{size}] {given}; "
            f"if (dot_self({wanted}) > 0) {given} = {conditionals_of(probe.call, plan, wanted)}; "
            f"{self.each_slot(probe, number, size, f'{given}[{PREFIX}element]')} }} }}"
        )

    def each_slot(self, probe: Probe, number: int, length: str, value: str) -> str:
        slot = f"{PREFIX}at[{number}]"
        advance = f"{slot} += 1;"
        if probe.loops_of_fork:
            row = f"{PREFIX}table_{number}[{slot} - {PREFIX}ends[{number}]"
            skipped = " || ".join(f"{row}, {at}] != {counter}" for at, counter in enumerate(self.counters, 2))
            advance += f" while ({skipped}) {advance}"
        return f"for ({PREFIX}element in 1:{length}) {{ {advance} {self.use(slot, value)} }}"


def _as_long_as(expr: s.Expr) -> s.Expr:
    """Return a vector of the same length that is quicker to work out.

    stanli works out a size before the variables in it have values, and then a function such as `Phi` would throw.
    """
    if isinstance(expr, s.Call) and expr.type.rank == 1 and not expr.user and expr.name not in ("{}", "[]"):
        is_elementwise = expr.name in _ELEMENTWISE or (len(expr.args) == 1 and not _RESIZING.search(expr.name))
        containers = [arg for arg in expr.args if arg.type.rank]
        if is_elementwise and {arg.type for arg in containers} == {expr.type}:
            return _as_long_as(containers[0])
    return expr


def _truncation(density: str, arguments: list[s.Expr], low: s.Expr, high: s.Expr) -> str:
    def tail(function: str, limit: s.Expr) -> str:
        return show(s.Call(s.REAL, density[:-4] + function, (limit, *arguments)))

    below = s.Call(s.INT, "-", (low, s.integer(1))) if density.endswith("_lpmf") else low
    if high is s.NO_LIMIT:
        return f" - {tail('lccdf', below)}"
    if low is s.NO_LIMIT:
        return f" - {tail('lcdf', high)}"
    return f" - log_diff_exp({tail('lcdf', high)}, {tail('lcdf', below)})"


def stretching(source: Source, declared: s.Declare, prior: s.Place | None, scale: str) -> Source:
    """Return the program with one parameter's prior stretched about its median.

    The prior stays as written, on a new parameter. The rest of the program sees that parameter stretched. The data
    gain `stancompare_stretch`: the factor, the median, and the new parameter's bounds.
    """
    name, raw, data = declared.name, f"{PREFIX}raw", f"{PREFIX}stretch"
    there, back = {"linear": ("", ""), "log": ("log", "exp"), "logit": ("logit", "inv_logit")}[scale]
    local = show_type(declared.sized)

    def edited(title: str) -> list[Line]:
        block = source.blocks.get(title)
        lines, at = [], block.opening if block else 0
        for extent in block.statements if block else ():
            place = source.place(extent)
            if place in (declared.place, prior):
                bounded = re.sub(r"^\w+", rf"\g<0><lower={data}[3], upper={data}[4]>", local)
                text = f"{bounded} {raw};" if place == declared.place else re.sub(rf"\b{name}\b", raw, place.text)
                lines += [*source.between(at, extent.start), replace(source.line_at(extent.start), text=text)]
                at = extent.end
        return lines + source.between(at, block.closing) if block else []

    blocks = {title: edited(title) for title in (*_BEFORE_MODEL, "model")}
    blocks["data"].append(Line(f"vector[4] {data};"))
    value = f"{back}({there}({data}[2]) + {data}[1] * ({there}({raw}) - {there}({data}[2])))"
    blocks["transformed parameters"].insert(0, Line(f"{local} {name} = {value};"))
    return assembled(blocks)
