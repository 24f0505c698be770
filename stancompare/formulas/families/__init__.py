"""The families of a formula, and what each makes of an outcome."""

from stancompare.formulas.families.checks import check_counts
from stancompare.formulas.families.record import LOG, Family, Simulated
from stancompare.formulas.families.table import DEFAULT_FAMILY, FAMILIES
from stancompare.formulas.families.variants import family_named, family_of

__all__ = ["DEFAULT_FAMILY", "FAMILIES", "LOG", "Family", "Simulated", "check_counts", "family_named", "family_of"]
