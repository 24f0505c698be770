"""Other results, made from one that has been computed."""

import json
import re

from stancompare import Grouped, Result
from stancompare.comparison.assemble import assemble
from stancompare.findings import Finding

LONG = "hierarchical_noncentred_with_a_half_normal_prior_on_the_scale_v2"
NO_PRIOR = Finding(code="no-prior", level="withheld", message="`mu` has no prior. Try --shared-improper mu.")


def of(result, models, model_prior="equal", **options):
    run = result.run.model_copy(update={"options": result.run.options | options})
    return Result(**dict(assemble(models, run, [], model_prior, ["mu"])))


def with_evidence(model, **update):
    return model.model_copy(update={"evidence": model.evidence.model_copy(update=update)})


def withheld(model, status="unverified"):
    """Its `estimates`, its priors' variants and its Laplace terms all stay in the record."""
    return with_evidence(model, status=status, log_evidence=None, mcse=None).model_copy(update={"findings": [NO_PRIOR]})


def six(result):
    normal, t = result.models.values()
    return of(result, {LONG: t, "normal": normal, "t": t, "c": normal, "d": normal, "flat": withheld(normal)})


def renamed(result, **names):
    """With each name changed wherever it stands alone, in a record or in backticks."""
    text = result.model_dump_json()
    for old, new in names.items():
        text = re.sub(rf'(?<=[`"]){old}(?=[`"])', lambda _, new=new: json.dumps(new)[1:-1], text)
    copy = Result.model_validate_json(text)
    pairs = zip(copy.models.items(), result.models.values(), strict=True)
    return of(copy, {name: model.model_copy(update={"posterior": old.posterior}) for (name, model), old in pairs})


def grouped(result, labels, refused=()):
    return Grouped(
        by="site",
        labels=[*labels, *refused],
        groups=dict.fromkeys(labels, result),
        refused=dict.fromkeys(refused, "Every value is 1."),
        programs={name: model.program for name, model in result.models.items()},
        run=result.run.model_copy(update={"options": {"by": "site"}}),
    )
