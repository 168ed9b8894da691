"""What Dataflow needs beyond the graph."""

import base64
import contextlib
import hashlib
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions, WorkerOptions

from yoloprep.building.job import Job, Monitor
from yoloprep.errors import UsageError
from yoloprep.storage.files import is_remote
from yoloprep.verify.extra_formats import installed_formats

PACKAGE = Path(__file__).parent.parent


def refuse_early(job: Job, flags: Sequence[str]) -> None:
    """All that would otherwise fail minutes after submitting, or make Beam create a bucket."""
    settings, cloud = job.settings, PipelineOptions(list(flags)).view_as(GoogleCloudOptions)
    for path in (
        job.source,
        job.cache,
        *(path for split in ("train", "val", "test") for path in settings.sources_of(split)),
        settings.images,
        settings.labels,
        settings.names,
    ):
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
    with tempfile.TemporaryDirectory(prefix="yoloprep-") as folder:
        in_container = options.view_as(WorkerOptions).sdk_container_image
        yield flags if in_container else [*flags, f"--extra_package={write_wheel(Path(folder))}"]


def write_wheel(folder: Path) -> Path:
    """From the installed files, so that it works the same from a checkout and from a wheel. It has no extras."""
    installed = metadata.distribution("yoloprep")
    needs = [each for each in installed.requires or [] if "extra ==" not in each]
    needs += ["pillow-heif", "rawpy"] if installed_formats() else []
    stem, lines = f"yoloprep-{installed.version}", "".join(f"Requires-Dist: {each}\n" for each in needs)
    described = f"Metadata-Version: 2.1\nName: yoloprep\nVersion: {installed.version}\n{lines}"
    contents = {
        f"yoloprep/{path.relative_to(PACKAGE)}": path.read_bytes() for path in sorted(PACKAGE.rglob("*.py"))
    } | {
        f"{stem}.dist-info/METADATA": described.encode(),
        f"{stem}.dist-info/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = "".join(f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in contents.items())
    contents[f"{stem}.dist-info/RECORD"] = f"{record}{stem}.dist-info/RECORD,,\n".encode()
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in contents.items():
            wheel.writestr(name, data)
    return path


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def announce(result: Any, options: PipelineOptions, monitor: Monitor) -> bool:
    """Returns whether a job was submitted: a template or Beam's own dry run submits none."""
    if not getattr(result, "has_job", False):
        return False
    cloud = options.view_as(GoogleCloudOptions)
    page = f"dataflow/jobs/{cloud.region}/{result.job_id()}?project={cloud.project}"
    monitor.say(f"Dataflow job: https://console.cloud.google.com/{page}")
    return True
