import os
import random
from collections import Counter

import pytest

import yoloprep
from tests.making import ROW, contents_of, free_port, manifest_of, plain_files, run_cli, samples_of, write
from tests.systems import IS_WINDOWS, not_under_wine
from yoloprep.building.monitor import Monitor
from yoloprep.cache import lease
from yoloprep.cli.main import main
from yoloprep.storage import connections, files, tree

YAML = "train: images/train\nval: val.txt\nnames: [cat]"
ODD_STEM = "a [1] +%20é" if IS_WINDOWS else "a [1] *%20é"
ODD = {f"images/train/{ODD_STEM}.jpg": 7, f"labels/train/{ODD_STEM}.txt": ROW * 2, "images/train/bad.jpg": b"junk"}
SMALL = (
    plain_files(12, "train")
    | plain_files(2, "val")
    | ODD
    | {"data.yaml": YAML, "val.txt": "images/val/0.jpg\nC:\\x\\val\\1.jpg"}
)
pytestmark = not_under_wine("pyarrow cannot upload to S3 under Wine")


def upload(folder, url):
    paths = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    list(
        files.overlapped(
            lambda to: files.write_atomic(to, (folder / to[len(url) + 1 :]).read_bytes()),
            [f"{url}/{path}" for path in paths],
            4,
        )
    )


def download(url, folder):
    manifest = write(folder, {"manifest.json": files.read(f"{url}/manifest.json")})
    return write(folder, {name: files.read(f"{url}/{name}") for name in manifest_of(manifest)["files"]})


def built_locally(data, tmp_path):
    yoloprep.build(data, tmp_path / "local", img_size=32)
    return contents_of(tmp_path / "local", data)


@pytest.fixture
def moto(s3, monkeypatch):
    """Another S3 server than our own, with an empty bucket `bin`."""
    pytest.importorskip("moto")
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{port}")
    boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}").create_bucket(Bucket="bin")
    yield
    server.stop()


@pytest.mark.parametrize(("server", "top"), [("gcs", "gs://bin"), ("moto", "s3://bin")])
def test_bucket_to_bucket_with_over_1000_objects(request, tmp_path, server, top):
    request.getfixturevalue(server)
    beside = {
        f"images/train/{n}.{suffix}": each for n in range(100, 140) for suffix, each in (("jpg", n), ("txt", ROW))
    }
    beside |= {f"images/train/11-{n}.dat": b"" for n in range(1000)}  # so images lie on two pages of the listing
    data = write(tmp_path / "data", SMALL | beside)
    upload(data, f"{top}/data")
    yoloprep.build(f"{top}/data/data.yaml", f"{top}/cache", img_size=32)
    assert contents_of(download(f"{top}/cache", tmp_path / "copy"), f"{top}/data") == built_locally(data, tmp_path)

    files.write_atomic(f"{top}/data/labels/train/1.txt", b"")
    files.remove(f"{top}/data/images/train/2.jpg")
    changes = yoloprep.build(f"{top}/data/data.yaml", f"{top}/cache/", img_size=32)["changes"]
    assert (changes["decoded"], changes["relabelled"], changes["removed"]) == (0, 1, 1)
    assert yoloprep.clean(f"{top}/cache")["held_bytes"] > 0 == yoloprep.clean(f"{top}/cache", keep_days=0)["held_bytes"]
    assert main(["verify", f"{top}/cache"]) == main(["info", f"{top}/cache", "--all"]) == 0
    remote = yoloprep.create_dataloader(f"{top}/cache", "val", download_dir=tmp_path / "downloads")
    assert next(iter(remote)).images.equal(next(iter(yoloprep.create_dataloader(tmp_path / "local", "val"))).images)


def test_an_unchanged_bucket_costs_no_request_per_file(s3, monkeypatch):
    monkeypatch.setattr(tree, "SETTLING_NS", 0)
    write(s3.bucket / "data", plain_files(1100))
    yoloprep.build("s3://bin/data", "s3://bin/cache", img_size=16)
    s3.requests.clear()
    assert yoloprep.build("s3://bin/data", "s3://bin/cache", img_size=16)["changes"]["reused"] == 1100
    assert len({key for _, key in s3.requests if key.startswith("bin/data/")}) == 1  # a label shows the folder's format
    assert len(s3.requests) < 120
    assert not [
        path for path in s3.bucket.glob("cache/**/*") if path.is_file() and b"dummy-secret" in path.read_bytes()
    ]


