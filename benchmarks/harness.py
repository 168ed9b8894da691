"""Timing and reporting. Contenders take turns, so that a noisy minute hurts them alike; the median is reported."""

import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import time

import psutil

ROUNDS = 3


def endless(loader):
    return (batch for _ in itertools.count() for batch in loader)


def images_per_second(batches, seconds=2.0):
    """The steady rate: what was prefetched while the others ran is drained first."""
    drained = time.perf_counter() + 0.3
    for count, _ in enumerate(batches):
        if count >= 9 and time.perf_counter() > drained:
            break
    images, started = 0, time.perf_counter()
    while time.perf_counter() - started < seconds:
        batch = next(batches)
        images += len(batch["img"] if isinstance(batch, dict) else batch[0])
    rate = images / (time.perf_counter() - started)
    _wait_until_idle()
    return rate


def _wait_until_idle():
    """A contender's workers go on filling their queues, for seconds if they are slow, and would slow the next one."""
    own = psutil.Process()
    before = None
    while True:
        used = sum(sum(process.cpu_times()[:2]) for process in (own, *own.children(recursive=True)))
        if before is not None and used - before < 0.03:
            return
        before = used
        time.sleep(0.15)


def in_turns(contenders, rounds=ROUNDS):
    """{name: function} to {name: median of its results}."""
    results = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(result[name] for result in results) for name in contenders}


def seconds_of(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


@contextlib.contextmanager
def on_cores(count):
    """Binds this thread to that many cores, and with it the threads and processes that it starts."""
    everything = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(everything)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, everything)


def settle(dataset):
    """Before a build is timed: the disk has finished with the last one, and the source is in the page cache."""
    os.sync()
    time.sleep(2)  # it is still discarding what was deleted
    subprocess.run(["tar", "-cf", "/dev/zero", "-C", dataset, "."], check=True)


def python(*arguments):
    """Run Python in a new process. Returns its output, and its peak resident memory in bytes."""
    # Through a small process, since the peak is inherited across fork and exec.
    launcher = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1)[2])"
    command = [sys.executable, "-c", launcher, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    output, _, peak = done.stdout.strip().rpartition("\n")
    return output, int(peak) * 1024


def command_seconds(*arguments):
    os.sync()
    command = [sys.executable, "-m", "yoloprep", *map(str, arguments)]
    return seconds_of(subprocess.run, command, check=True, capture_output=True)


def report(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    report(*cells)
    report(*["---"] * len(cells))
