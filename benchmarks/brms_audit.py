"""How many programs from brms pass the audit.

    Rscript benchmarks/brms_programs.R FOLDER
    python benchmarks/brms_audit.py FOLDER [NAME ...] [--no-compile]

A proper program should pass, and no other. The exit status is 1 if one of the others does.
"""

import argparse
import json
import sys
from pathlib import Path

import stancompare
from stancompare.findings import Finding
from stancompare.request import make_request

OPEN = "needs a compile"


def outcome_of(program: Path, *, compiles: bool) -> tuple[str, list[Finding]]:
    """Return a program's status and its findings. Without compiling, the status may stay open."""
    data = program.with_suffix(".json")
    if compiles:
        (model,) = stancompare.check([program], data, progress=False).models.values()
        return model.evidence.status, model.findings
    request = make_request([program], {"data": data})
    audit = request.prepare(request.load())[0][0].audit()
    return OPEN if audit.needs_compile else audit.status, audit.findings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="audit only these programs")
    parser.add_argument("--no-compile", action="store_true", help="use only the text and the data")
    arguments = parser.parse_intermixed_args()
    is_proper = json.loads((arguments.folder / "labels.json").read_text())

    statuses = {}
    for name in arguments.names or is_proper:
        try:
            status, findings = outcome_of(arguments.folder / f"{name}.stan", compiles=not arguments.no_compile)
        except stancompare.InputError as error:
            status, findings = f"refused: {error}", []
        statuses[name] = status
        if status != "ok" or not is_proper[name]:
            print(f"{name} ({'proper' if is_proper[name] else 'not normalised'}): {status}", flush=True)
        for finding in findings:
            if is_proper[name] and finding.level == "withheld":
                print(f"    line {finding.line}, {finding.code}: {finding.message}", flush=True)

    proper = [status for name, status in statuses.items() if is_proper[name]]
    others = [status for name, status in statuses.items() if not is_proper[name]]
    for title, group in (("Proper", proper), ("Not normalised", others)):
        if group:
            passed, still_open = group.count("ok"), f", and {group.count(OPEN)} need a compile" if OPEN in group else ""
            print(f"{title}: {passed} of {len(group)} pass ({passed / len(group):.1%}){still_open}.")
    return int("ok" in others)


if __name__ == "__main__":
    sys.exit(main())
