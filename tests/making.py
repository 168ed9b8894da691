"""Small datasets for tests, and an independent reader of caches."""

import io
import json
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
ROW = "0 0.5 0.5 0.25 0.5\n"


def noise(seed=0, width=64, height=48):
    """Smooth enough to compress, and different for each seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.BILINEAR)


def encoded(image, format="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def frame(x, y=100, colour="red", quality=95, scene=0):
    """A fixed camera's JPEG, with one small object at a place that need not be whole."""
    image = noise(scene, 320, 240)
    cover = np.outer(*(np.clip(4.5 - np.abs(np.arange(side) - at - 3.5), 0, 1) for side, at in ((240, y), (320, x))))
    image.paste(colour, mask=Image.fromarray((255 * cover).astype(np.uint8)))
    return encoded(image, quality=quality)


def write(root, files):
    """{path: text, bytes, or a seed for a JPEG}."""
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        content = encoded(noise(content)) if isinstance(content, int) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(root)


def plain_files(count, split="", first=0):
    folder = f"{split}/" if split else ""
    images = {f"images/{folder}{number}.jpg": number for number in range(first, first + count)}
    return images | {f"labels/{folder}{number}.txt": ROW for number in range(first, first + count)}


def painted_dataset(root, count):
    """Black images with a rectangle of each colour, well apart from each other and from the border."""
    rng, files = np.random.default_rng(1), {}
    for number in range(count):
        width, height = [(320, 240), (240, 320), (300, 300), (384, 192), (120, 90), (201, 333)][number % 6]
        pixels, rows = np.zeros((height, width, 3), np.uint8), ""
        for kind, cell in enumerate(rng.permutation(4)[:3]):
            x1, x2 = ((cell % 2 + np.array([rng.uniform(0.1, 0.3), rng.uniform(0.7, 0.9)])) * width / 2).astype(int)
            y1, y2 = ((cell // 2 + np.array([rng.uniform(0.1, 0.3), rng.uniform(0.7, 0.9)])) * height / 2).astype(int)
            pixels[y1:y2, x1:x2] = COLOURS[kind]
            rows += (
                f"{kind} {(x1 + x2) / 2 / width} {(y1 + y2) / 2 / height} {(x2 - x1) / width} {(y2 - y1) / height}\n"
            )
        files |= {f"images/{number:03}.png": encoded(Image.fromarray(pixels), "PNG"), f"labels/{number:03}.txt": rows}
    return write(root, files)


def manifest_of(cache):
    return json.loads(Path(cache, "manifest.json").read_text())


def samples_of(cache, split="train"):
    """The index rows, each with its pixels in place of where they lie."""
    rows = [
        row
        for name in manifest_of(cache)["splits"][split]["index"]
        for row in pq.read_table(Path(cache, name)).to_pylist()
    ]
    for row in rows:
        shard, offset = Path(cache, row.pop("shard")), row.pop("offset")
        if shard.suffix == ".npy":
            row["pixels"] = np.load(shard, mmap_mode="r")[offset:][: row["length"]].tobytes()
        else:
            row["jpeg"] = pq.read_table(shard, filters=[("fingerprint", "=", row["fingerprint"])])["image"][0].as_py()
            row["pixels"] = Image.open(io.BytesIO(row["jpeg"])).convert("RGB").tobytes()
    return rows


def pixels_of(sample):
    return np.frombuffer(sample["pixels"], np.uint8).reshape(sample["height"], sample["width"], 3)


def findings_of(cache):
    return [row for name in manifest_of(cache)["finding_files"] for row in pq.read_table(Path(cache, name)).to_pylist()]


def relative(path, root):
    return Path(os.path.relpath(path, root)).as_posix()


def snapshot(root):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(root).rglob("*")}


def same_batch(a, b):
    return a[0].equal(b[0]) and a[1].equal(b[1]) and tuple(a[2:]) == tuple(b[2:])


def same_batches(a, b):
    a, b = list(a), list(b)
    return len(a) == len(b) > 0 and all(map(same_batch, a, b))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def contents_of(cache, source):
    """A cache's samples and findings, with paths made relative to their source."""
    rows = [row for split in manifest_of(cache)["splits"] for row in samples_of(cache, split)] + findings_of(cache)
    top = source if isinstance(source, str) else source.as_posix()
    return [
        {key: value.replace(top, "") if isinstance(value, str) else value for key, value in row.items()} for row in rows
    ]


def run_python(*arguments, timeout=300, **options):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options
    )


def capped(**limits):
    """A `preexec_fn` that sets limits such as CPU=30."""

    def cap():
        import resource

        for name, limit in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))

    return cap


def run_example(name, *arguments):
    """In this process, which has paid for the imports already."""
    path = Path(__file__).parent.parent / "examples" / name
    with mock.patch("sys.argv", [name, *map(str, arguments)]):
        runpy.run_path(str(path), run_name="__main__")


def run_cli(*arguments, **options):
    return run_python("-m", "yoloprep", *arguments, **options)
