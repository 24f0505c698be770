"""The failures that reach users as a message, with no traceback."""

import errno

from stancompare.wording import printable


class StancompareError(Exception):
    """Something other than the input failed: the toolchain, a compile, the disk. The exit status is 1."""

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(StancompareError, ValueError):
    """The input cannot be used. The message names the cause and the way out. The exit status is 2."""


class Withheld(StancompareError, LookupError):
    """The number that was asked for cannot be vouched for. The message says why."""


class NotWritten(StancompareError, OSError):
    """A file could not be written. The arguments are the error's number, its words and the path."""

    def __str__(self) -> str:
        advice = "Make room" if self.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose another place"
        return printable(f"{self.filename} could not be written: {self.strerror}. {advice}, and try again.")


class NotSaved(StancompareError):
    """The comparison ran, but could not be saved. It is in `result`, so that it can be saved elsewhere."""

    def __init__(self, message: str, result: object) -> None:
        super().__init__(message)
        self.result = result
