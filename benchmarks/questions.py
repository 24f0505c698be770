"""Measure how often 1.96 stated errors cover exact Bayes factors of hypotheses and exact predictions, over seeds.

    python benchmarks/questions.py [--runs 6] [CASE ...]

Each run is a whole fit. Predictions are quicker, and get five times the runs. The exact values are in tests/.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import exact_hypotheses
import exact_predictions
import numpy as np
from accuracy_cases import HEADER, in_worker, summary, whole_fit

import stancompare
from stancompare.hypotheses import weigh_hypotheses


def of_hypotheses(toolchain, model, data, exact, runs):
    prior, posterior, numbers = exact(0), exact(1), []
    for seed in range(1, runs + 1):
        fitted, _ = whole_fit(toolchain, model, data, seed, hypothesis=list(prior))
        with np.errstate(all="ignore"):
            for test in weigh_hypotheses(fitted):
                numbers.append((test.log_bf, test.mcse, np.log(posterior[test.hypothesis] / prior[test.hypothesis])))
                if test.note:
                    print(f"Seed {seed}, {test.hypothesis}: {test.note}", file=sys.stderr)
    return numbers


def of_predictions(models, data, options, new_rows, exact, runs):
    numbers = []
    for seed in range(1, 5 * runs + 1):
        result = stancompare.compare(models, data, seed=seed, effort="quick", progress=False, **options)
        (row,) = result.predict(new_rows).table().to_dict("records")
        numbers += [(row[name], row[f"{name}_mcse"], value) for name, value in exact().items()]
    return numbers


def as_model(model, folder):
    if "{" not in model:
        return model
    (path := Path(folder, "model.stan")).write_text(model)
    return path


def main():
    cases = [*exact_hypotheses.CASES, *exact_predictions.CASES]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=cases, metavar="CASE", help=", ".join(cases))
    parser.add_argument("--runs", type=int, default=6)
    arguments = parser.parse_args()

    print(HEADER.replace("Runs", "Numbers"))
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            if name in exact_hypotheses.CASES:
                model, *rest = exact_hypotheses.CASES[name]
                numbers = in_worker(of_hypotheses, as_model(model, folder), *rest, arguments.runs)
            else:
                models, *rest = exact_predictions.CASES[name]
                numbers = of_predictions([as_model(model, folder) for model in models], *rest, arguments.runs)
        values, errors, exact = np.array(numbers, float).T
        given = np.isfinite(values)
        print(summary(name, ((values - exact) / errors)[given], errors[given], np.sum(~given)), flush=True)


if __name__ == "__main__":
    main()
