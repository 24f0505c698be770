"""Terms that can be read as part of the prior or as part of the likelihood.

The prior is divided by its mass and the likelihood is not, so the two readings give different evidences. The audit
never chooses between them. Each function here says whether a term can reasonably be read as likelihood.
"""

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt
from stancompare.audit.roles import TermRoles
from stancompare.audit.suggestions import on_each_cell
from stancompare.findings import Code
from stancompare.language import syntax as s
from stancompare.symbolic.dependence import only_parameter, varying
from stancompare.symbolic.distributions import Argument
from stancompare.symbolic.graph import Variable, carries, reads, varies
from stancompare.symbolic.names import named
from stancompare.symbolic.terms import Term
from stancompare.symbolic.views import Environment, View


def measurements(variables: frozenset[Variable]) -> frozenset[Variable]:
    """Keep the data that may be observations or censoring limits, which a single integer such as a size is not."""
    return frozenset(variable for variable in variables if not variable.parameter and variable.type != s.INT)


def is_declared_prior(term: Term) -> bool:
    """Tell whether the program itself says that a term is prior: by `jacobian +=`, or as a density of parameters."""
    return bool(term.effect and term.effect.jacobian) or (term.variate is not None and varies(term.variate))


def may_be_censoring(term: Term, heights: Array, cells: Array, roles: TermRoles) -> bool:
    """Tell whether a statement has the form of a censored observation's log probability, or of a delayed entry's.

    `heights`, of shape (cells, points), is what it adds as each parameter cell runs through its range. Such a term
    keeps one sign and moves one way. Its limit is data, or else it has the parameter of a distribution that has no
    other, as in `target += -rate * 5`.
    """
    with np.errstate(invalid="ignore"):
        steps = np.diff(heights, axis=1)
    one_sign = ~((heights > 0).any(axis=1) & (heights < 0).any(axis=1))
    one_way = ~((steps > 0).any(axis=1) & (steps < 0).any(axis=1))
    suspects = cells[one_sign & one_way & np.nan_to_num(heights).any(axis=1)]
    if not len(suspects) or measurements(term.reads):
        return bool(len(suspects))
    return any(np.isin(_only_parameter(share.term), suspects).any() for share in roles.likelihood.shares)


def _only_parameter(term: Term) -> Array:
    if term.applied is None:
        return only_parameter(term.view)
    cells = np.array([only_parameter(view) for view in term.applied.operands])
    return np.where(((cells == cells.max(axis=0)) | (cells == -1)).all(axis=0), cells.max(axis=0), -2)


def may_be_measurement(term: Term) -> bool:
    """Tell whether a second density of a parameter may be an observation turned round: `mu ~ normal(estimate, se)`."""
    if term.applied is None or not varies(term.applied.variate.expr):
        return False
    centre = term.applied.use.rule.centre
    return isinstance(centre, Argument) and bool(measurements(carries(term.applied.arguments[centre.position].expr)))


def prior_or_likelihood(term: Term, variable: Variable) -> Doubt:
    name = variable.name
    return Doubt(
        Code.PRIOR_OR_LIKELIHOOD,
        f"This term could be part of the prior of `{name}`, or part of the likelihood, such as a censored "
        "observation or a delayed entry. The two give different marginal likelihoods, so write it in a form that says "
        "which it is.",
        term.place,
        "target += exponential_lccdf(limit | rate);  // likelihood: your own distribution, with the limit as data\n"
        f"{name} ~ my_prior();  // prior: the only statement on {name}, or a function my_prior_lpdf of your own",
    )


def latent_or_prior(variable: Variable, place: s.Place) -> Doubt:
    bounds = filter(None, (variable.declared.lower, variable.declared.upper))
    return Doubt(
        Code.PARAMETER_DEPENDENT_CUT,
        f"The bounds of `{variable.name}`, which depend on {named(frozenset().union(*map(reads, bounds)))}, cut off "
        "part of its distribution. It could be a prior that lacks its truncation, or stand for a censored "
        "observation, whose probability must stay in the likelihood.",
        place,
        f"{on_each_cell(variable, 'normal(centre, scale) T[lower_bound, upper_bound]')}  // if it is a prior\n"
        "target += normal_lccdf(limit | mu, sigma);  // if it is censored: for each one, in place of the parameter",
    )


def likelihood_constant(roles: TermRoles, left_over: set[s.Place], trial: Environment) -> None:
    """Raise a doubt about a constant that may normalise the likelihood, and so must not be taken out.

    `left_over` holds the statements whose constants normalise no prior.
    """
    likelihood = roles.likelihood
    of_likelihood = {share.term.place for share in likelihood.shares}
    priors = [*(stated.term for stated in roles.stated), *roles.kernels, *roles.prior_mixtures]
    of_prior = {term.place for term in priors} - of_likelihood
    densities = [share.term.take(share.rows) for share in likelihood.shares if share.term.is_density]
    densities += roles.components
    fixed = any(not varies(term.view.expr) for term in densities)
    folded = min((term.n for term in densities if _lies_on_one_side(term)), default=np.inf)
    for place in dict.fromkeys(term.place for term in roles.constants if term.place not in of_prior):
        terms = [term for term in roles.constants if term.place == place]
        value = sum(term.values(trial)[:, 0].sum() for term in terms)
        data = frozenset[Variable]().union(*(term.reads for term in terms))
        # The Jacobian of a transform that the audit can see is put in the place of the user's own.
        if likelihood.log_jacobian and data & likelihood.variables:
            continue
        unexplained = place in left_over and (data or place in of_likelihood or (fixed and value > 0))
        if unexplained or value > (folded - 1e-3) * np.log(2):
            raise Doubt(
                Code.LIKELIHOOD_CONSTANT,
                "This constant could belong to the likelihood, as log 2 does in a half-normal density, or it could "
                "be left over from something else. The two give different marginal likelihoods. If it normalises a "
                "truncated density, write T[,] in its place. If it is a Jacobian, transform the outcome in the "
                "program. Otherwise delete it.",
                place,
                "y ~ normal(0, sigma) T[0, ];",
            )


def _lies_on_one_side(term: Term) -> bool:
    """Tell whether a density is symmetric about a fixed point, with all its observations on one side of that point."""
    centre, variate = term.call.use.rule.centre, term.call.variate
    if centre is None or term.call.limits:
        return False
    views: list[View] = [variate, term.call.arguments[centre.position]] if isinstance(centre, Argument) else [variate]
    if any(varying(view).any() for view in views):
        return False
    distances = variate.constants() - (views[1].constants() if isinstance(centre, Argument) else centre)
    return bool((distances >= 0).all() or (distances <= 0).all())
