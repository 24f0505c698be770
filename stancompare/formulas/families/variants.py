"""What a formula's left side makes of its family."""

from stancompare.formulas.families.record import Family
from stancompare.formulas.families.table import FAMILIES
from stancompare.records import Formula


def family_of(name: str, formula: Formula) -> Family:
    """Return the record of a family, as this formula uses it."""
    return FAMILIES[name]
