"""Whoever does a step's work: one of the runner's threads, or a helper process on its behalf."""

from collections.abc import Callable
from typing import Any

from yoloprep.building.job import Job
from yoloprep.storage.write_behind import WriteBehind


class Worker:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._behind: WriteBehind | None = None

    def call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """One of the methods below. A `Helper` has this one too."""
        return method(self, *arguments)

    def run(self, function: Callable[[Any, Job], Any], element: Any) -> Any:
        return function(element, self._job)

    def run_writing_behind(self, function: Callable[[Any, Job, WriteBehind], Any], element: Any) -> Any:
        """What it writes is there after `catch_up`. So is what it finished before a failure, for the next attempt."""
        self._behind = self._behind or WriteBehind(self._job.workers)
        try:
            return function(element, self._job, self._behind)
        except BaseException:
            self._behind.abandon()
            self._behind = None
            raise

    def catch_up(self) -> None:
        behind, self._behind = self._behind, None
        if behind:
            behind.close()
