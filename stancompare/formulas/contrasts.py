"""Choose which factors of each term drop their baseline, so that the design spans R's and has full rank.

A term spans one piece for each subset of its factors: the product of that subset's contrasts and of all its numbers.
It takes the pieces that no earlier term has. Two pieces that differ by one factor join, and that factor then has a
column for every label (the method of Smith's patsy).
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import compress, product

from stancompare.errors import InputError
from stancompare.records import Expression, Term

Piece = frozenset[Expression]
Block = dict[Expression, bool]
"""The variables whose columns are multiplied, and whether each drops its first column."""


def blocks(terms: Sequence[Term], factors: Collection[Expression]) -> list[tuple[Term, Block]]:
    spanned: set[Piece] = {frozenset()}
    found = []
    for term in terms:
        pieces = [piece for piece in _pieces(term, factors) if piece not in spanned]
        spanned.update(pieces)
        own = [{part: part in factors for part in term.factors if part in piece} for piece in pieces]
        found += [(term, block) for block in _joined(own)]
    return found


def check_same_as_r(terms: Sequence[Term], factors: Collection[Expression]) -> None:
    """Refuse terms of which R leaves a piece out. It drops a baseline if an earlier term holds the rest."""
    spanned: set[Piece] = {frozenset()}
    for at, term in enumerate(terms):
        rests = {part: set(term.factors) - {part} for part in term.factors if part in factors}
        earlier = [set(other.factors) for other in terms[:at]] if rests else []
        whole = [part for part, rest in rests.items() if rest and not any(rest <= other for other in earlier)]
        spanned.update(_pieces(term, whole))
    for term in terms:
        for piece in (piece for piece in _pieces(term, factors) if piece not in spanned):
            lacking = Term(factors=tuple(part for part in term.factors if part in piece))
            raise InputError(
                f"Without the term `{lacking.label}`, what `{term.label}` means in R depends on the baseline and on "
                f"the order of the terms. Add `{lacking.label}`."
            )


def _pieces(term: Term, optional: Collection[Expression]) -> Iterator[Piece]:
    choices = [(True, False) if part in optional else (True,) for part in term.factors]
    return (frozenset(compress(term.factors, chosen)) for chosen in product(*choices))


def _joined(pieces: list[Block]) -> list[Block]:
    kept: list[Block] = []
    for block in sorted(pieces, key=len):
        for smaller in kept:
            extra = [part for part in block if part not in smaller]
            if len(extra) == 1 and block[extra[0]] and smaller.items() <= block.items():
                kept = _joined([*(other for other in kept if other is not smaller), block | {extra[0]: False}])
                break
        else:
            kept.append(block)
    return kept
