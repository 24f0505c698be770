"""Integrate a density, and draw from it, with no chains: find its shape, cover that with a proposal, and weigh."""

from stancompare.evidence.hints import Hints
from stancompare.evidence.importance.ways import weigh
from stancompare.evidence.importance.weighing import AMPLE, LEAN, Weighed
