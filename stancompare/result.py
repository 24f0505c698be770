"""What `compare` and `check` give back: the records, with ways to show, save and query them."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from stancompare.arrays import Array
from stancompare.comparison import mixture_draws
from stancompare.errors import InputError, Withheld
from stancompare.findings import Code
from stancompare.output import catalogue, html, saved, terminal
from stancompare.records import BayesFactor, Checked, Comparison
from stancompare.wording import listed

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Result(Comparison):
    def bayes_factor(self, numerator: str, denominator: str) -> BayesFactor:
        """Raises Withheld, with the reason, if there is none."""
        if unknown := [name for name in (numerator, denominator) if name not in self.models]:
            raise InputError(f"There is no model {listed(unknown)}. The models are {listed(self.models)}.")
        for factor in self.bayes_factors:
            if {factor.numerator, factor.denominator} == {numerator, denominator}:
                log_bf = factor.log_bf if factor.numerator == numerator else -factor.log_bf
                return BayesFactor(numerator=numerator, denominator=denominator, log_bf=log_bf, mcse=factor.mcse)
        reasons = [
            f"\n{name}: {found.message}"
            for name in (numerator, denominator)
            for found in self.models[name].findings
            if found.level == "withheld" or found.code == Code.IMPROPER_DIFFERS
        ]
        raise Withheld(f"There is no Bayes factor of `{numerator}` against `{denominator}`.{''.join(reasons)}")

    def figure(self, name: str) -> "Figure":
        """One of the report's figures. Raises Withheld, with the reason, where it does not apply."""
        return catalogue.figure(self, name)

    def table(self, name: str) -> "pd.DataFrame":
        """One of the report's tables, unrounded. Raises Withheld, with the reason, where it does not apply."""
        return catalogue.table(self, name).frame()

    def averaged_draws(self) -> Array:
        """Replicated data sets, (draws, observations), each from a model chosen by its posterior probability."""
        from stancompare.comparison import replicates

        shares = self.probabilities or {}
        samples = [sample for name in shares if (sample := replicates(self.models[name])) is not None]
        if not shares or len(samples) < len(shares):
            raise Withheld(f"There is no averaged prediction. {catalogue.why_not(self, 'prediction')}")
        return mixture_draws(samples, np.array(list(shares.values())), np.random.default_rng(self.run.settings.seed))

    @property
    def failed(self) -> bool:
        """Whether every model's job failed. Such a result does not take the place of a saved one."""
        return all(model.failure for model in self.models.values())

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)

    def save(self, folder: str | Path) -> None:
        """Write `results.json` and the draws into a folder. Files that stancompare did not write are left alone."""
        saved.save(self, Path(folder))

    def report(self, path: str | Path = "report.html") -> Path:
        """Render the self-contained report, as HTML or PDF by the file's ending."""
        from stancompare.output.report import render

        return render(self, Path(path))

    def __repr__(self) -> str:
        return terminal.as_text(terminal.comparison(self))

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return html.comparison(self)


class Findings(Checked):
    def to_json(self) -> str:
        return self.model_dump_json(indent=2)

    def __repr__(self) -> str:
        return terminal.as_text(terminal.checked(self))

    __str__ = __repr__
