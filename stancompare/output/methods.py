"""Write a paragraph for a paper's methods. Each sentence is there only if it is true of the run."""

from collections.abc import Iterator, Sequence

from stancompare.comparison import how_computed, leaves_out_groups, question
from stancompare.findings import Code
from stancompare.formulas import EFFECTS, FAMILIES, SPREADS, on_notation
from stancompare.output.findings import some_of
from stancompare.output.leading import MOST_SHOWN
from stancompare.output.tables.formulas import fullest_priors
from stancompare.records import Comparison, DrawsSource, Estimate, Estimator, ModelResult, Run
from stancompare.rounding import counted, decimals, fixed
from stancompare.wording import joined, listed

Models = list[tuple[str, ModelResult]]

REFERENCES = {
    "Bürkner, Gabry and Vehtari 2020": "Approximate leave-future-out cross-validation for Bayesian time series models. "
    "Journal of Statistical Computation and Simulation 90, 2499-2523.",
    "Hoffman and Gelman 2014": "The No-U-Turn sampler. Journal of Machine Learning Research 15, 1593-1623.",
    "Kass and Raftery 1995": "Bayes factors. Journal of the American Statistical Association 90, 773-795.",
    "Liang et al. 2008": "Mixtures of g priors for Bayesian variable selection. Journal of the American Statistical "
    "Association 103, 410-423.",
    "Meng and Wong 1996": "Simulating ratios of normalizing constants via a simple identity. Statistica Sinica 6, "
    "831-860.",
    "Paananen et al. 2021": "Implicitly adaptive importance sampling. Statistics and Computing 31, 16.",
    "Rouder et al. 2012": "Default Bayes factors for ANOVA designs. Journal of Mathematical Psychology 56, 356-374.",
    "Schönbrodt and Wagenmakers 2018": "Bayes factor design analysis: planning for compelling evidence. Psychonomic "
    "Bulletin & Review 25, 128-142.",
    "Vehtari, Gelman and Gabry 2017": "Practical Bayesian model evaluation using leave-one-out cross-validation and "
    "WAIC. Statistics and Computing 27, 1413-1432.",
    "Yao et al. 2018": "Using stacking to average Bayesian predictive distributions. Bayesian Analysis 13, 917-1007.",
}
ESTIMATORS: dict[Estimator | None, str] = {
    "quadrature": "computed by quadrature",
    "importance": "estimated by importance sampling, as the mean weight of draws from a fitted proposal",
    "bridge": "estimated by bridge sampling (Meng and Wong 1996) on the unconstrained scale, with a proposal fitted to "
    "one half of each chain and evaluated on the other, and vice versa",
    None: "estimated by bridge sampling (Meng and Wong 1996) or by importance sampling",
}


def paragraph(run: Run, results: Sequence[Comparison]) -> str:
    """Describe `results`, which is one comparison, or one for each group."""
    models = [pair for result in results for pair in result.models.items()]
    by = f", separately in each group of `{run.options['by']}`," if "by" in run.options else ""
    names = _names(models)
    subject = f"{'compared the models' if len(names) > 1 else 'assessed the model'} {listed(names)}"
    if len(names) > MOST_SHOWN and run.formulas:
        given = f"{'the subsets of the terms of ' if run.options.get('subsets') else ''}{listed(run.formulas, 8)}"
        programs = [name for name, model in models if not model.design]
        subject = f"compared {len(names):,} models ({given}{f', and {listed(programs)}' if programs else ''})"
    opening = f"We {subject}{by} with stancompare {run.versions['stancompare']} (seed {run.settings.seed})."
    sentences = [
        *_engines(run, models),
        *_sampling(models),
        *_evidence(models),
        *_weighing(results, models),
        *_loo(results, models),
    ]
    return " ".join([opening, *_formulas(results, models), *sentences])


def references(text: str) -> list[str]:
    return [f"{source[:-5]} ({source[-4:]}). {rest}" for source, rest in REFERENCES.items() if source in text]


