"""What `compare` and `check` give back: the records, with ways to show, save and query them."""

from pathlib import Path

from stancompare.audit.doubts import listed
from stancompare.errors import InputError, Withheld
from stancompare.output import html, saved, terminal
from stancompare.records import BayesFactor, Checked, Comparison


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
            if found.level == "withheld" or found.code == "improper-differs"
        ]
        raise Withheld(f"There is no Bayes factor of `{numerator}` against `{denominator}`.{''.join(reasons)}")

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