def test_a_public_s3_bucket_needs_no_credentials(s3, tmp_path):
    write(s3.bucket / "data", plain_files(2))
    environment = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    done = run_cli("check", "s3://bin/data", env=environment | {"HOME": str(tmp_path)})
    assert done.returncode == 0, done.stderr


def test_a_local_list_may_name_objects(s3, tmp_path):
    write(s3.bucket, plain_files(2))
    result = yoloprep.check(write(tmp_path, {"list.txt": "s3://bin/images/0.jpg\ns3://bin/images/9.jpg"}) / "list.txt")
    assert result["splits"]["train"]["boxes"] == 1 and result["findings"] == {"image-missing": 1}


def test_passing_faults_are_retried(s3, tmp_path):
    data, rng, struck = write(s3.bucket / "data", SMALL), random.Random(0), Counter()

    def flaky(method, key):
        fault = rng.choices([None, 503, "drop"], [6, 1, 1])[0]
        struck[fault] += 1
        return fault

    s3.fault = flaky
    yoloprep.build("s3://bin/data", "s3://bin/cache", img_size=32)
    assert (
        contents_of(s3.bucket / "cache", "s3://bin/data") == built_locally(data, tmp_path) and min(struck.values()) > 10
    )


@pytest.mark.parametrize(
    ("method", "ending", "fault"),
    [
        ("GET", "new.jpg", 503),
        ("GET", "new.txt", "drop"),
        ("HEAD", "new.jpg", 403),
        ("PUT", ".npy", "drop"),
        ("PUT", "manifest.json", 503),
    ],
)
def test_a_lasting_fault_fails_the_build_and_the_old_cache_stands(s3, monkeypatch, method, ending, fault):
    monkeypatch.setattr(connections, "RETRY_SECONDS", 0.2)
    write(s3.bucket / "data", plain_files(3))
    yoloprep.build("s3://bin/data", "s3://bin/cache", img_size=32)
    before = samples_of(s3.bucket / "cache")
    write(s3.bucket / "data", {"images/new.jpg": 9, "labels/new.txt": ROW})
    s3.fault = lambda asked, key: fault if asked == method and key.endswith(ending) else None
    with pytest.raises(yoloprep.YoloprepError, match=f"{ending} cannot be reached"):
        yoloprep.build("s3://bin/data", "s3://bin/cache", img_size=32)
    assert samples_of(s3.bucket / "cache") == before
    s3.fault = lambda *_: None
    assert yoloprep.build("s3://bin/data", "s3://bin/cache", img_size=32)["splits"]["train"] == {
        "images": 4,
        "boxes": 4,
        "backgrounds": 0,
        "rejected": 0,
    }


def test_a_live_writer_is_refused_and_a_dead_one_waited_out(s3, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.2)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1.5)
    data, refusals = write(s3.bucket / "data", plain_files(3)), []

    class Rival(Monitor):
        def say(self, message):
            with pytest.raises(yoloprep.YoloprepError, match="Another yoloprep") as refusal:
                yoloprep.build(data, "s3://bin/cache")
            refusals.append(refusal)

    yoloprep.build(data, "s3://bin/cache", img_size=32, monitor=Rival())
    write(s3.bucket, {f"cache/leases/{'0' * 32}": ""})
    assert yoloprep.build(data, "s3://bin/cache", img_size=32)["changes"]["reused"] == 3 and len(refusals) == 1
    assert not list(s3.bucket.glob("cache/leases/*"))


@pytest.mark.parametrize(
    ("url", "message"), [("s3://key:hunter2@b/data", "must not hold credentials"), ("ftp://bin/data", "not supported")]
)
def test_wrong_urls(capsys, url, message):
    assert main(["check", url]) == 2
    printed = capsys.readouterr().err
    assert message in printed and "hunter2" not in printed


def test_a_version_file_that_was_cut_short_is_mended_or_swept(s3, monkeypatch):
    monkeypatch.setattr(tree, "SETTLING_NS", 0)  # or a slow run's second build would note new stamps
    write(s3.bucket / "data", plain_files(2))
    yoloprep.build("s3://bin/data", "s3://bin/cache", img_size=16)
    (version,) = (s3.bucket / "cache/versions").iterdir()
    whole = version.read_bytes()
    for path in (version, version.with_stem("0" * 32)):
        path.write_bytes(whole[:99])
    yoloprep.build("s3://bin/data", "s3://bin/cache", img_size=16)
    yoloprep.clean("s3://bin/cache")
    assert [path.read_bytes() for path in version.parent.iterdir()] == [whole]
