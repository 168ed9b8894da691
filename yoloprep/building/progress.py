"""Live progress on standard error."""

import threading
import time
from collections import Counter
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from yoloprep.building.monitor import Monitor
from yoloprep.support.text import printable

BAR_INTERVAL_SECONDS = 0.1
LOG_INTERVAL_SECONDS = 15


class ProgressBars(Monitor):
    """A bar a stage on a terminal. A log file gets a line now and then instead."""

    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[str] = []
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
        self._bars = Progress(*columns, console=self._console, transient=True, refresh_per_second=4)
        self._tasks: dict[str, TaskID] = {"labels": self._bars.add_task("Working", total=None)}
        self._interval = BAR_INTERVAL_SECONDS if self._console.is_terminal else LOG_INTERVAL_SECONDS
        self._lock = threading.Lock()
        self._done: Counter[str] = Counter()
        self._due = time.monotonic() + self._interval

    def expect(self, stage: str, count: int) -> None:
        if stage not in self._tasks:
            self._tasks[stage] = self._bars.add_task("")
        self._bars.update(self._tasks[stage], total=count, description=f"Verifying {stage}")

    def advance(self, stage: str, count: int = 1) -> None:
        """It is called for every file, so it only counts until an update is due."""
        with self._lock:
            self._done[stage] += count
            if time.monotonic() < self._due:
                return
            self._due = time.monotonic() + self._interval
            self._update_bars()
            if not self._console.is_terminal:
                task = self._bars.tasks[self._tasks[stage]]
                self.say(f"{task.description}: {task.completed:,.0f} of {task.total:,}")

    def _update_bars(self) -> None:
        for stage, task in list(self._tasks.items()):
            self._bars.update(task, completed=self._done[stage])

    def say(self, message: str) -> None:
        self._console.print(printable(message))

    def warn(self, message: str) -> None:
        """It is kept for the end of the output, where it is seen."""
        self.warnings.append(message)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._update_bars()
            self._bars.stop()
