"""Test the audit by brute force on generated programs, and count the results.

    python benchmarks/oracle.py FIRST LAST

Each seed from FIRST up to, but not including, LAST gives two programs. Every wrong number and every crash is printed
with its program, and makes the exit status 1. The grammar and the brute force are in tests/oracle.
"""

import argparse
import os
import sys
from collections import Counter
from functools import partial
from pathlib import Path

sys.path.pop(0)  # or this file would be imported as `oracle`
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from oracle.grammar import draw_model
from oracle.judge import RESULTS, judge
from oracle.product import claim_of

from stancompare.stan.toolchain import toolchain


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    arguments = parser.parse_args()
    audit = partial(claim_of, toolchain=toolchain())
    counts, undecided, summed = Counter(), Counter(), 0
    for seed in range(arguments.first, arguments.last):
        for judgement in judge(draw_model(seed), audit):
            counts[judgement.result] += 1
            summed += judgement.result == "ok" and judgement.summed
            if judgement.result == "undecided":
                undecided[judgement.reason] += 1
            elif judgement.result in ("wrong", "crashed"):
                print(f"Seed {seed}: {judgement}", end="\n\n", flush=True)
    print(f"programs {counts.total()}, " + ", ".join(f"{result} {counts[result]}" for result in RESULTS))
    print(f"Every ok agrees with the true value, and {summed} of them were also summed to 1 over the outcome.")
    for reason, count in undecided.most_common():
        print(f"{count} are undecided because {reason}.")
    print(f"This took {sum(os.times()[:4]):.0f} CPU seconds.")
    return 1 if counts["wrong"] or counts["crashed"] else 0


if __name__ == "__main__":
    sys.exit(main())
