"""The ways in which running a program can fail. A worker's parent imports these, so nothing slow is imported here."""

from stancompare.errors import StancompareError


class StanError(RuntimeError):
    """The program failed for another reason than a rejected point, such as an index out of range."""


class SamplingFailed(StancompareError):
    """NUTS gave no usable draws."""


class MustCompile(Exception):
    """The interpreter cannot run the program, or cannot be trusted with it. The text is a clause that says why."""


class NoCompiler(StancompareError):
    """No working compiler can be had on this machine."""


class CompilerWanted(StancompareError):
    """A compiler has yet to be installed. The parent does that, and starts a new worker with its libraries."""
