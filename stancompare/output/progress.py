"""Show on stderr what each model's job is doing."""

import re
from typing import Self

from rich import progress
from rich.console import Console

from stancompare.output import terminal
from stancompare.records import ModelResult
from stancompare.wording import printable


class Progress:
    """Keep a live line for each model on a terminal. Elsewhere, such as in a log, print a line for each stage."""

    def __init__(self, *, shown: bool) -> None:
        self.shown = shown
        self.console = Console(stderr=True, force_jupyter=False, quiet=not shown)
        text = progress.TextColumn("{task.description}", markup=False)
        columns = progress.SpinnerColumn("line"), text, progress.TimeElapsedColumn()
        in_log = not self.console.is_terminal
        self.live = progress.Progress(*columns, console=self.console, transient=True, disable=in_log)
        self.lines: dict[str, progress.TaskID] = {}
        self.said: set[tuple[str, str]] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.live.live.is_started:
            self.live.stop()

    def say(self, text: str) -> None:
        self.console.print(printable(text), markup=False, highlight=False, emoji=False)

    def findings(self, models: dict[str, ModelResult], notes: list[str]) -> None:
        """Show the findings that change or withhold a number, lest a missing prior be learnt of after an hour."""
        serious = {}
        for name, model in models.items():
            findings = [finding for finding in model.findings if finding.level != "note"]
            serious[name] = model.model_copy(update={"findings": findings})
        if self.shown and (parts := list(terminal.findings(serious, notes))):
            terminal.show([*parts[1:], ""], stderr=True)

    def update(self, name: str, text: str) -> None:
        if not text:  # the worker is just writing it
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
