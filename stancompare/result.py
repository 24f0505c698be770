"""What `compare`, `plan` and `check` return: the records, with ways to show, save and query them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from stancompare.arrays import Array
from stancompare.comparison import bayes_factors, comparable_sets, mixture_draws, paired_replicates
from stancompare.errors import InputError, Withheld
from stancompare.findings import Code
from stancompare.output import catalogue, groups, html, plans, saved, terminal
from stancompare.output.tables import questions
from stancompare.records import BayesFactor, Checked, Comparison, Groups, Planning, Predictions, Record
from stancompare.wording import listed

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class _Printed(Record):
    def to_json(self) -> str:
        return self.model_dump_json(indent=2)

    def __str__(self) -> str:
        return repr(self)


class _Reported(_Printed):
    def report(self, path: str | Path = "report.html") -> Path:
        """Render the self-contained report, as HTML or PDF according to the file's ending."""
        from stancompare.output.report import render

        return render(cast("Result | Grouped | Plan", self), Path(path))


class Result(_Reported, Comparison):
    """This is the comparison of several models on one data set."""

    def bayes_factor(self, numerator: str, denominator: str) -> BayesFactor:
        """Return the Bayes factor of two models, or raise `Withheld` with the reason why there is none."""
        if unknown := [name for name in (numerator, denominator) if name not in self.models]:
            raise InputError(f"There is no model {listed(unknown)}. The models are {listed(self.models)}.")
        if numerator != denominator and any({numerator, denominator} <= set(names) for names in comparable_sets(self)):
            return bayes_factors(self.models, [[numerator, denominator]])[0]
        reasons = [
            f"\n{name}: {finding.message}"
            for name in (numerator, denominator)
            for finding in self.models[name].findings
            if finding.level == "withheld" or finding.code == Code.IMPROPER_DIFFERS
        ]
        raise Withheld(f"There is no Bayes factor of `{numerator}` against `{denominator}`.{''.join(reasons)}")

    def figure(self, name: str) -> "Figure":
        """Return one of the report's figures, or raise `Withheld` with the reason why it does not apply."""
        return catalogue.figure(self, name)

    def table(self, name: str) -> "pd.DataFrame":
        """Return one of the report's tables unrounded, or raise `Withheld` with the reason why it does not apply."""
        return catalogue.table(self, name).frame()

    def details(self) -> str:
        """Return all the tables as text. Of formulas, or of many models, printing the result gives only the answer."""
        return terminal.as_text(terminal.comparison(self, full=True))

    def averaged_draws(self) -> Array:
        """Return replicated data sets (draws, observations), each from a model drawn by its posterior probability."""
        shares = self.probabilities or {}
        samples = [sample for name in shares if (sample := paired_replicates(self.models[name])) is not None]
        if not shares or len(samples) < len(shares):
            raise Withheld(f"There is no averaged prediction. {catalogue.why_not(self, 'prediction')}")
        return mixture_draws(samples, np.array(list(shares.values())), np.random.default_rng(self.run.settings.seed))

    def predict(self, new_rows: Any, *, model: str | None = None, sheet: str | None = None) -> "Predicted":
        """Predict the outcome at new rows, averaged over the models by their probabilities or by one `model`.

        `new_rows` is a DataFrame, a dict of columns or the path of a table. It needs the predictors, and not the
        outcome. Bad input raises `InputError`, and a model that cannot predict raises `Withheld` with the reason.
        """
        from stancompare.prediction import predict_rows

        predicted = Predicted(**dict(predict_rows(self, new_rows, model, sheet)))
        predicted._result = self
        return predicted

    @property
    def failed(self) -> bool:
        """Tell whether every model's job failed. Such a result does not take the place of a saved one."""
        return all(model.failure for model in self.models.values())

    def save(self, folder: str | Path) -> None:
        """Write `results.json` and the draws into a folder. Files that stancompare did not write are left alone."""
        saved.save(self, Path(folder))

    def __repr__(self) -> str:
        return terminal.as_text(terminal.comparison(self))

    def _repr_html_(self) -> str:
        return html.comparison(self)


class Predicted(_Printed, Predictions):
    """This holds the predictive distribution of the outcome at each new row."""

    _result: Result

    def table(self) -> "pd.DataFrame":
        """Return each row's mean, quantiles and parts of the variance, unrounded and with their Monte Carlo errors."""
        import pandas as pd

        first, *others = (table.frame() for table in questions.of_predictions(self))
        return pd.concat([first.droplevel("cells"), *others], axis=1).assign(outcome=self.outcome)

    def report(self, path: str | Path = "predictions.html") -> Path:
        """Render the comparison's report with these predictions in it, as HTML or PDF."""
        return self._result.model_copy(update={"predictions": self}).report(path)

    def __repr__(self) -> str:
        return terminal.as_text(terminal.predicted(self))


class Grouped(_Reported, Groups):
    """This holds one comparison for each group of a table's rows, in `groups`. It keeps no draws."""

    def table(self) -> "pd.DataFrame":
        """Return a table with one row for each group."""
        return groups.frame(self)

    def save(self, folder: str | Path) -> None:
        """Write `results.json` and `groups.csv` into a folder."""
        saved.save_groups(self, Path(folder), groups.as_csv(self))

    def __repr__(self) -> str:
        return terminal.as_text(terminal.grouped(self))


class Plan(_Reported, Planning):
    """This holds how the simulated studies of each size and true model ended."""

    def table(self) -> "pd.DataFrame":
        """Return the shares of right, misleading, inconclusive and withheld studies, with their standard errors."""
        return plans.shares(self, always_withheld=True).frame()

    def figure(self, name: str = "shares") -> "Figure":
        """Return the report's figure `shares`, `bayes_factors` or `calibration`."""
        from stancompare.output.figures import OF_PLANS

        if name not in OF_PLANS:
            raise InputError(f"There is no figure `{name}`. The figures are {listed(OF_PLANS)}.")
        if (drawn := OF_PLANS[name](self)) is None:
            raise Withheld(f"There is no `{name}` figure. It needs true values that all come from fixed priors.")
        return drawn

    def save(self, folder: str | Path) -> None:
        """Write `results.json` into a folder."""
        saved.save(self, Path(folder))

    def __repr__(self) -> str:
        return terminal.as_text(terminal.planned(self))


class Findings(_Printed, Checked):
    """This holds what `check` found in each model."""

    def __repr__(self) -> str:
        return terminal.as_text(terminal.checked(self))
