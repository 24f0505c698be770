"""Gather the models' hypotheses, and put their Bayes factors into words."""

from collections.abc import Mapping, Sequence

from stancompare.comparison.names import called
from stancompare.comparison.pairs import Models
from stancompare.comparison.verdict import side, strength
from stancompare.formulas import INTERCEPT, lacks_error_scale
from stancompare.records import HypothesisTest, ModelResult
from stancompare.request import is_mean, read_hypothesis
from stancompare.rounding import ratio
from stancompare.wording import joined, listed

MOST_IN_WORDS = 4


def gathered(models: Models, statements: Sequence[str], probabilities: Mapping[str, float]) -> list[HypothesisTest]:
    """List the tests in the order of the statements, and those of one statement from the most probable model down."""
    tests = [test for model in models.values() for test in model.hypotheses]
    return sorted(tests, key=lambda test: (statements.index(test.hypothesis), -probabilities.get(test.model, -1)))


def reweights_sigma(test: HypothesisTest, model: ModelResult) -> bool:
    """Say whether a point is in the outcome's units, so that conditioning on it changes the prior of the scale."""
    if test.log_bf is None or model.design is None:
        return False
    hypothesis = read_hypothesis(test.hypothesis)
    equalities = (hypothesis.names_in(condition) for condition in hypothesis.conditions if condition.is_point)
    # A mean is in the units of the intercept.
    in_units = ({INTERCEPT if is_mean(name) else name for name in names} for names in equalities)
    return any(lacks_error_scale(model.design, names) for names in in_units)


def on_hypotheses(tests: Sequence[HypothesisTest], models: Models) -> str:
    """Say what the data make of each statement, in the most probable model that has a number for it."""
    best: dict[str, HypothesisTest] = {}
    for test in tests:
        if test.log_bf is not None:
            best.setdefault(test.hypothesis, test)
    sentences, model = [], None
    for test in list(best.values())[:MOST_IN_WORDS]:
        opening = f"In {called(models)[test.model]}, the" if len(models) > 1 and test.model != model else "The"
        sentences.append(f"{opening} data {_on_test(test)}.")
        sentences += filter(None, [_on_change(test)])
        model = test.model
    if any(reweights_sigma(test, models[test.model]) for test in best.values()):
        sentences.append("An equality in the outcome's units also tests the prior of `sigma`: see the table's note.")
    if len(best) > MOST_IN_WORDS:
        sentences.append("The table has the other hypotheses.")
    if lacking := [test.hypothesis for test in tests if test.hypothesis not in best]:
        sentences.append(f"There is no Bayes factor for {listed(lacking, 3)}: the table says why.")
    return " ".join(sentences)


def _on_change(test: HypothesisTest) -> str:
    """Name the priors and constants under which the data would no longer be for, against or undecided."""
    fitted = side(test.quoted()[0])
    changing = [each for each in test.variants if (value := test.quoted(each)[0]) is not None and side(value) != fitted]
    names = dict.fromkeys(f"{'the prior of ' if each.kind == 'prior' else ''}`{each.name}`" for each in changing)
    return f"That changes with {joined(list(names))}." if names else ""


def _on_test(test: HypothesisTest) -> str:
    value, error = test.quoted()
    rival = "the unrestricted model" if test.log_bf_complement is None else "its negation"
    assert value is not None
    statement, size = f"`{test.hypothesis}`", ratio(abs(value), error or 0)
    if not (word := strength(value)):
        return f"cannot tell {statement} from {rival} (Bayes factor {ratio(value, error or 0)})"
    if value > 0:
        return f"favour {statement} {word} over {rival} (Bayes factor {size})"
    return f"speak {word} against {statement} (Bayes factor {size} for {rival})"
