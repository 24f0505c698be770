"""What `stancompare doctor` shows."""

from importlib import metadata

from stancompare.output.progress import Progress
from stancompare.request import make_request
from stancompare.run.tasks import compile_job, run_tasks
from stancompare.run.worker import Task
from stancompare.stan.toolchain import Toolchain, find_toolchain, toolchain, with_compiler
from stancompare.tools.cache import WHOLE, cache_dir
from stancompare.tools.quarto import find_quarto, quarto

MISSING = "not found; it will be installed from conda-forge when it is first needed"


def doctor(*, install: bool = False) -> dict[str, str]:
    """Describe the tools and the cache. With `install`, first get all that the built-in models need offline."""
    tools, renderer = (with_compiler(toolchain()), quarto()) if install else (find_toolchain(), find_quarto())
    compiler = tools.compiler if tools else None
    if install and tools and compiler:
        _compile_builtins(tools)
    builds = [mark.parent for mark in (cache_dir() / "builds").glob(f"*/{WHOLE}")]
    size = sum(path.stat().st_size for folder in builds for path in folder.iterdir())
    lacking = (tools and tools.obstacle) or MISSING
    return {
        "stancompare": metadata.version("stancompare"),
        "stanc": f"{tools.version}, at {tools.stanc}" if tools else MISSING,
        "CmdStan": f"{tools.version}, in {compiler.cmdstan}" if tools and compiler else lacking,
        "compiler": compiler.name if compiler else lacking,
        "Quarto": f"{renderer('--version')}, at {renderer.program}" if renderer else MISSING,
        **{name: metadata.version(name) for name in ("stanli", "cmdstanpy", "bridgestan", "arviz-stats")},
        "cache": f"{cache_dir()} ({len(builds)} compiled programs, {size / 1e6:.0f} MB). It is safe to delete.",
    }


def _compile_builtins(tools: Toolchain) -> None:
    request = make_request(None, {"example": "nb10"})
    models, _, _ = request.prepare(request.load())
    tasks = [(model.name, Task(compile_job, (model,), 0)) for model in models]
    with Progress(shown=True) as shown:
        for _, done in run_tasks(tasks, len(tasks), tools, None, shown.update):
            if isinstance(done, BaseException):
                raise done
