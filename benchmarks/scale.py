"""How time and memory grow with the observations, and what `--by` saves.

    python benchmarks/scale.py [observations] [groups]

Memory is the largest sum, over the whole process tree, of resident sizes, read twice a second (Linux).
"""

import argparse
import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

GROUPS, SIZE, SEPARATE = 200, 50, 5


def memory(mark: bytes) -> int:
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, TypeError):
            if mark in (process / "environ").read_bytes():
                total += 1024 * int(re.search(r"VmRSS:\s+(\d+)", (process / "status").read_text())[1])
    return total


def run(table: pd.DataFrame, *options: str, watch: bool = False) -> tuple[float, float, float]:
    """Wall-clock seconds, CPU seconds, and GiB if watched."""
    before = sum(os.times()[2:4])
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "data.csv"), index=False)
        arguments = ["run", "--data", "data.csv", "--column", "y", "--report", "none"]
        command = [sys.executable, "-m", "stancompare", *arguments]
        quiet, start, peak = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}, time.perf_counter(), 0
        process = subprocess.Popen([*command, *options], cwd=folder, env=os.environ | {"BENCHMARK": folder}, **quiet)
        while watch and process.poll() is None:
            peak = max(peak, memory(f"BENCHMARK={folder}".encode()))
            time.sleep(0.5)
        if process.wait():
            raise SystemExit(f"{command} failed")
        return time.perf_counter() - start, sum(os.times()[2:4]) - before, peak / 2**30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["observations", "groups"])
    parts, rng = parser.parse_args().parts, np.random.default_rng(1)

    def sample(n: int) -> pd.DataFrame:
        return pd.DataFrame({"group": np.arange(n) // SIZE, "y": rng.standard_t(5, n).round(4)})

    run(sample(SIZE))  # compiles
    if "observations" in parts:
        small, large = (run(sample(n), watch=True) for n in (10_000, 100_000))
        for at, clock in enumerate(("wall-clock", "CPU")):
            ratio = large[at] / small[at]
            print(f"{clock}: {small[at]:.0f} s for 10,000, {large[at]:.0f} s for 100,000 ({ratio:.1f} x)")
        print(f"memory: {small[2]:.2f} GiB and {large[2]:.2f} GiB")
    if "groups" in parts:
        table = sample(GROUPS * SIZE)
        together = run(table, "--by", "group")[0]
        print(f"{GROUPS} groups of {SIZE} with --by: {together:.0f} s")
        for effort in ("standard", "quick"):
            mean = statistics.mean(run(table[table.group == group], "--effort", effort)[0] for group in range(SEPARATE))
            ratio = together / (GROUPS * mean)
            print(f"separate runs at effort {effort}: {mean:.1f} s each, from {SEPARATE}; ratio {ratio:.3f}")


if __name__ == "__main__":
    main()
