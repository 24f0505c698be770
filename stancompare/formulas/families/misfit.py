"""Find what a formula's replicates miss in the data, where another formula or family would mend it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.findings import Code, Finding, finding
from stancompare.formulas.families import family_of
from stancompare.records import Design

RARE = 0.005
"""A misfit is named if under this share of the replicates has as much of it. The terms share that among them."""
MOST_REPLICATES = 4000
"""So many give a share of `RARE` to within a quarter of itself."""


def misfits(design: Design, data: Mapping[str, Any], rows: Array, replicates: Array) -> Iterator[Finding]:
    """`replicates` are (draw, row), at the positions `rows` of the program's data."""
    family, observed = family_of(design.family, design.formula), np.asarray(data["y"])[rows]
    replicates = replicates[:: -(-len(replicates) // MOST_REPLICATES)]
    if family.with_more_zeros:
        zeros, expected = np.mean(observed == 0), np.mean(replicates == 0, axis=1)
        if np.mean(expected >= zeros) < RARE:
            message = (
                f"{zeros:.0%} of the counts are 0, where this model expects {expected.mean():.0%}. Compare it with "
                f"more zeros, by --family {family.name},{family.with_more_zeros}."
            )
            yield finding(Code.EXCESS_ZEROS, message, level="note")
    if family.has_errors and design.terms and not design.others:
        linked = family.link.apply(np.vstack([observed, replicates]))
        sizes, owners = np.abs(linked - np.median(linked[1:], axis=0)), np.array(design.terms)
        shares = {term: _as_uneven(sizes, data["Z"][rows][:, owners == term]) for term in dict.fromkeys(design.terms)}
        if uneven := [term for term, share in shares.items() if share < RARE / len(shares)]:
            message = (
                f"The errors' spread changes with `{uneven[0]}`, but this model gives them all one `sigma`. Compare it "
                f"with `{design.formula.text}; sigma ~ {' + '.join(uneven)}`."
            )
            yield finding(Code.UNEQUAL_SPREAD, message, level="note")


def _as_uneven(sizes: Array, columns: Array) -> float:
    """Return the share of replicates whose errors' sizes follow the columns as closely as those of the first row."""
    sizes = sizes - sizes.mean(axis=1, keepdims=True)
    explained = np.sum((sizes @ np.linalg.qr(columns - columns.mean(axis=0))[0]) ** 2, axis=1) / np.vecdot(sizes, sizes)
    return float(np.mean(~(explained[1:] < explained[0])))
