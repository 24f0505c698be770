"""Check the saved results and the report of the NB10 example, with the Python that made them."""

import re
import sys
from pathlib import Path

import stancompare

EXACT = 18.2617
"""The log Bayes factor of the t model against the normal one, by quadrature."""

assert Path(stancompare.__file__).is_relative_to(sys.prefix), f"{stancompare.__file__} is not from the wheel"
folder = Path(sys.argv[1])
result = stancompare.load(folder)
factor = result.bayes_factor("student_t", "normal")
assert abs(factor.log_bf - EXACT) < 4 * factor.mcse < 0.05, factor
failed = [found for model in result.models.values() for found in model.findings if "failed" in found.code]
assert not failed, failed
assert all(model.loo.arviz for model in result.models.values()), "ArviZ gave no LOO"

page = (folder / "report.html").read_text("utf-8")
words = re.sub(r"<(script|style)\b.*?</\1>|<[^>]*>", "", page, flags=re.DOTALL)
shown = [float(number) for number in re.findall(r"\d+\.\d+(?=\s±)", words)]
assert any(abs(number - factor.log_bf) < factor.mcse for number in shown), "the report lacks the log Bayes factor"
print(f"Python {sys.version.split()[0]}: the log Bayes factor is {factor.log_bf:.4f} ± {factor.mcse:.4f}")
