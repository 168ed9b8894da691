"""One run of the pipeline, and the channel between its workers and whoever started it."""

import contextlib
import json
import logging
import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, TypeVar

from yoloprep.errors import UsageError, YoloprepError, explained
from yoloprep.settings import Settings
from yoloprep.storage import files

OUTCOME, FAILURE = "outcome.json", "failure.json"


class Cancelled(Exception):
    """The run is ending for a reason that is reported elsewhere."""


class Monitor:
    """Hears from the workers that share the caller's process. Beam's own metrics arrive only at the end."""

    def __init__(self, listened_to: bool = True) -> None:
        self.listened_to = listened_to
        self.stopping = threading.Event()
        self.shared: dict[object, Any] = {}
        self.failure: BaseException | None = None

    def expect(self, stage: str, count: int) -> None:
        """`count` more items await this stage."""

    def advance(self, stage: str, count: int = 1) -> None:
        """`count` more items have passed this stage."""

    def say(self, message: str) -> None:
        """Something to tell the user now."""

    def warn(self, message: str) -> None:
        """Something that the user must not miss."""
        logging.getLogger("yoloprep").warning(message)

    def stop(self, failure: BaseException) -> None:
        self.failure = self.failure or failure
        self.stopping.set()

    def raise_if_stopping(self) -> None:
        if self.stopping.is_set():
            raise Cancelled("cancelled")


MONITORS: dict[str, Monitor] = {}  # by run
_SHARING = threading.Lock()
Shared = TypeVar("Shared")


@lru_cache(1)
def _unheard(_run_id: str) -> Monitor:
    return Monitor(listened_to=False)


@dataclass(frozen=True)
class Job:
    source: str | None
    cache: str
    scratch: str  # a folder that is deleted after the run
    settings: Settings
    workers: int
    mode: Literal["build", "check", "dry-run"] = "build"
    force: bool = False
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def output(self) -> str:
        return self.cache if self.mode == "build" else self.scratch

    @property
    def monitor(self) -> Monitor:
        """On a remote worker, one that nobody listens to."""
        return MONITORS.get(self.run_id) or _unheard(self.run_id)

    @contextlib.contextmanager
    def reporting_failure(self) -> Iterator[None]:
        """A local run stops at once. Elsewhere the runner may retry, so the reason is only left to be found."""
        try:
            with explained():
                yield
        except Exception as error:
            if self.monitor.listened_to:
                self.monitor.stop(error)
            elif isinstance(error, YoloprepError):
                with contextlib.suppress(Exception):
                    files.put(f"{self.scratch}/{FAILURE}", json.dumps([str(error), error.exit_code]).encode())
            raise

    def reported_failure(self) -> YoloprepError | None:
        with contextlib.suppress(OSError, YoloprepError):
            message, exit_code = json.loads(files.read(f"{self.scratch}/{FAILURE}"))
            return UsageError(message) if exit_code == UsageError.exit_code else YoloprepError(message)
        return None

    def shared(self, make: Callable[["Job"], Shared]) -> Shared:
        """`make(self)`, once for all of this process's threads."""
        with _SHARING:
            if make not in self.monitor.shared:
                self.monitor.shared[make] = make(self)
            made: Shared = self.monitor.shared[make]
            return made
