"""Price work, in densities of one observation. Budgets count it and never seconds, so a seed fixes the numbers."""

CALL, ARITHMETIC = 50, 0.1
"""The price of calling a density at all, and that of one multiplication in NumPy's algebra."""
CHEAP = 1e7
"""Nobody notices this much, about a fifth of a second, so it is spent even if the target error does not need it."""
SMALL = 4e8
"""A few seconds. Any step may take this much, however quick the chains are."""
DEAR = 2e9
"""Under a minute. This much may be spent on a number that chains cannot give."""
LARGE_DATA = 3000
"""At a higher cost, a posterior is usually close to normal, so its search for modes has fewer starts and nodes."""
OF_CHAINS = 250_000
"""The evaluations that NUTS and a bridge are expected to take: 8,000 iterations of about 24 steps, and 60,000 draws."""


def work_of(evaluations: float, cost: int, multiplications: float = 0) -> float:
    """Return the price of evaluating a density whose `cost` is as in `Hints`, and of the algebra around that."""
    return evaluations * (cost + CALL) + ARITHMETIC * multiplications