def _names(models: Models) -> list[str]:
    return list(dict.fromkeys(name for name, _ in models))


def _of(some: Models, models: Models, word: str = "of") -> str:
    """Name some of the models, unless they are all of them."""
    names = _names(some)
    named = listed(names) if len(names) <= 3 else f"{len(names):,} of the models"
    return f" {word} {named}" if len(names) < len(_names(models)) else ""


def _somewhere(models: Models) -> str:
    return " in some groups" if len(models) > len(_names(models)) else ""


def _span(values: Sequence[int]) -> str:
    return f"{min(values):,} to {max(values):,}" if min(values) < max(values) else f"{min(values):,}"


def _formulas(results: Sequence[Comparison], models: Models) -> Iterator[str]:
    designs = [model.design for _, model in models if model.design]
    stated = fullest_priors(results[0].models)
    kinds = {words: results[0].models[name] for name, words in stated.items()}
    for words, model in kinds.items():
        assert model.design is not None
        is_one_of_several = sum(other.family == model.family for other in kinds.values()) > 1
        where = f" for `{model.design.formula.outcome.label}`" if is_one_of_several else ""
        where += ", in the first group," if len(results) > 1 else ""
        link = FAMILIES[model.design.family].link.name
        yield f"The priors of the {model.family} family ({link} link){where} were: {words}."
    if any(design.names or design.tests_intercept or design.own_priors for design in designs):
        yield on_notation(designs)
    if any(design.has_cauchy_intercept for design in designs):
        yield "Since a formula had no intercept, the prior of a in the others was centred on 0, and not on the data."
    if any(result.inclusion for result in results):
        yield (
            "An inclusion Bayes factor is the posterior odds of the models with a term, or in a family, against the "
            "others, divided by their prior odds. Coefficients were averaged over the models by their probabilities."
        )
    if any((row.strata or 0) > 1 for result in results for row in result.inclusion):
        yield "It compared only formulas that agree in their other varying terms, offsets and outcome."
    if any(result.means and result.means.means for result in results):
        yield (
            "Marginal means weight the cells of the factors equally, with any numeric predictors at their means, and "
            "any varying effects and offsets at 0."
        )


def _engines(run: Run, models: Models) -> Iterator[str]:
    def run_by(engine: str) -> Models:
        fitted = ((name, model) for name, model in models if model.sampling)
        # Results that name no engine were all compiled.
        return [(name, model) for name, model in fitted if (model.engine.name if model.engine else "CmdStan") == engine]

    if compiled := run_by("CmdStan"):
        yield f"The Stan programs{_of(compiled, models)} were compiled with CmdStan {run.versions['CmdStan']}."
    if interpreted := run_by("stanli"):
        yield (
            f"The Stan programs{_of(interpreted, models)} were run by the interpreter stanli {run.versions['stanli']}, "
            "whose density was confirmed against an independent evaluation."
        )


def _drawn_by(models: Models, *sources: DrawsSource) -> Models:
    return [(name, model) for name, model in models if model.sampling and model.sampling.source in sources]


def _sampling(models: Models) -> Iterator[str]:
    sampled = _drawn_by(models, "nuts")
    if runs := [model.sampling for _, model in sampled if model.sampling]:
        yield (
            f"Posterior draws{_of(sampled, models)} came from Stan's No-U-Turn sampler (Hoffman and Gelman 2014), in "
            f"{_span([run.chains for run in runs])} chains of {_span([run.draws for run in runs])} draws after "
            f"{_span([run.warmup for run in runs])} warm-up iterations."
        )
    if given := _names(_drawn_by(models, "existing")):
        yield f"The draws of {listed(given)} came from an existing fit."
    if _drawn_by(models, "nuts", "existing"):
        yield (
            "Chains were accepted only with a rank-normalised split R-hat of at most 1.01, bulk and tail effective "
            "sample sizes of at least 400, and no divergent transition unless importance sampling confirmed them."
        )
    if corrected := [name for name, model in models if model.has(Code.CORRECTED_DRAWS)]:
        yield f"The chains of {listed(corrected, 3)} failed their checks, and were set aside."
    if weighted := _drawn_by(models, "importance"):
        yield (
            f"Posterior draws{_of(weighted, models)} were made by importance resampling, from a proposal fitted to the "
            "modes of the posterior or to Laplace approximations given its scale parameters. They were accepted only "
            "with an effective sample size of at least 1,200 and no dominant weight."
        )


