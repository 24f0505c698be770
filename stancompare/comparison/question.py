"""Say which question cross-validation answered, in the same words wherever its score is shown."""

from collections.abc import Iterator
from dataclasses import dataclass

from stancompare.comparison.pairs import Models, leaves_out_groups
from stancompare.findings import Code
from stancompare.options import Settings
from stancompare.records import ModelResult
from stancompare.rounding import counted
from stancompare.wording import listed


@dataclass(frozen=True)
class Question:
    method: str
    """This is the method's name, as it stands within a sentence."""
    predicts: str
    """This completes "how well each model predicts ..."."""
    unit: str
    """This is what one term of the score is about."""
    weighting: str = "Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017)"

    @property
    def title(self) -> str:
        return self.method[0].upper() + self.method[1:]


def question(settings: Settings, model: ModelResult | None = None) -> Question:
    """Return the question that the settings ask. By default, a model's own `log_lik` may make its units groups."""
    if settings.history is not None:
        predicts = f"each row after the first {settings.history:,} from the rows before it"
        weighting = "importance sampling between fits to shorter series (Bürkner, Gabry and Vehtari 2020)"
        return Question("leave-future-out cross-validation", predicts, "step", weighting)
    if settings.folds is not None:
        predicts = f"each of {counted(settings.folds, 'random fold')} of the observations from the other folds"
        return Question(f"{settings.folds}-fold cross-validation", predicts, "fold")
    if settings.leave_out is not None:
        predicts = f"a whole new group of `{settings.leave_out}` from the other groups"
        return Question("leave-one-group-out cross-validation", predicts, "group")
    if model and leaves_out_groups(model):
        return Question("leave-one-out cross-validation (LOO)", "whole groups of observations from the others", "group")
    return Question("leave-one-out cross-validation (LOO)", "an observation from the others", "observation")


def other_questions(models: Models) -> Iterator[str]:
    """Say what the score measures for models whose users may have meant another question, and name its flag."""
    scored = {name: model for name, model in models.items() if model.loo.status == "ok"}
    if grouping := next(filter(None, (model.loo.group_effects for model in scored.values())), None):
        yield (
            f"This scores new observations in the groups of `{grouping}` that were seen: to score new groups, give "
            f"--leave-out {grouping}."
        )
    if series := [name for name, model in scored.items() if model.has(Code.DEPENDENT_OBSERVATIONS)]:
        yield (
            f"This scores {listed(series, 3)} on values within a series, with later values in the fit: to score "
            "forecasts, give --leave-out future --history L."
        )


def how_computed(models: Models) -> Iterator[str]:
    """Say what was done beyond reweighting the draws, and what the score takes as given."""
    scored = {name: model for name, model in models.items() if model.loo.elpd is not None}
    if names := [name for name, model in scored.items() if model.loo.integrated]:
        yield f"For {listed(names, 5)}, the latent values or effects of what is left out were integrated out."
    if names := [name for name, model in scored.items() if model.has(Code.MADE_FROM_DATA)]:
        yield f"The prior of {listed(names, 5)} stays as it was made from all the data, including what is left out."
