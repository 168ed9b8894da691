"""What Dataflow needs beyond the graph."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions, WorkerOptions

from yoloprep.building.job import Job
from yoloprep.building.monitor import Monitor
from yoloprep.errors import TEMPORARY_PREFIX, UsageError
from yoloprep.settings import EXTRA_DECODERS, SPLITS, Settings
from yoloprep.storage.pathnames import is_remote

PACKAGE = Path(__file__).parent.parent


def refuse_early(job: Job, flags: Sequence[str]) -> None:
    """All that would otherwise fail minutes after submitting, or make Beam create a bucket."""
    settings = job.settings
    cloud = PipelineOptions(list(flags)).view_as(GoogleCloudOptions)
    split_sources = [path for split in SPLITS for path in settings.sources_of(split)]
    for path in (*job.sources, job.cache, *split_sources, settings.images, settings.labels, settings.names):
        if isinstance(path, str) and not is_remote(path):
            raise UsageError(f"Dataflow's workers cannot see {path}. Copy it to a bucket, and give its gs:// URL.")
    if missing := [f"--{name}" for name in ("project", "region", "temp_location") if not getattr(cloud, name)]:
        raise UsageError(f"DataflowRunner needs {' and '.join(missing)}.")
    for name in ("temp_location", "staging_location"):
        if not (getattr(cloud, name) or "gs://").startswith("gs://"):
            raise UsageError(f"--{name} must be a gs:// URL, not {getattr(cloud, name)}.")
    if not (find_spec("google.cloud") and find_spec("google.cloud.storage")):
        raise UsageError('DataflowRunner needs the [gcp] extra. Run: pip install "apache-beam[gcp]"')


@contextlib.contextmanager
def with_our_package(flags: Sequence[str]) -> Iterator[list[str]]:
    """A custom container is taken to hold yoloprep. Otherwise the very code that runs here is staged, as a wheel."""
    options = PipelineOptions(list(flags))
    cloud = options.view_as(GoogleCloudOptions)
    flags = [f"--staging_location={cloud.temp_location}", "--no_save_main_session", *flags]
    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX) as folder:
        in_container = options.view_as(WorkerOptions).sdk_container_image
        yield flags if in_container else [*flags, f"--extra_package={write_wheel(Path(folder))}"]


def write_wheel(folder: Path) -> Path:
    """From the installed files, so that it works the same from a checkout and from a wheel.

    Its workers get the extra decoders that are installed here, and no other extra.
    """
    installed = metadata.distribution("yoloprep")
    needs = [each for each in installed.requires or [] if "extra ==" not in each]
    needs += [module for kind, module in EXTRA_DECODERS.items() if Settings().has_decoder(kind)]
    tree = folder / "unpacked"
    shutil.copytree(PACKAGE, tree / "yoloprep", ignore=shutil.ignore_patterns("__pycache__"))
    description = tree / f"yoloprep-{installed.version}.dist-info"
    description.mkdir()
    lines = ["Metadata-Version: 2.1", "Name: yoloprep", f"Version: {installed.version}"]
    (description / "METADATA").write_text("\n".join([*lines, *(f"Requires-Dist: {each}" for each in needs), ""]))
    (description / "WHEEL").write_text("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    subprocess.run([sys.executable, "-m", "wheel", "pack", tree, "-d", folder], check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def announce(result: Any, options: PipelineOptions, monitor: Monitor) -> bool:
    """Returns whether a job was submitted: a template or Beam's own dry run submits none."""
    if not getattr(result, "has_job", False):
        return False
    cloud = options.view_as(GoogleCloudOptions)
    page = f"dataflow/jobs/{cloud.region}/{result.job_id()}?project={cloud.project}"
    monitor.say(f"Dataflow job: https://console.cloud.google.com/{page}")
    return True
