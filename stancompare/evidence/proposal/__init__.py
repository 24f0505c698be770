"""Fit a proposal to draws and their gradients. Start at `triangular.py`."""

from stancompare.evidence.proposal.triangular import Fold, Form, Proposal, choose_proposal
