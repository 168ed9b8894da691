"""A helper process. The process that started the run is its leader."""

import contextlib
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from yoloprep.building.job import Job
from yoloprep.building.monitor import Monitor
from yoloprep.building.workers.channel import Channel, Gone
from yoloprep.building.workers.worker import Worker
from yoloprep.verify import admission

REPORT_SECONDS = 0.1


def serve() -> None:
    """Until the leader is gone."""
    outgoing = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # a library may print
    channel = Channel(sys.stdin.buffer, outgoing)
    channel.host = channel
    with contextlib.suppress(Gone):
        channel.serve()
    os._exit(1)


def begin(channel: Channel, job: Job) -> None:
    """The leader's first call."""
    monitor = _RelayingMonitor(channel.call)
    job.follow(channel.call, monitor)
    admission.use_budget(_LeadersBudget(channel.call))
    channel.host = _Helping(Worker(job), monitor)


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


class _LeadersBudget:
    """The leader's thread that waits for this helper takes its place in the line."""

    def __init__(self, ask_leader: Callable[..., Any]) -> None:
        self._ask_leader = ask_leader
        self._is_inside = False

    def enter(self, memory_bytes: float) -> bool:
        if self._is_inside:
            return False
        self._is_inside = self._ask_leader(_enter, memory_bytes)
        return self._is_inside

    def leave(self) -> None:
        self._is_inside = False
        self._ask_leader(_leave)


def _enter(_job: Job, memory_bytes: float) -> bool:
    return admission.current_budget().enter(memory_bytes)


def _leave(_job: Job) -> None:
    admission.current_budget().leave()
