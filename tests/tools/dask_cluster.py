"""A Dask scheduler and single-threaded worker processes, on loopback."""

import contextlib
import os
import subprocess
import sys
import tempfile


@contextlib.contextmanager
def dask_cluster(workers, memory_limit="auto"):
    """Gives the scheduler's address, and the workers' processes."""
    from distributed import Client

    def start(module, *options):
        command = [sys.executable, "-m", f"distributed.cli.{module}", "--host=127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address=127.0.0.1:0", f"--scheduler-file={folder}/scheduler.json", *options]
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL, env=os.environ | {"OMP_NUM_THREADS": "1"})
        stack.callback(lambda: (process.kill(), process.wait()))
        return process

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        start("dask_scheduler", "--port=0")
        options = "--nthreads=1", "--no-nanny", f"--local-directory={folder}", "--preload=yoloprep.transforms.graph"
        processes = [start("dask_worker", *options, f"--memory-limit={memory_limit}") for _ in range(workers)]
        with Client(scheduler_file=f"{folder}/scheduler.json", timeout=60) as client:
            client.wait_for_workers(workers, 60)
            address = client.scheduler.address
        yield address, processes
