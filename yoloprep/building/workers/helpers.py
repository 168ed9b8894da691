"""Starting and lending a build's helper processes."""

import contextlib
import queue
from collections.abc import Callable, Iterator
from typing import Any

from yoloprep.building.job import Job
from yoloprep.building.workers.process import HelperProcess, helpers_worth_starting
from yoloprep.building.workers.serving import begin, call_worker
from yoloprep.building.workers.worker import Worker

WAIT_SECONDS = 0.2
_REMEDY = "If memory ran out, run this again with fewer --workers. The shards that are finished will be reused."


class Helper(HelperProcess):
    """A `Worker` in another process."""

    def __init__(self, job: Job) -> None:
        super().__init__(begin, job, _REMEDY)

    def call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return self.run(call_worker, method, *arguments)


class Helpers:
    """A run's. It has none on a cluster, whose workers are processes already, or for a small dataset."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._all: list[Helper] = []
        self._idle: queue.SimpleQueue[Helper] = queue.SimpleQueue()

    def start_for(self, images: int) -> None:
        count = helpers_worth_starting(images, self._job.workers) if self._job.is_local else 0
        while len(self._all) < count:
            self._all.append(Helper(self._job))
            self._idle.put(self._all[-1])

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[Worker | Helper]:
        if not self._all:
            yield Worker(self._job)
            return
        helper = self._next_idle()
        try:
            yield helper
        finally:
            self._idle.put(helper)

    def _next_idle(self) -> Helper:
        while True:
            self._job.monitor.raise_if_stopping()
            with contextlib.suppress(queue.Empty):
                return self._idle.get(timeout=WAIT_SECONDS)

    def close(self) -> None:
        while self._all:
            self._all.pop().close()


def on_a_worker(function: Callable[[Any, Job], Any], element: Any, job: Job) -> Any:
    """`function(element, job)`, in a helper if the run has any."""
    with job.shared(Helpers).borrowed() as worker:
        return worker.call(Worker.run, function, element)
