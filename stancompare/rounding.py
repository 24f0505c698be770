"""Write numbers with only the digits that their errors support."""

import math

NONE = "-"
COARSER_ENDS = 4
"""From 4,000 draws, an end's standard error is 0.04 standard deviations. This keeps its last digit above that."""


def decimals(error: float, most: int = 5) -> int:
    """Return the place of the error's first digit, or of its second where the first is a 1."""
    return most if error <= 0 else min(most, math.ceil(-math.log10(error / 1.95) - 1e-9))


def with_error(value: float | None, error: float | None, most: int = 5) -> str:
    if value is None:
        return NONE
    if not error:
        return fixed(value, min(most, 4))
    places = decimals(error, most)
    return f"{fixed(value, places)} ± {fixed(max(error, 10.0**-places), places)}"


def elpd(value: float | None, se: float | None) -> str:
    """Round to a tenth, as is the custom, unless the standard error is smaller than that."""
    if value is None or se is None or se < 1e-9:
        return fixed(value, 1)
    places = max(1, decimals(se, 2))
    return f"{fixed(value, places)} ± {fixed(max(se, 10.0**-places), places)}"


def fixed(value: float | None, places: int) -> str:
    return NONE if value is None else f"{round(value, places) + 0.0:.{max(places, 0)}f}"


def signed(value: float, places: int = 3) -> str:
    return f"{round(value, places) + 0.0:+.{places}f}"


def ratio(log_value: float, error: float = 0.0) -> str:
    """Write exp(log_value), which may be far too large for a float. `error` is that of the log."""
    digits = max(1, min(3, decimals(error)))
    exponent = math.floor(log_value / math.log(10))
    mantissa = round(math.exp(log_value - exponent * math.log(10)), digits - 1)
    if mantissa >= 10:
        mantissa, exponent = mantissa / 10, exponent + 1
    if -3 <= exponent < 6:
        return f"{mantissa * 10**exponent:,.{max(0, digits - 1 - exponent)}f}"
    return f"{mantissa:.{digits - 1}f}e{exponent}"


def briefly(value: float | None, error: float | None) -> str:
    """Write at most three decimals, and no error if it is too small to change them."""
    return fixed(value, 3) if (error or 0) < 2.5e-4 else with_error(value, error, 3)


def probability(value: float | None, error: float = 0.0, *, brief: bool = False) -> str:
    if value is None:
        return NONE
    if not (least := 0.001 if brief else 0.0001) <= value <= 1 - least:
        return f"< {least:g}" if value < 0.5 else f"> {1 - least:g}"
    return briefly(value, error) if brief else with_error(value, error, 4)


def share(value: float | None) -> str:
    """Write a share of some thousands of draws, which support two decimals."""
    if value is None:
        return NONE
    return "< 0.01" if value < 0.005 else "> 0.99" if value >= 0.995 else f"{value:.2f}"


def percent(value: float, error: float) -> str:
    """Write a share of simulated studies, with a decimal only if its error is under half a point."""
    places = int(error < 0.005)
    return f"{100 * value:.{places}f}% ± {max(100 * error, 0.1):.{places}f}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def interval(lower: float | None, upper: float | None, spread: float | None) -> str:
    return f"{interval_end(lower, spread)} to {interval_end(upper, spread)}"


def interval_end(value: float | None, spread: float | None) -> str:
    """Round an end of a 95% interval from draws to the digits that another seed would hardly move."""
    return measured(value, spread and COARSER_ENDS * spread)


def measured(value: float | None, spread: float | None) -> str:
    """Round a value to the second digit of its spread."""
    if value is None:
        return NONE
    if not spread:
        return f"{value:.6g}"
    places = 1 - math.floor(math.log10(spread))
    if -6 < places < 8:
        return fixed(value, places)
    return f"{value:.{max(1, places + math.floor(math.log10(abs(value) or spread)))}e}"
