"""What `stancompare doctor` shows."""

from importlib import metadata

from stancompare.output.progress import Progress
from stancompare.request import make_request
from stancompare.run.tasks import compile_job, run_tasks
from stancompare.run.worker import Task
from stancompare.stan.toolchain import find_toolchain, toolchain
from stancompare.tools.cache import WHOLE, cache_dir
from stancompare.tools.quarto import find_quarto, quarto

MISSING = "not found; it will be installed from conda-forge when it is first needed"


def doctor(*, install: bool = False) -> dict[str, str]:
    """Describe the tools and the cache. With `install`, first get all that the built-in models need offline."""
    tools, renderer = (toolchain(), quarto()) if install else (find_toolchain(), find_quarto())
    if install:
        _compile_builtins()
    builds = [mark.parent for mark in (cache_dir() / "builds").glob(f"*/{WHOLE}")]
    size = sum(path.stat().st_size for folder in builds for path in folder.iterdir())
    return {
        "stancompare": metadata.version("stancompare"),
        "CmdStan": f"{tools.version}, in {tools.cmdstan}" if tools else MISSING,
        "compiler": tools.compiler if tools else MISSING,
        "Quarto": f"{renderer('--version')}, at {renderer.program}" if renderer else MISSING,
        **{name: metadata.version(name) for name in ("cmdstanpy", "bridgestan", "arviz-stats")},
        "cache": f"{cache_dir()} ({len(builds)} compiled programs, {size / 1e6:.0f} MB). It is safe to delete.",
    }


def _compile_builtins() -> None:
    request = make_request(None, {"example": "nb10"})
    models, tools, _ = request.prepare(request.load())
    tasks = [(model.name, Task(compile_job, (model,), 0)) for model in models]
    with Progress(shown=True) as shown:
        for _, done in run_tasks(tasks, len(tasks), tools, None, shown.update):
            if isinstance(done, BaseException):
                raise done
