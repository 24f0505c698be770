"""Installing a program from conda-forge into the cache, through py-rattler."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from stancompare.errors import StancompareError
from stancompare.rounding import counted
from stancompare.tools.cache import cache_dir, is_whole, make_once
from stancompare.wording import say

ACTIVATION = "activation.json"
_PRINT_VARIABLES = '-I -c "import json, os; print(); print(json.dumps(dict(os.environ)))"'


@dataclass(frozen=True)
class Package:
    title: str
    spec: str
    folder: str
    only: str | None = None
    """This one package is installed without those that it depends on, where the program that is wanted needs none."""

    @property
    def prefix(self) -> Path:
        return cache_dir() / "tools" / self.folder

    @property
    def installed(self) -> bool:
        return is_whole(self.prefix)

    def environment(self) -> dict[str, str]:
        """Return the variables that the package's programs need, and install it first if need be."""
        make_once(self.prefix, self._install, [ACTIVATION])
        variables = json.loads((self.prefix / ACTIVATION).read_bytes())
        own = variables.get("PATH", self.prefix / "bin")  # release 0.1 saved no PATH
        return variables | {"PATH": f"{own}{os.pathsep}{os.environ.get('PATH', os.defpath)}"}

    def _install(self, prefix: Path) -> None:
        import asyncio  # which no run with its tools in place should wait for

        try:
            # A notebook's own thread already runs an event loop.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, self._download(prefix)).result()
        except Exception as error:  # rattler's exceptions share no narrower base
            retry = "the same command again" if self.only else "`stancompare doctor --install`"
            raise StancompareError(
                f"{self.title} could not be installed from conda-forge: {error}\n"
                f"Check the network connection and the free space, then run {retry}."
            ) from error
        (prefix / ACTIVATION).write_text(json.dumps(activation(prefix)), "utf-8")

    async def _download(self, prefix: Path) -> None:
        import rattler

        say(f"{self.title} has to be installed. Looking it up on conda-forge.")
        downloads = cache_dir() / "downloads"
        records = await rattler.solve(
            ["conda-forge"],
            [self.spec],
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        records = [record for record in records if self.only in (None, record.name.normalized)]
        size = sum(record.size or 0 for record in records) / 1e6
        say(f"Downloading {counted(len(records), 'package')} ({size:.0f} MB), once, into {prefix}")
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=True)


def version_line(program: str) -> str | None:
    """Give the first line of `program --version`, or None if the program is missing, broken or only a stub."""
    try:
        done = subprocess.run([program, "--version"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.decode(errors="replace").partition("\n")[0].strip() or None


def activation(prefix: Path) -> dict[str, str]:
    """Return what the prefix's activation scripts add to a bare environment. PATH has only their folders."""
    from rattler.shell import ActivationVariables, Shell, activate

    if sys.platform == "win32":
        shell, command, show = Shell.cmd_exe, ["cmd", "/d", "/c", "activate.bat"], f'"%PYTHON%" {_PRINT_VARIABLES}'
        bare = {"SYSTEMROOT": os.environ["SYSTEMROOT"], "PATH": os.path.expandvars(r"%SYSTEMROOT%\System32")}
    else:
        shell, command, show = Shell.bash, ["bash", "activate.sh"], f'"$PYTHON" {_PRINT_VARIABLES}'
        bare = {"PATH": os.defpath}
        _allow_spaces(prefix)
    folders = bare["PATH"].split(os.pathsep)
    script = activate(prefix, ActivationVariables(current_path=folders), shell).script
    (prefix / command[-1]).write_text("\n".join([show, *script.splitlines(), show, ""]), "utf-8")
    done = subprocess.run(command, cwd=prefix, env=bare | {"PYTHON": sys.executable}, capture_output=True, check=True)
    before, *_, after = (json.loads(line) for line in done.stdout.splitlines() if line.startswith(b'{"'))
    added = [folder for folder in after["PATH"].split(os.pathsep) if folder and folder not in folders]
    return dict(sorted(after.items() - before.items())) | {"PATH": os.pathsep.join(added)}


def _allow_spaces(prefix: Path) -> None:
    """Packages' scripts say `export X=/the/prefix/x` with no quotes. A variable in the prefix's place needs none."""
    for script in prefix.glob("etc/conda/activate.d/*.sh"):
        if os.fsencode(prefix) in (text := script.read_bytes()):
            script.write_bytes(text.replace(os.fsencode(prefix), b"${CONDA_PREFIX}"))