def _estimator(model: ModelResult) -> Estimator | None:
    """Return what gave the marginal likelihood. Results that were saved without it may leave that open."""
    if "quadrature" in model.evidence.estimates:
        return "quadrature"
    if model.sampling and model.sampling.source == "importance":
        return "importance"
    return model.evidence.estimates.get("bridge", Estimate()).estimator if model.dimension else "exact"


def _has_several_scales(model: ModelResult) -> bool:
    return model.design is not None and len(model.design.widths) + model.design.tests_intercept > 1


def _evidence(models: Models) -> Iterator[str]:
    vouched = [(name, model) for name, model in models if model.evidence.is_given]
    for estimator, how in ESTIMATORS.items():
        if some := [(name, model) for name, model in vouched if _estimator(model) == estimator]:
            these = set(_names(some))
            where = " in some groups" if sum(name in these for name, _ in vouched) > len(some) else ""
            yield f"The marginal likelihood{_of(some, models)} was{where} {how}."
    if several := [
        m.evidence.mcse or 0 for _, m in vouched if _estimator(m) == "quadrature" and _has_several_scales(m)
    ]:
        yield (
            "Where the terms have several prior scales, its nodes were drawn by randomised quasi-Monte Carlo "
            f"importance sampling, with a standard error of at most {max(several):.2g} in a log marginal likelihood."
        )
    if simulated := [(name, model) for name, model in vouched if _estimator(model) not in ("quadrature", "exact")]:
        worst = max(model.evidence.mcse or 0 for _, model in simulated)
        places = decimals(worst)
        yield (
            "Proposal draws were made by randomised quasi-Monte Carlo. The largest Monte Carlo standard error of a "
            f"log marginal likelihood was {fixed(max(worst, 10.0**-places), places)}."
        )
    if exact := [name for name, model in vouched if not model.dimension]:
        yield f"With no parameters, the marginal likelihood of {listed(exact)} is its likelihood."
    if corrected := [name for name, model in vouched if model.is_corrected]:
        yield f"The marginal likelihood of {listed(corrected, 3)} was corrected for constants that the program omits."
    transformed = [(name, same_as.formula) for name, model in models if (same_as := model.same_as) and same_as.formula]
    for formula in dict.fromkeys(formula for _, formula in transformed):
        names = listed((name for name, other in transformed if other == formula), 3)
        yield f"The outcome of {names} was `{formula}`, so its scores include that transform's Jacobian."
    if trusted := [name for name, model in vouched if model.evidence.trusted]:
        yield f"The program of {listed(trusted)} was assumed, not shown, to be normalised."
    if relative := [name for name, model in vouched if model.evidence.status == "relative"]:
        whose = some_of(relative, dict(models))
        yield f"The improper prior of {whose} was taken as shared, so that its constant cancels."
    if made := [name for name, model in models if model.has(Code.MADE_FROM_DATA)]:
        yield f"The priors of {some_of(made, dict(models))} were derived from the data."
    if not _somewhere(models):
        built_in = [(name, model.prior) for name, model in models if model.prior and not model.design]
        yield from (f"The priors of `{name}` were independent: {prior}." for name, prior in built_in)
    if modal := [name for name, model in vouched if model.sampling and model.sampling.modes > 1]:
        yield f"The posterior of {listed(modal)} has several modes, whose masses were summed."
    if withheld := [name for name, model in models if not model.evidence.is_given]:
        yield f"No marginal likelihood is reported for {listed(withheld, 5)}{_somewhere(models)}."


