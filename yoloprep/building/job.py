"""One run of the pipeline. A Job is pickled to every worker."""

import contextlib
import json
import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

from yoloprep.building.monitor import Monitor
from yoloprep.errors import UsageError, YoloprepError, explained
from yoloprep.settings import Settings
from yoloprep.storage import files

OUTCOME = "outcome.json"
FAILURE = "failure.json"


@dataclass
class _InThisProcess:
    """What a run has in one process, and cannot pickle."""

    monitor: Monitor = field(default_factory=Monitor)
    shared: dict[object, Any] = field(default_factory=dict)
    lock: threading.RLock = field(default_factory=threading.RLock)
    ask_leader: Callable[..., Any] | None = None  # in a helper process


_STARTED_HERE: dict[str, _InThisProcess] = {}  # by run


@lru_cache(1)
def _started_elsewhere(_run_id: str) -> _InThisProcess:
    """A cluster's worker keeps the latest run's."""
    return _InThisProcess()


@dataclass(frozen=True)
class Job:
    sources: list[str]
    cache: str
    scratch: str  # a folder that is deleted after the run
    settings: Settings
    workers: int
    mode: Literal["build", "check", "dry-run"] = "build"
    force: bool = False
    custom_graph: bool = False
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def output(self) -> str:
        """Where the tables go."""
        return self.cache if self.mode == "build" else self.scratch

    @property
    def monitor(self) -> Monitor:
        """On a remote worker, one that nobody listens to."""
        return self._here.monitor

    @property
    def _here(self) -> _InThisProcess:
        return _STARTED_HERE.get(self.run_id) or _started_elsewhere(self.run_id)

    @contextlib.contextmanager
    def monitored_by(self, monitor: Monitor) -> Iterator[None]:
        """While the job runs on this process's threads."""
        _STARTED_HERE[self.run_id] = _InThisProcess(monitor)
        try:
            yield
        finally:
            del _STARTED_HERE[self.run_id]

    @property
    def is_local(self) -> bool:
        return self.run_id in _STARTED_HERE

    def follow(self, ask_leader: Callable[..., Any], monitor: Monitor) -> None:
        """In a helper process, for as long as it lives."""
        _STARTED_HERE[self.run_id] = _InThisProcess(monitor, ask_leader=ask_leader)

    def in_the_leader[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """`function(self, *arguments)`. A helper process leaves it to its leader, so that they share what it keeps."""
        ask_leader = self._here.ask_leader
        return ask_leader(function, *arguments) if ask_leader else function(self, *arguments)

    def shared[Shared](self, make: Callable[..., Shared], *arguments: Any) -> Shared:
        """`make(self, *arguments)`, once for all of this process's threads. Only the first call's arguments count."""
        here = self._here
        with here.lock:
            if make not in here.shared:
                here.shared[make] = make(self, *arguments)
            made: Shared = here.shared[make]
            return made

    @contextlib.contextmanager
    def reporting_failure(self) -> Iterator[None]:
        """A local run stops at once. Elsewhere the runner may retry, so the reason is only left to be found."""
        try:
            with explained():
                yield
        except Exception as error:
            if self.is_local:
                self.monitor.stop(error)
            elif isinstance(error, YoloprepError):
                failure = {"message": str(error), "is_usage": isinstance(error, UsageError)}
                with contextlib.suppress(Exception):
                    files.write_atomic(f"{self.scratch}/{FAILURE}", json.dumps(failure).encode())
            raise

    def reported_failure(self) -> YoloprepError | None:
        with contextlib.suppress(OSError, YoloprepError):
            failure = json.loads(files.read(f"{self.scratch}/{FAILURE}"))
            return (UsageError if failure["is_usage"] else YoloprepError)(failure["message"])
        return None

    def leave_outcome(self, outcome: dict[str, Any]) -> None:
        """For whoever started the run."""
        files.write_if_changed(f"{self.scratch}/{OUTCOME}", json.dumps(outcome).encode())

    def outcome(self) -> dict[str, Any]:
        try:
            return dict(json.loads(files.read(f"{self.scratch}/{OUTCOME}")))
        except FileNotFoundError:
            raise YoloprepError(
                f"The job ended without a commit. Check that it was not cancelled, and that workers see {self.cache}."
            ) from None
