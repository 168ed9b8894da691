"""What a helper process does for a build."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from yoloprep.building.job import Job
from yoloprep.building.monitor import Monitor
from yoloprep.building.workers.channel import Channel
from yoloprep.building.workers.worker import Worker

REPORT_SECONDS = 0.1


def begin(channel: Channel, job: Job) -> _Helping:
    """The leader's first call."""
    monitor = _RelayingMonitor(channel.call)
    job.follow(channel.call, monitor)
    return _Helping(Worker(job), monitor)


class _Helping(NamedTuple):
    worker: Worker
    monitor: _RelayingMonitor


def call_worker(helping: _Helping, method: Callable[..., Any], *arguments: Any) -> Any:
    """Its later calls."""
    result = helping.worker.call(method, *arguments)
    helping.monitor.tell_progress()
    return result


class _RelayingMonitor(Monitor):
    """It tells the leader of the progress now and then, and learns so whether to stop."""

    def __init__(self, ask_leader: Callable[..., Any]) -> None:
        super().__init__()
        self._ask_leader = ask_leader
        self._untold: Counter[str] = Counter()
        self._due = 0.0

    def advance(self, stage: str, count: int = 1) -> None:
        self._untold[stage] += count

    def raise_if_stopping(self) -> None:
        if time.monotonic() >= self._due:
            self.tell_progress()
            self._ask_leader(_raise_if_stopping)
            self._due = time.monotonic() + REPORT_SECONDS

    def tell_progress(self) -> None:
        while self._untold:
            self._ask_leader(_advance, *self._untold.popitem())


def _advance(job: Job, stage: str, count: int) -> None:
    job.monitor.advance(stage, count)


def _raise_if_stopping(job: Job) -> None:
    job.monitor.raise_if_stopping()