def _weighing(results: Sequence[Comparison], models: Models) -> Iterator[str]:
    if decisions := [result.decision for result in results if result.decision]:
        prior = decisions[0].model_prior
        if results[0].run.options.get("model_prior") == "occam":
            odds = "prior probabilities that halve with each parameter"
        elif max(prior.values()) - min(prior.values()) > 1e-12:
            odds = f"prior probabilities of {joined(f'{value:.3g} for `{name}`' for name, value in prior.items())}"
        else:
            odds = "equal prior probabilities"
        yield (
            "Bayes factors below 3 were read as inconclusive, above 20 as strong and above 150 as very strong evidence "
            f"(Kass and Raftery 1995). Posterior model probabilities assume {odds}."
        )
    priors = [prior for _, model in models if model.evidence.is_given for prior in model.priors or ()]
    variants = [variant for prior in priors for variant in prior.variants]
    ways = {"reweighted": "reweighting the draws", "integrated": "importance sampling", "refitted": "refitting"}
    ways |= {"quadrature": "quadrature", "moment-matched": "moment matching"}
    if used := [way for method, way in ways.items() if any(variant.method == method for variant in variants)]:
        which = "each prior that could be varied" if any(v.log_evidence is None for v in variants) else "each prior"
        change = f"{which} was in turn made half and twice as wide about its median"
        if (keys := {prior.key for prior in priors}) <= {EFFECTS, SPREADS}:
            change = " and then ".join(f"of {'the effects' if key == EFFECTS else key}" for key in sorted(keys))
            change = f"the prior {change} was made half and twice as wide"
        yield f"To assess sensitivity, {change}, and the marginal likelihood recomputed by {joined(used)}."
    if varied := [constant for _, model in models for constant in model.varied]:
        yield f"The analysis was repeated at other values of {listed(varied)}."
    if tested := [test.hypothesis for result in results for test in result.hypotheses if test.log_bf is not None]:
        yield (
            f"The Bayes factor of {listed(tested)} against the unrestricted model was the ratio of posterior to prior "
            "probability or, for an equality, of posterior to prior density (the Savage-Dickey ratio)."
        )
    if any(each.kind == "prior" for result in results for test in result.hypotheses for each in test.variants):
        yield "It was computed again with each prior that it rests on half and twice as wide, where that was possible."
    if any(result.averaging and result.averaging.averaged for result in results):
        yield "Predictions were averaged over the models by their posterior probabilities."


def _loo(results: Sequence[Comparison], models: Models) -> Iterator[str]:
    scored = [(name, model) for name, model in models if model.loo.elpd is not None and model.dimension]
    if not scored:
        return
    asked = question(results[0].run.settings)
    yield f"Predictive accuracy{_of(scored, models)} was estimated by {asked.method}, which predicts {asked.predicts}."
    yield f"Its terms came from {asked.weighting}."
    yield from how_computed(dict(scored))
    if by_groups := [(name, model) for name, model in scored if leaves_out_groups(model)]:
        yield f"It left out whole groups of observations{_of(by_groups, scored, 'for')}."
    ways = {
        "moment matching (Paananen et al. 2021)": sum(model.loo.moment_matched for _, model in scored),
        "an exact refit": sum(model.loo.refitted for _, model in scored),
    }
    if used := [f"{counted(count, 'term')} by {way}" for way, count in ways.items() if count]:
        yield f"We recomputed {joined(used)}."
    if checked := [(name, model) for name, model in scored if model.loo.arviz]:
        version = results[0].run.versions["arviz-stats"]
        yield f"The score{_of(checked, scored)} was cross-checked with ArviZ's `loo` (arviz-stats {version})."
    if rough := [name for name, model in scored if model.loo.status == "approximate"]:
        yield f"The score of {listed(rough, 5)} failed its checks{_somewhere(models)}, and was not used."
    if len(results) == 1 and results[0].stacking:
        yield "The cross-validated predictive densities were also combined by stacking (Yao et al. 2018)."
