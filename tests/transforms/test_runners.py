import json
import os
import re
import subprocess
import threading
import venv
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import metadata

import pytest
from packaging.requirements import Requirement

import yoloprep
from tests.conftest import ROOT
from tests.making import contents_of, plain_files, run_python, write
from tests.storage.test_buckets import SMALL, built_locally, download, upload
from tests.systems import IS_WINDOWS
from tests.tools.dask_cluster import dask_cluster
from yoloprep.cli.main import main
from yoloprep.storage import files

DATAFLOW = [
    "--runner=DataflowRunner",
    "--project=test",
    "--region=us-central1",
    "--temp_location=gs://bin/temp",
    "--no_auth",
]

# Beam's GCS client ignores --no_auth, and would look for credentials.
WITHOUT_CREDENTIALS = """
import runpy, sys
from apache_beam.internal.gcp.auth import _Credentials
_Credentials._credentials_init = True
target = sys.argv.pop(1)
(runpy.run_path if target.endswith(".py") else runpy.run_module)(target, run_name="__main__")
"""

REPLAY = """
import sys
from importlib.util import find_spec
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
import yoloprep
assert yoloprep.__file__.startswith(sys.prefix) and not find_spec("torch")
graph = beam_runner_api_pb2.Pipeline.FromString(open(sys.argv[1], "rb").read())
for environment in graph.components.environments.values():
    environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
    del environment.dependencies[:]
counters = FnApiRunner().run_via_runner_api(graph, PipelineOptions([])).metrics().query()["counters"]
print(sorted((counter.key.metric.name, counter.committed) for counter in counters))
"""


def test_a_filter_between_the_public_transforms(tmp_path):
    crowd = "".join(f"0 0.5 0.5 0.{n + 10} 0.5\n" for n in range(21))
    data = write(
        tmp_path / "data",
        plain_files(3, "train") | plain_files(1, "val") | {"labels/train/1.txt": crowd, "labels/val/0.txt": crowd},
    )
    done = run_python(ROOT / "pipelines/filtered_build.py", data, tmp_path / "cache")
    assert done.returncode == 0, done.stderr
    assert [split["boxes"] for split in yoloprep.info(tmp_path / "cache")["splits"].values()] == [2, 21]


