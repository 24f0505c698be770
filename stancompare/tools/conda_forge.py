"""Installing a program from conda-forge into the cache, through py-rattler."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from stancompare.errors import StancompareError
from stancompare.rounding import counted
from stancompare.tools.cache import cache_dir, is_whole, make_once
from stancompare.wording import say

ACTIVATION = "activation.json"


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
        variables = json.loads((self.prefix / ACTIVATION).read_text())
        return variables | {"PATH": f"{self.prefix / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"}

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
        (prefix / ACTIVATION).write_text(json.dumps(_activation(prefix)))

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
        done = subprocess.run([program, "--version"], capture_output=True, text=True, errors="replace", check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.partition("\n")[0] or None


def _activation(prefix: Path) -> dict[str, str]:
    """Return what the prefix's activation scripts add to an empty environment."""
    from rattler.shell import ActivationVariables, activate

    script = activate(prefix, ActivationVariables()).script
    command = ["bash", "-c", f"{{\n{script}\n}} >&2; env -0"]
    done = subprocess.run(command, env={"PATH": os.defpath}, capture_output=True, text=True, check=True)
    variables = dict(entry.split("=", 1) for entry in done.stdout.split("\0") if entry)
    return {name: value for name, value in variables.items() if name not in ("PATH", "PWD", "SHLVL", "_")}
