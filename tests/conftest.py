import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.systems import ONLY_ON_WINDOWS

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("YOLOPREP_DATA", ROOT.parent / "shared/data"))

# Cloud clients must never look for credentials or metadata beyond this machine.
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", HF_HUB_OFFLINE="1")
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # the tests run side by side, and idle threads spin
os.environ.pop("YOLOPREP_CACHE_DIR", None)
os.environ.pop("YOLOPREP_PIXELS", None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="with the public datasets present, fail on any skip")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips") and DATA.is_dir():
        if ONLY_ON_WINDOWS in report.longrepr[-1]:
            return report
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped here. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def real_data():
    if not DATA.is_dir():
        pytest.skip("the public datasets are absent: set YOLOPREP_DATA")
    return DATA


@pytest.fixture(scope="session")
def peer(tmp_path_factory):
    """Ultralytics, kept off the network."""
    from tests.tools import peer

    if not find_spec("ultralytics"):
        pytest.skip("Ultralytics is not installed")
    peer.go_offline(tmp_path_factory.mktemp("ultralytics"))
    return peer


@pytest.fixture(scope="session")
def copy_of(real_data, tmp_path_factory):
    """Ultralytics writes into the datasets that it opens."""

    def copy(name):
        target = tmp_path_factory.mktemp("data") / name
        shutil.copytree(real_data / name, target, copy_function=shutil.copyfile)
        for folder in (target, *target.rglob("*/")):
            folder.chmod(0o755)
        return target

    return copy


@pytest.fixture(scope="session")
def painted_cache(tmp_path_factory):
    """37 images of many shapes, each with rectangles in the colours of their classes."""
    import yoloprep
    from tests.making import painted_dataset

    root = tmp_path_factory.mktemp("painted")
    yoloprep.build(painted_dataset(root / "data", 37), root / "cache", img_size=160, batch_size=4)
    return root / "cache"


@pytest.fixture(scope="session")
def task_caches(tmp_path_factory):
    """For each task with shapes, 12 painted images at 320 px."""
    import yoloprep
    from tests.tools.painted_shapes import mask_dataset, obb_dataset, pose_dataset

    root = tmp_path_factory.mktemp("tasks")
    datasets = {"segment": mask_dataset, "pose": pose_dataset, "obb": obb_dataset}
    for task, dataset in datasets.items():
        source = dataset(root / f"{task}-data")
        yoloprep.build(
            source, root / task, img_size=320, batch_size=4, val=source / ("images" if task == "obb" else "coco.json")
        )
    return {task: root / task for task in datasets}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Where adapters keep their caches. The test runs beside it, with torch on one thread."""
    import torch

    monkeypatch.setenv("YOLOPREP_CACHE_DIR", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)
    return tmp_path / "home/caches"


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """A server whose bucket `bin` is the folder `s3.bucket`."""
    from tests.tools.s3_server import Server

    with Server(tmp_path / "s3").in_thread() as server:
        server.bucket = server.root / "bin"
        server.bucket.mkdir(parents=True)
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def gcs(monkeypatch):
    """The GCS emulator, with an empty bucket `bin`."""
    from tests.making import free_port

    if not find_spec("gcp_storage_emulator"):
        pytest.skip("the GCS emulator is not installed")
    port = free_port()
    script = "import runpy, socketserver; socketserver.TCPServer.request_queue_size = 512\n"  # it would take 5 at once
    script += "runpy.run_module('gcp_storage_emulator', run_name='__main__')"
    options = ["--host=127.0.0.1", f"--port={port}", "--in-memory", "--default-bucket=bin", "--quiet"]
    with subprocess.Popen([sys.executable, "-c", script, "start", *options]) as server:
        while server.poll() is None:
            with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.05)
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        yield
        server.kill()
