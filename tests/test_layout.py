"""Imports run one way, and each stage is used only through its own interface."""

import ast
import re
import subprocess
import sys
import tomllib
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement

import stancompare
from stancompare.formulas import FAMILIES
from stancompare.formulas.program import program
from tests.formulas import only

PACKAGE = Path(stancompare.__file__).parent
ORDER = [
    *("arrays", "wording", "rounding", "errors", "language", "findings", "options", "records", "tools", "examples"),
    *("evidence", "stan", "symbolic", "inputs"),
    *("audit", "elimination", "formulas", "request", "fitting", "validation", "hypotheses", "analyses", "comparison"),
    *("prediction", "planning", "output", "result", "run", "api", "cli", "__main__", "__init__"),
]
STAGES = {"formulas", "request", "audit", "fitting", "validation", "hypotheses", "analyses", "comparison", "prediction"}
STAGES |= {"elimination"}
STAGES |= {"planning"}
DOCUMENTED = {"os._exit", "sys.unraisablehook", "tempfile.tempdir", "logging.getLogger('cmdstanpy').disabled"}
"""These look like tricks, but Python's manual offers them."""
UNAVOIDABLE = {"bridgestan.compile.WINDOWS_PATH_SET"}
"""Nothing else stops a download on Windows. `bridgestan` is pinned."""


def imports():
    """Each import of another part of the package: the file, its own part, and the imported module's name in pieces."""
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "stancompare":
                modules = [node.module.split(".")[1:]] if "." in node.module else [[name.name] for name in node.names]
                yield from ((path.name, part, module) for module in modules if module[0] != part)


def test_each_part_imports_only_the_parts_before_it():
    assert [(file, module) for file, part, module in imports() if ORDER.index(module[0]) > ORDER.index(part)] == []


def test_a_stage_is_imported_only_through_its_interface():
    assert [(file, module) for file, _, module in imports() if module[0] in STAGES and len(module) > 1] == []


def words_outside_formulas(exempt):
    """Each file outside `formulas/` with each name that it has as a string, alone or as in `gamma_std[{at}]`."""
    for path in PACKAGE.rglob("*.py"):
        if not (file := path.relative_to(PACKAGE).as_posix()).startswith(("formulas/", *exempt)):
            nodes = (node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.Constant))
            yield from ((file, node.value.split("[")[0]) for node in nodes if isinstance(node.value, str))


def test_only_formulas_name_a_family():
    of_distributions = ("language/", "symbolic/", "audit/", "fitting/", "analyses/stretch.py")
    of_distributions += ("elimination/reading.py",)
    words = words_outside_formulas([*of_distributions, "request/location_scale.py"])
    assert [(file, word) for file, word in words if word in FAMILIES] == []


def test_only_formulas_name_a_variable_of_their_programs():
    def declared(text):
        lines = (re.split("//| = |;", line)[0] for line in text.splitlines())
        return {line.split()[-1] for line in lines if re.match(r"  (int|real|vector|matrix|array)\b.*\w$", line)}

    plain = only("y ~ 1").design
    names = set().union(
        *(
            declared(program(plain.model_copy(update={"family": family, "tests_intercept": tested})))
            for family in FAMILIES
            for tested in (False, True)
        )
    )
    assert {"Z", "gamma_std", "tau", "dispersion"} <= names
    # The built-in programs have these too, and `effect_scale` is an option.
    names -= declared((PACKAGE.parent / "stan_models" / "student_t.stan").read_text("utf-8")) | {"effect_scale", "jzs"}
    names -= {"F", "K", "shape"}  # which are also words of NumPy and of the command line
    words = words_outside_formulas(["symbolic/", "audit/", "language/", "inputs/"])
    assert [(file, word) for file, word in words if word in names] == []


def test_the_estimators_know_nothing_of_stan_files_or_display():
    assert {module[0] for _, part, module in imports() if part == "evidence"} <= {"arrays", "errors", "findings"}


def complexity(function):
    """McCabe's count of the paths through a function, with those of its expressions and of the functions within it."""
    nodes = list(ast.walk(function))
    forks = sum(isinstance(node, ast.If | ast.IfExp | ast.For | ast.While | ast.ExceptHandler) for node in nodes)
    forks += sum(len(node.values) - 1 for node in nodes if isinstance(node, ast.BoolOp))
    return 1 + forks + sum(1 + len(node.ifs) for node in nodes if isinstance(node, ast.comprehension))


def test_each_step_of_the_estimators_is_simple_enough_to_hold_beside_a_paper():
    trees = (ast.parse(path.read_text("utf-8")) for path in (PACKAGE / "evidence").rglob("*.py"))
    functions = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    assert [function.name for function in functions if complexity(function) > 20] == []


def test_every_folder_is_installed():
    listed = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    folders = {".".join(path.parent.relative_to(PACKAGE.parent).parts) for path in PACKAGE.rglob("*.py")}
    assert folders <= set(listed)


def test_no_folder_is_crowded():
    for folder in {path.parent for path in PACKAGE.rglob("*.py")}:
        modules = [path for path in folder.glob("*.py") if not path.name.startswith("__")]
        assert len(modules) <= (10 if folder == PACKAGE else 20), folder


def test_the_command_line_starts_without_the_scientific_libraries():
    script = (
        "import sys, stancompare.cli; print([name for name in ('numpy', 'scipy', 'pandas') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_a_worker_starts_without_the_libraries_for_tables_plots_and_cmdstan():
    """Each takes a good part of a second. Import them in the functions that use them."""
    slow = ("pandas", "xarray", "matplotlib", "arviz_stats", "cmdstanpy", "rich")
    script = f"import sys, stancompare.run.job; print([name for name in {slow} if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_no_library_is_reached_by_a_private_name_or_changed():
    """What a library does not promise changes between its versions."""
    found = []
    for path in PACKAGE.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        outside = {
            alias.asname or alias.name.split(".")[0]: f"{getattr(node, 'module', '')}.{alias.name}".strip(".")
            for node in nodes
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias in node.names
        }
        outside = {name: full for name, full in outside.items() if not full.startswith("stancompare")}
        found += [(path.name, full) for full in outside.values() if any(map(is_private, full.split(".")))]
        for node in nodes:
            if isinstance(node, ast.Attribute) and (text := ast.unparse(node)).split(".")[0] in outside:
                is_trick = is_private(node.attr) or isinstance(node.ctx, ast.Store) or text == "sys.modules"
                found += [(path.name, text)] if is_trick and text not in DOCUMENTED | UNAVOIDABLE else []
    assert found == []


def test_every_dependency_has_a_floor():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text("utf-8"))["project"]
    needed = map(Requirement, chain(project["dependencies"], *project["optional-dependencies"].values()))
    floorless = [each.name for each in needed if not {bound.operator for bound in each.specifier} & {">=", "~=", "=="}]
    assert set(floorless) <= {"stancompare"}
