"""Time small programs whose densities are dear, as multiples of the NB10 example.

    python benchmarks/stalls.py [--repeats 3]

Each program in benchmarks/stalls is run with the default options and no report, from the command line, in turn with the
example. Times are wall-clock seconds of the median pair, with every program already compiled.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FOLDER = Path(__file__).with_suffix("")


def timed(command: str, *arguments: str | Path) -> tuple[float, dict]:
    with tempfile.TemporaryDirectory() as out:
        options = ["--out", out, "--report", "none"] if command == "run" else []
        began = time.perf_counter()
        words = [sys.executable, "-m", "stancompare", command, *arguments, *options, "--json"]
        done = subprocess.run(words, capture_output=True, text=True, check=True)
        return time.perf_counter() - began, json.loads(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    timed("run", "--example", "nb10")
    print("| Command | Program | Marginal likelihood | LOO | Seconds | NB10 | Ratio |\n" + "|---" * 7 + "|")
    tasks = [("run", program) for program in sorted(FOLDER.glob("*.stan"))] + [("check", FOLDER / "unknown_size.stan")]
    for command, program in tasks:
        arguments = command, program, "--data", program.with_suffix(".json")
        model = timed(*arguments)[1]["models"][program.stem]
        pairs = [(timed(*arguments)[0], timed("run", "--example", "nb10")[0]) for _ in range(repeats)]
        own, example = sorted(pairs, key=lambda pair: pair[0] / pair[1])[repeats // 2]
        statuses = model["evidence"]["status"], model["loo"]["status"] if command == "run" else ""
        cells = f"`{command}`", f"`{program.stem}`", *statuses, f"{own:.1f}", f"{example:.1f}", f"{own / example:.1f}"
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
