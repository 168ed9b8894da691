"""Both ends of a helper process, whatever its work. The process that starts it is its leader.

It is a new interpreter on pipes. `multiprocessing` would fork a process that has threads, or run the user's script
again, and Beam's own worker processes open a port.
"""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from yoloprep.building.workers.channel import Channel, Gone
from yoloprep.errors import YoloprepError
from yoloprep.storage.machine import usable_memory
from yoloprep.verify import admission

WORTH_STARTING = 2500  # images that other workers than the first would take. Starting takes half a second.
MEMORY_FOR_EACH = 2**29  # of the machine's: a helper takes half of that, and large images come on top

# Ctrl-C reaches all of a terminal's processes. Only the first one acts on it, and stops the others.
_PROGRAM = """
import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)
import json, sys; sys.path[:] = json.loads(sys.argv[1])
from yoloprep.support.own_process import tune_own_process; tune_own_process()
from yoloprep.building.workers.process import serve; serve()
"""


def helpers_worth_starting(images: int, workers: int) -> int:
    """It is 0 where threads would do as well."""
    count = min(workers, usable_memory() // MEMORY_FOR_EACH)
    can_start = sys.executable and not getattr(sys, "frozen", False)
    return count if can_start and count > 1 and images * (count - 1) >= WORTH_STARTING * count else 0


class HelperProcess:
    """The leader's end. One thread at a time uses it."""

    def __init__(self, begin: Callable[[Channel, Any], Any], setup: Any, remedy: str) -> None:
        """Before its first call, the helper runs `begin(channel, setup)`. `remedy` is for the user, should it die."""
        command = [sys.executable, "-P", "-c", _PROGRAM, json.dumps(list(map(str, sys.path)))]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin and self._process.stdout
        self._channel = Channel(self._process.stdout, self._process.stdin, host=setup)
        self._begin = begin
        self._remedy = remedy
        self._has_begun = False

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(host, *arguments)` in the helper, where `host` is what `begin` returned."""
        try:
            if not self._has_begun:
                self._channel.call(_take_host, self._begin, self._channel.host)
                self._has_begun = True
            return self._channel.call(function, *arguments)
        except Gone:
            status = self._process.wait()
            raise YoloprepError(
                f"A worker's process ended unexpectedly, with status {status}. {self._remedy}"
            ) from None
        finally:
            admission.current_budget().leave()  # if it ended while it was decoding

    def close(self) -> None:
        """It ends at once."""
        with contextlib.suppress(OSError), self._process:
            self._process.kill()


def serve() -> None:
    """The helper's end, until the leader is gone."""
    outgoing = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # a library may print
    channel = Channel(sys.stdin.buffer, outgoing)
    channel.host = channel
    admission.use_budget(_LeadersBudget(channel.call))
    with contextlib.suppress(Gone):
        channel.serve()
    os._exit(1)


def _take_host(channel: Channel, begin: Callable[[Channel, Any], Any], setup: Any) -> None:
    channel.host = begin(channel, setup)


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


def _enter(_host: Any, memory_bytes: float) -> bool:
    return admission.current_budget().enter(memory_bytes)


def _leave(_host: Any) -> None:
    admission.current_budget().leave()
