"""Pieces of Stan text, which the grammar adds together to make a program."""

import re
from dataclasses import dataclass, field, fields

BLOCKS = (
    "functions",
    "data",
    "transformed_data",
    "parameters",
    "transformed_parameters",
    "model",
    "generated_quantities",
)


@dataclass(frozen=True)
class Text:
    """Some lines for each block, and the values of the data that they declare. A `~` statement has a line to itself."""

    model: str = ""
    parameters: str = ""
    functions: str = ""
    data: str = ""
    transformed_data: str = ""
    transformed_parameters: str = ""
    generated_quantities: str = ""
    values: dict = field(default_factory=dict)
    aliases: dict = field(default_factory=dict)
    """What the statements call a parameter that is declared in another way, such as {"a": "v[1]"}."""
    omitted_jacobian: str = ""
    """The log Jacobian of a transform of the outcome, where the statements leave it out."""
    declared_outcome: str = ""
    """What the user gives to --outcome."""

    def __add__(self, other):
        def joined(first, second):
            return first | second if isinstance(first, dict) else "\n".join(filter(None, (first, second)))

        return Text(*(joined(getattr(self, part.name), getattr(other, part.name)) for part in fields(self)))

    def __str__(self):
        program = ""
        for block in BLOCKS:
            lines = getattr(self, block)
            if block not in ("functions", "parameters"):
                lines = re.sub(r"\b[ab]\b", lambda name: self.aliases.get(name[0], name[0]), lines)
            if lines:
                program += f"{block.replace('_', ' ')} {{\n{lines}\n}}\n"
        return program


def bounds(lower=None, upper=None):
    limits = [f"{side}={limit}" for side, limit in (("lower", lower), ("upper", upper)) if limit is not None]
    return f"<{', '.join(limits)}>" if limits else ""


def truncation(lower=None, upper=None):
    return f"T[{'' if lower is None else lower}, {'' if upper is None else upper}]"


def log_mass_between(family, arguments, lower=None, upper=None):
    """Write the log probability that a continuous distribution gives to an interval."""
    if upper is None:
        return f"{family}_lccdf({lower} | {arguments})"
    if lower is None:
        return f"{family}_lcdf({upper} | {arguments})"
    return f"log_diff_exp({family}_lcdf({upper} | {arguments}), {family}_lcdf({lower} | {arguments}))"


def for_each_row(statements):
    return f"for (n in 1:N) {{\n{statements}\n}}"
