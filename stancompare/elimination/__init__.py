"""Integrate a mixed model's effects out, by the known structure of their Hessian (Bates et al. 2015).

The structure only shapes a proposal. Every weight holds Stan's own density, so a misread design cannot bias a number.
"""

from stancompare.elimination.given import ByElimination
from stancompare.elimination.left_out import LeftOut
from stancompare.elimination.model import Change, MixedModel
from stancompare.elimination.reading import Reader, coordinates_of
