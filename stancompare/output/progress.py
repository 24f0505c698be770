"""Show on stderr, or in a notebook's cell, what each model's job is doing."""

import builtins
import re
import time
from importlib import import_module
from typing import Any, Self

from rich import progress
from rich.console import Console

from stancompare.output import terminal
from stancompare.records import ModelResult
from stancompare.wording import printable


def _is_in_notebook() -> bool:
    """A kernel claims to be a terminal, but a notebook keeps every frame that is written to it."""
    return hasattr(getattr(builtins, "get_ipython", lambda: None)(), "kernel")


class _Cell:
    """One output of a notebook's cell, which is rewritten in place and left empty."""

    def __init__(self) -> None:
        self.lines: dict[str, str] = {}
        self.output: Any = import_module("IPython.display").DisplayHandle()
        self.output.display({"text/plain": ""}, raw=True)

    def show(self, key: str, line: str) -> None:
        if self.lines.get(key) != line:
            self.lines[key] = line
            self.output.update({"text/plain": printable("\n".join(filter(None, self.lines.values())))}, raw=True)

    def clear(self) -> None:
        self.output.update({"text/plain": ""}, raw=True)


class Progress:
    """Keep a live line for each model on a terminal or in a notebook. In a log, print a line for each stage."""

    def __init__(self, *, shown: bool) -> None:
        self.shown = shown
        self.console = Console(stderr=True, force_jupyter=False, quiet=not shown)
        text = progress.TextColumn("{task.description}", markup=False)
        columns = progress.SpinnerColumn("line"), text, progress.TimeElapsedColumn()
        in_log = not self.console.is_terminal
        self.live = progress.Progress(*columns, console=self.console, transient=True, disable=in_log)
        self.lines: dict[str, progress.TaskID] = {}
        self.said: set[tuple[str, str]] = set()
        self.began = time.monotonic()
        self.cell = _Cell() if shown and _is_in_notebook() else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.live.live.is_started:
            self.live.stop()
        if self.cell:
            self.cell.clear()

    def say(self, text: str) -> None:
        if self.cell:
            self.cell.show(text, text)
        else:
            self.console.print(printable(text), markup=False, highlight=False, emoji=False)

    def findings(self, models: dict[str, ModelResult], notes: list[str]) -> None:
        """Show the findings that change or withhold a number, lest a missing prior be learnt of after an hour."""
        serious = {}
        for name, model in models.items():
            findings = [finding for finding in model.findings if finding.level != "note"]
            serious[name] = model.model_copy(update={"findings": findings})
        if self.shown and (parts := list(terminal.findings(serious, notes))):
            if self.cell:
                self.say(terminal.as_text(parts[1:]))
            else:
                terminal.show([*parts[1:], ""], stderr=True)

    def count(self, name: str, done: int, total: int) -> None:
        """Show how far some like pieces of work have come, and the time left. A count of 0 starts the clock."""
        self.began = self.began if done else time.monotonic()
        text = f"{done:,} of {total:,}"
        if 0 < done < total:
            left = (time.monotonic() - self.began) * (total - done) / done
            text += f", about {left / 60:,.0f} min left" if left > 100 else f", about {max(left, 1):.0f} s left"
        tenth = name, str(10 * done // max(total, 1))
        if total and (self.cell or not self.live.disable or tenth not in self.said):
            self.update(name, text if done < total else "done")
        self.said.add(tenth)

    def clear(self, name: str) -> None:
        """Take away a line whose work is over, and say nothing of that in a log."""
        self.said.add((name, "done"))
        self.update(name, "done")

    def update(self, name: str, text: str) -> None:
        if not text:  # the worker is just writing it
            return
        if self.cell:
            self.cell.show(name, "" if text == "done" else f"{name}: {text}")
            return
        self.live.start()
        if name not in self.lines:
            self.lines[name] = self.live.add_task("")
        self.live.update(self.lines[name], description=printable(f"{name}: {text}"), visible=text != "done")
        # A log gets the tenths of a run of groups, but not of each sampler.
        stage = re.sub(r" (\d?)\d%$", r" \g<1>0%" if name in ("groups", "models") else "", text)
        if self.live.disable and stage != "starting" and (name, stage) not in self.said:
            self.say(f"{name}: {stage}")
        self.said.add((name, stage))
