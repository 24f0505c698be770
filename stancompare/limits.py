"""The largest problems that are taken on. Past these, time and memory grow faster than anyone would wait for."""

from stancompare.audit.verdict import Audit
from stancompare.errors import InputError
from stancompare.settings import Settings

MOST_PARAMETERS = 5_000
"""The Hessian and the proposal's covariance are dense."""
MOST_OBSERVATIONS = 1_000_000
"""LOO keeps a few hundred numbers for each."""
MOST_DRAWN_VALUES = 200_000_000
MOST_GROUPS = 20_000


def check_size(name: str, audit: Audit, settings: Settings) -> None:
    if audit.analysis is None:
        return
    parameters = sum(map(audit.analysis.world.size, audit.analysis.traced.parameters))
    if parameters > MOST_PARAMETERS:
        raise InputError(
            f"`{name}` has {parameters:,} parameters, and the limit is {MOST_PARAMETERS:,}. Integrate latent values "
            "out."
        )
    if audit.outcome and audit.outcome.size > MOST_OBSERVATIONS:
        raise InputError(
            f"`{name}` has {audit.outcome.size:,} observations, and the limit is {MOST_OBSERVATIONS:,}. Use a sample "
            "of them."
        )
    if settings.chains * settings.draws * max(parameters, 20) > MOST_DRAWN_VALUES:
        raise InputError(
            f"The draws of `{name}` would be over {MOST_DRAWN_VALUES:,} numbers. Lower --draws or --chains."
        )
