"""Compare the output that the manual shows with what a command prints.

The words must be the same, however the lines are wrapped. The numbers may differ by as much as other draws move them.
"""

import re

NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e-?\d+)?"
# A number with a percent sign names a quantile, and is a word. The output leaves out an error that rounds to nothing.
MEASURED = re.compile(rf"(?<![\w.])({NUMBER})(?![\w%]|\.\d)(?: ± ({NUMBER})(%?))?")
ERRORS, SHARE = 6, 0.05
"""A number may move by so many of its stated errors, or by this share of itself if it states no Monte Carlo error."""
NOISY = {"Cross-check by ArviZ's LOO": 1, "The mean of": 0.8, "One new observation of": 0.5}
"""Pareto k, a count of high k and a tail quantile state no error. Under these headings they may move by so much."""


def differences(shown, printed):
    """List what is wrong with the shown paragraphs, each of which must be an unbroken piece of the printed text."""
    printed, wrong = _flat(printed), []
    for paragraph in map(_flat, shown.strip().split("\n\n")):
        words = MEASURED.split(paragraph)[::4]
        if not (found := re.search(MEASURED.pattern.join(map(re.escape, words)), printed)):
            wrong.append(f"not printed: {paragraph}")
            continue
        noise = next((size for heading, size in NOISY.items() if paragraph.startswith(heading)), 0)
        pairs = zip(MEASURED.finditer(paragraph), MEASURED.finditer(found[0]), strict=True)
        wrong += [f"{ours[0]} is now {theirs[0]}" for ours, theirs in pairs if not _agree(ours, theirs, noise)]
    return wrong


def _flat(text):
    return " ".join(text.replace("─", " ").split())


def _agree(shown, printed, noise):
    (value, error), (new_value, new_error) = _read(shown), _read(printed)
    if error is not None and new_error is not None and abs(error - new_error) > min(error, new_error) + _unit(shown[2]):
        return False
    if error is None:
        allowed = max(noise, SHARE * abs(value))
    elif error >= 0.5:  # an elpd's standard error over the data, of which Monte Carlo error is a small part
        allowed = SHARE * error
    else:
        allowed = ERRORS * error
    return abs(value - new_value) <= allowed + _unit(shown[1])


def _read(match):
    value = float(match[1].replace(",", ""))
    return value, match[2] and float(match[2]) * (abs(value) / 100 if match[3] else 1)


def _unit(number):
    """Return the size of the last decimal. A whole number gets no allowance for rounding, as it may be a count."""
    decimals = re.search(r"\.(\d+)(?:e(-?\d+))?", number)
    return 1.001 * 10.0 ** (int(decimals[2] or 0) - len(decimals[1])) if decimals else 0