def test_dask_gives_the_local_result_explains_failures_and_survives_a_lost_worker(s3, tmp_path):
    data = write(s3.bucket / "data", SMALL | plain_files(200, "train", 100))
    expected = built_locally(data, tmp_path)
    with dask_cluster(2) as (address, workers):
        options = {"img_size": 32, "runner": "DaskRunner", "beam_options": [f"--dask_client_address={address}"]}
        assert yoloprep.build(data, tmp_path / "dask", **options)["changes"]["decoded"] == 216
        assert contents_of(tmp_path / "dask", data) == expected and not (tmp_path / "dask/scratch").exists()
        assert len(list(tmp_path.glob("dask/shards/*"))) >= 32
        assert yoloprep.build(data, tmp_path / "dask", wait=False, **options)["changes"]["reused"] == 216
        with pytest.raises(yoloprep.YoloprepError, match=r"^--strict allows no"):
            yoloprep.build(data, tmp_path / "dask", strict=True, **options)

        s3.fault = lambda method, key: workers[0].kill() if method == "PUT" and key.endswith(".npy") else None
        yoloprep.build("s3://bin/data", "s3://bin/cache", **options)
        assert workers[0].wait(5) == -9 and contents_of(s3.bucket / "cache", "s3://bin/data") == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["data", "-o", "gs://bin/cache", *DATAFLOW], "workers cannot see .*/data"),
        (["gs://bin/data", "-o", "gs://bin/cache", "--labels", "marks", *DATAFLOW], "workers cannot see .*/marks"),
        (["gs://bin/data", "-o", "gs://bin/cache", *DATAFLOW[:2]], "needs --region and --temp_location"),
        (["gs://bin/data", "-o", "gs://bin/cache", *DATAFLOW, "--staging_location=/tmp"], "must be a gs:// URL"),
        (["data", "-o", "cache", "--runner", "dask"], "needs --dask_client_address"),
        (["data", "-o", "cache", "--runner", "NoSuchRunner"], "Beam refuses"),
        (["data", "-o", "cache", "--img_size", "32"], "has an option --img_size"),
    ],
)
def test_mistakes_are_refused_before_anything_is_submitted(gcs, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(["build", *arguments]) == 2 and re.search(message, capsys.readouterr().err)
    assert not os.listdir() and not files.entries("gs://bin")


def clean_venv(folder, wheel):
    """An environment with the wheel, and links to just the installed packages that its metadata asks for."""
    if IS_WINDOWS:
        pytest.skip("it lays out a POSIX environment, as Dataflow's workers have")
    venv.create(folder)
    packages = next(folder.glob("lib/python*/site-packages"))
    run_python("-m", "pip", "install", "--no-deps", "--no-index", "--target", packages, wheel).check_returncode()
    wanted, seen = list(metadata.Distribution.at(next(packages.glob("yoloprep-*"))).requires), set()
    while wanted:
        need = Requirement(wanted.pop())
        if need.name not in seen and (not need.marker or need.marker.evaluate({"extra": ""})):
            seen.add(need.name)
            found = metadata.distribution(need.name)
            wanted += found.requires or []
            for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not (packages / top).exists():
                    (packages / top).symlink_to(found.locate_file(top))
    return folder / "bin/python"


class MockDataflow(BaseHTTPRequestHandler):
    """Takes a job, and runs its staged graph before it calls it done."""

    def do_POST(self):
        self.server.job = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.on_job(self.server.job)
        self.do_GET()

    def do_GET(self):
        body = json.dumps(
            {} if "/messages" in self.path else {"id": "job-1", "currentState": "JOB_STATE_DONE"}
        ).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def dataflow(gcs):
    with HTTPServer(("127.0.0.1", 0), MockDataflow) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        server.on_job, server.options = (
            lambda job: None,
            [*DATAFLOW, f"--dataflow_endpoint=http://localhost:{server.server_port}"],
        )
        yield server
        server.shutdown()


def test_the_job_that_dataflow_gets_gives_the_local_result_in_a_clean_venv(dataflow, tmp_path):
    data, replays = write(tmp_path / "data", SMALL), []
    upload(data, "gs://bin/data")

    def work(job):
        staged = job["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"]
        (wheel,) = [name for name in files.entries(os.path.dirname(staged)) if name.endswith(".whl")]
        write(tmp_path, {"pipeline.pb": files.read(staged), wheel: files.read(f"{os.path.dirname(staged)}/{wheel}")})
        python = clean_venv(tmp_path / "venv", tmp_path / wheel)
        replays.append(
            subprocess.run([python, "-I", "-c", REPLAY, "pipeline.pb"], cwd=tmp_path, capture_output=True, text=True)
        )

    dataflow.on_job = work
    done = run_python(
        "-c",
        WITHOUT_CREDENTIALS,
        "yoloprep",
        "build",
        "gs://bin/data",
        "-o",
        "gs://bin/cache",
        "--img-size=32",
        *dataflow.options,
    )
    assert replays and replays[0].returncode == 0, replays or done.stderr
    assert "('images_decoded', 16)" in replays[0].stdout and "('image-unreadable', 1)" in replays[0].stdout
    assert "dataflow/jobs/us-central1/job-1?project=test" in done.stderr and "Built gs://bin/cache" in done.stdout
    assert contents_of(download("gs://bin/cache", tmp_path / "copy"), "gs://bin/data") == built_locally(data, tmp_path)
    packages = [package["name"] for package in dataflow.job["environment"]["workerPools"][0]["packages"]]
    assert f"yoloprep-{yoloprep.__version__}-py3-none-any.whl" in packages and not any(
        "requirements" in name for name in packages
    )


def test_the_flex_templates_entry_point_submits_and_does_not_wait(dataflow):
    parameters = {
        "source": "gs://bin/data",
        "output": "gs://bin/cache",
        "img_size": "32",
        "pixels": "jpeg",
        "names": "a,b",
    }
    parameters |= {"max_rejected": "2%", "strict": "false", "force": "true"}
    described = json.loads((ROOT / "pipelines/metadata.json").read_text())["parameters"]
    assert [each["name"] for each in described] == list(parameters)
    assert all(re.match(pattern, parameters[each["name"]]) for each in described for pattern in each.get("regexes", []))
    options = [
        *(f"--{name}={value}" for name, value in parameters.items()),
        *dataflow.options,
        "--sdk_container_image=example.com/image",
        '--labels={"goog-dataflow-provided-template-type": "flex"}',
        "--labels=team=vision",
    ]
    done = run_python("-c", WITHOUT_CREDENTIALS, ROOT / "pipelines/dataflow_main.py", *options)
    assert done.returncode == 0 and "staged or running" in done.stdout, done.stderr
    assert dataflow.job["labels"] == {"goog-dataflow-provided-template-type": "flex", "team": "vision"}
    assert "example.com/image" in json.dumps(dataflow.job) and ".whl" not in json.dumps(dataflow.job)
