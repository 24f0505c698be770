"""What each model's job is doing, on stderr."""

import re
from types import TracebackType
from typing import Self

from rich import progress
from rich.console import Console

from stancompare.output import terminal
from stancompare.records import ModelResult


class Progress:
    """A live line for each model on a terminal. Elsewhere, such as in a log, a line for each stage."""

    def __init__(self, names: list[str], *, shown: bool) -> None:
        self.console = Console(stderr=True, force_jupyter=False, quiet=not shown)
        self.shown = shown
        columns = (
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.TimeElapsedColumn(),
        )
        self.live = progress.Progress(
            *columns, console=self.console, transient=True, disable=not self.console.is_terminal
        )
        self.lines = {name: self.live.add_task(name, start=False, visible=False) for name in names}
        self.stages: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self.live.live.is_started:
            self.live.stop()

    def findings(self, models: dict[str, ModelResult], notes: list[str]) -> None:
        """Those that change or withhold a number, so that nobody learns of a missing prior after an hour."""
        serious = {
            name: model.model_copy(update={"findings": [f for f in model.findings if f.level != "note"]})
            for name, model in models.items()
        }
        if self.shown and (parts := list(terminal.findings(serious, notes))):
            terminal.show([*parts[1:], ""], stderr=True)

    def update(self, name: str, text: str) -> None:
        stage = re.sub(r" \d+%$", "", text)
        if not stage:
            return
        self.live.start()
        self.live.start_task(self.lines[name])
        self.live.update(self.lines[name], description=f"{name}: {text}", visible=text != "done")
        if self.live.disable and stage not in ("starting", self.stages.get(name)):
            self.console.print(f"{name}: {stage}", markup=False, highlight=False, emoji=False)
        self.stages[name] = stage
