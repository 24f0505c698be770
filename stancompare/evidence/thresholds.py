"""These thresholds decide whether an estimate is given or withheld. Other constants only trade time for precision."""

MAX_RHAT, MIN_ESS = 1.01, 400
"""The limits that Vehtari et al. (2021) recommend for chains. With fewer effective draws, R-hat itself is noisy."""
LARGEST_MCSE = 0.1
"""An error in the log comes from the delta method, which understates a large one."""
LARGEST_DOUBT = 0.02
"""Mass that may have been missed is only roughly known, so no larger share is trusted to the stated error."""
LARGEST_NECK = 0.03
"""The same for a funnel's neck, whose share weighted draws have measured."""
LEAST_EFFECTIVE = 1200
"""Weighted draws also stand for the posterior, so they must be worth about as much as ordinary chains."""
MOST_K = 0.7
"""Beyond this Pareto shape of the weights, their mean converges too slowly to be of use (Vehtari et al. 2024)."""
FEWEST_TERMS, FEWEST_HEAVY_TERMS = 100, 500
"""A mean that rests on fewer terms has no reliable variance. Weights beyond `MOST_K` need the second number."""
LARGEST_GAP, LARGEST_MISMATCH = 4, 5
"""How many errors may part the two routes, or two bridges over the same draws. Chance seldom gives so many."""
IMPLAUSIBLE = 6
"""By Markov's inequality, an unbiased estimate is this much too high in the log less than once in 400 times."""
FEW_DIVERGENCES, CONFIRMING = 0.005, 200
"""This share of divergences is excused if so many effective draws from the other route agree with the bridge."""
LARGEST_ROUNDING = 1
"""Where the log density jumps by more between nearly neighbouring doubles, its height means nothing."""
