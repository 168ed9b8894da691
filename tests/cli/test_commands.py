import contextlib
import json
import os
import re
import struct
import subprocess
import sys
import zlib

import pytest

from tests.conftest import ROOT
from tests.making import ROW, capped, plain_files, run_cli, run_python, snapshot, write
from tests.systems import IS_WINDOWS, needs_any_file_name, needs_linux_limits, not_on_windows
from yoloprep.cli.main import main
from yoloprep.findings import CAUSES

FAULTY = plain_files(4) | {"images/1.jpg": b"", "labels/2.txt": ROW * 2}


def test_build_then_info_leave_a_read_only_source_as_it_was(tmp_path):
    data = write(tmp_path / "data", FAULTY)
    for path in (data, *data.rglob("*")):
        path.chmod(0o555)
    before, built = snapshot(data), run_cli("build", data, "-o", tmp_path / "cache", "--img-size", 64)
    assert built.returncode == 0 and snapshot(data) == before
    assert re.fullmatch(r"Decoding 4 images into about 36.9 kB \(.* free\)\.\n", built.stderr)
    assert re.search(r"train +3 +3 +0 +1\n", built.stdout)
    assert re.search(r"1  image-unreadable: .*\n.*images/1.jpg: the file is empty\n +Copy", built.stdout)
    info = json.loads(run_cli("info", tmp_path / "cache", "--json").stdout)
    assert info["findings"] == {"box-duplicate": 1, "image-unreadable": 1} and info["names"] == ["class0"]


@not_on_windows("Windows has no pseudo-terminals")
def test_a_terminal_gets_progress_bars(tmp_path):
    reader, writer = os.openpty()
    command = [sys.executable, "-m", "yoloprep", "build", write(tmp_path / "data", FAULTY), "-o", tmp_path / "cache"]
    with subprocess.Popen(command, stderr=writer, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}):
        os.close(writer)
        shown = b""
        with contextlib.suppress(OSError), open(reader, "rb", buffering=0) as terminal:  # it ends with an error
            while chunk := terminal.read(4096):
                shown += chunk
    assert re.search(r"Verifying images.*4/4", shown.decode())


@pytest.mark.parametrize(("options", "status"), [([], 0), (["--strict"], 1), (["--max-rejected", "0"], 1)])
def test_check_gates_like_a_build_and_writes_nothing(tmp_path, capsys, options, status):
    before = snapshot(write(tmp_path, FAULTY))
    assert main(["check", str(tmp_path), "--json", *options]) == status and snapshot(tmp_path) == before
    result = json.loads(capsys.readouterr().out)
    assert result["ok"] == (status == 0) and [each["code"] for each in result["details"]] == [
        "image-unreadable",
        "box-duplicate",
    ]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("build nowhere -o cache", 1, "nowhere does not exist"),
        ("build -o cache", 2, "Give a source"),
        ("build . -o cache --img-size 3", 2, "img_size must be"),
        ("build . -o cache --remap 3", 2, "remap must look like"),
        ("build . -o images/0.jpg/cache", 1, "0.jpg/cache: " if IS_WINDOWS else "Not a directory"),
        ("check labels/0.txt", 1, "not a list of images"),
        ("info .", 1, "is not a cache"),
    ],
)
def test_errors_are_one_message_and_an_exit_code(tmp_path, monkeypatch, capsys, arguments, status, message):
    monkeypatch.chdir(write(tmp_path, FAULTY))
    assert main(arguments.split()) == status
    assert re.fullmatch(f"error: .*{message}.*\n", capsys.readouterr().err)


@needs_any_file_name
def test_names_cannot_steer_the_terminal(tmp_path, capsys):
    write(tmp_path, FAULTY | {"labels/\x1b[2J[bold]\n.txt": ROW, "classes.txt": "\x1b]0;x\x07"})
    main(["check", str(tmp_path)])
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and r"\x1b[2J[bold]\n.txt" in printed


def test_help_and_info_import_nothing_heavy(painted_cache):
    script = "import sys; from yoloprep.cli.main import main; main(sys.argv[1:])\n"
    script += "print({'numpy', 'pyarrow'} & set(sys.modules))"
    assert run_python("-c", script, "info", painted_cache).stdout.endswith("set()\n")


def png_chunk(body):
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def check_under_caps(source):
    return run_cli("check", source, "--json", "--workers", 2, preexec_fn=capped(DATA=2**30, CPU=15))


@needs_linux_limits
def test_runaway_images_and_labels_are_refused_under_caps_on_memory_and_time(tmp_path):
    huge = (
        b"\x89PNG\r\n\x1a\n"
        + png_chunk(b"IHDR" + struct.pack(">IIBBBBB", 10**5, 10**5, 8, 2, 0, 0, 0))
        + png_chunk(b"IDAT")
    )
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    xml = [
        "<a>" * 5_000_000,
        f'<!DOCTYPE a [<!ENTITY e0 "x">{laughs}]><annotation><object><name>&e12;</name></object></annotation>',
    ]
    write(tmp_path, {f"train/{n}.jpg": huge if n else 0 for n in range(2)} | {"train/0.txt": "", "train/1.txt": ROW})
    write(tmp_path, {f"val/{n}.jpg": n for n in range(2)} | {f"val/{n}.xml": text for n, text in enumerate(xml)})
    os.truncate(tmp_path / "train/0.txt", 50 * 2**30)
    write(tmp_path, {"data.yaml": "train: train\nval: val\nnames: [a]"})
    assert json.loads(check_under_caps(tmp_path).stdout)["findings"] == {
        "class-emptied": 1,
        "image-too-large": 1,
        "label-malformed": 2,
        "label-too-large": 1,
    }


@needs_linux_limits
def test_a_large_file_that_is_no_label_is_refused_under_the_same_caps(tmp_path):
    write(tmp_path, plain_files(3) | {"labels/0.txt": ROW + "0\n" * 30_000_000, "labels/1.txt": "\n" * 2**21 + ROW})
    result = json.loads(check_under_caps(tmp_path).stdout)
    assert result["findings"] == {"label-malformed": 1} and result["examples"]["label-malformed"]["line"] == 2
    assert result["splits"]["train"]["boxes"] == 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "train: " + "[" * 1_000_000),
        (
            "data.yaml",
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)) + "train: *a30",
        ),
        ("coco.json", '{"info":' + "[" * 1_000_000),
    ],
    ids=["nested", "aliases", "json"],
)
@needs_linux_limits
def test_runaway_nesting_is_refused_under_caps(tmp_path, name, text):
    done = check_under_caps(write(tmp_path, {name: text}) / name)
    assert done.returncode == 1 and re.fullmatch(f"error: .*{name}.*\n", done.stderr)


def test_every_finding_code_is_documented_with_its_severity():
    rows = re.findall(
        r"^\| `([a-z-]+)` \| (error|warning|note) \|", (ROOT / "docs/findings.md").read_text(), re.MULTILINE
    )
    assert dict(rows) == {code: cause.severity for code, cause in CAUSES.items()}
