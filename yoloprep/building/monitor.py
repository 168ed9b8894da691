"""The channel between a run's workers and whoever started it."""

import logging
import threading


class Cancelled(Exception):
    """The run is ending for a reason that is reported elsewhere."""


class Monitor:
    """Hears from the workers that share the caller's process. Beam's own metrics arrive only at the end."""

    def __init__(self) -> None:
        self.failure: BaseException | None = None
        self._stopping = threading.Event()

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
        self._stopping.set()

    def raise_if_stopping(self) -> None:
        if self._stopping.is_set():
            raise Cancelled("cancelled")
