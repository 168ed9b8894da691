"""Starting and lending the helper processes.

They are new interpreters on pipes. `multiprocessing` would fork a process that has threads, or run the user's script
again, and Beam's own worker processes open a port.
"""

import contextlib
import json
import queue
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

from yoloprep.building.job import Job
from yoloprep.building.workers.channel import Channel, Gone
from yoloprep.building.workers.serving import begin, call_worker
from yoloprep.building.workers.worker import Worker
from yoloprep.errors import YoloprepError
from yoloprep.storage.machine import usable_memory
from yoloprep.verify import admission

WORTH_STARTING = 2500  # images that other workers than the first would take. Starting takes half a second.
MEMORY_FOR_EACH = 2**29  # of the machine's: a helper takes half of that, and large images come on top
WAIT_SECONDS = 0.2

# Ctrl-C reaches all of a terminal's processes. Only the first one acts on it, and stops the others.
_PROGRAM = """
import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)
import json, sys; sys.path[:] = json.loads(sys.argv[1])
from yoloprep.support.own_process import tune_own_process; tune_own_process()
from yoloprep.building.workers.serving import serve; serve()
"""


class Helper:
    """A `Worker` in another process."""

    def __init__(self, job: Job) -> None:
        command = [sys.executable, "-P", "-c", _PROGRAM, json.dumps(list(map(str, sys.path)))]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin and self._process.stdout
        self._channel = Channel(self._process.stdout, self._process.stdin, host=job)
        self._has_begun = False

    def call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            if not self._has_begun:
                self._channel.call(begin, self._channel.host)
                self._has_begun = True
            return self._channel.call(call_worker, method, *arguments)
        except Gone:
            raise YoloprepError(
                f"A worker's process ended unexpectedly, with status {self._process.wait()}. If memory ran out, "
                "run this again with fewer --workers. The shards that are finished will be reused."
            ) from None
        finally:
            admission.current_budget().leave()  # if it ended while it was decoding

    def close(self) -> None:
        """It is between calls, so it has nothing to finish."""
        with contextlib.suppress(OSError), self._process:
            self._process.kill()


class Helpers:
    """A run's. It has none on a cluster, whose workers are processes already, or for a small dataset."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._all: list[Helper] = []
        self._idle: queue.SimpleQueue[Helper] = queue.SimpleQueue()

    def start_for(self, images: int) -> None:
        count = min(self._job.workers, usable_memory() // MEMORY_FOR_EACH)
        can_start = self._job.is_local and sys.executable and not getattr(sys, "frozen", False)
        if can_start and count > 1 and images * (count - 1) >= WORTH_STARTING * count:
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
