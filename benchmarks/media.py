"""Tiles, video and grey images."""

import itertools
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import av
import cv2
import numpy as np

import yoloprep
from benchmarks.harness import endless, heading, images_per_second, in_turns, python, report, seconds_of
from tests.tools import peer
from yoloprep.storage.machine import usable_cores

GROUP = 250  # frames from one key frame to the next, as x264 has by default


def aerial(workspace, suffix, count):
    """Copies of the 4000 x 2250 photos, with their boxes as corners, in the layout that split_dota wants."""
    root = workspace.folder / f"aerial-{count}{suffix}"
    if root.exists():
        return root
    for kind in ("images", "labels"):
        (root / kind / "train").mkdir(parents=True)
    photos = sorted((workspace.data / "large-aerial-cars").glob("*.JPG"))
    for number, photo in zip(range(count), itertools.cycle(photos)):
        cv2.imwrite(str(root / f"images/train/{number}{suffix}"), np.roll(cv2.imread(str(photo)), number, axis=1))
        rows = [
            [kind, x - w / 2, y - h / 2, x + w / 2, y - h / 2, x + w / 2, y + h / 2, x - w / 2, y + h / 2]
            for kind, x, y, w, h in np.loadtxt(photo.with_suffix(".txt"))
        ]
        np.savetxt(root / f"labels/train/{number}.txt", rows, "%.6g")
    return root


def tiles(workspace):
    from ultralytics.data.split_dota import split_images_and_labels

    def theirs(root):
        out = workspace.empty("split-dota")
        split_images_and_labels(str(root), str(out), "train", [1024], [200])
        peer.dataset(out / "images/train", img_size=1024, cache="ram", task="obb")

    def ours(root):
        yoloprep.build(root, workspace.empty("tiled"), img_size=1024, tile=1024, tile_overlap=200)

    heading("tiles of 1024 px", "yoloprep.build", "split_dota and its RAM cache", "ratio")
    for suffix, count in ((".jpg", 48), (".png", 24)):
        root = aerial(workspace, suffix, count)
        seconds = in_turns({each: partial(seconds_of, each, root) for each in (ours, theirs)})
        report(
            f"{count} {suffix} files",
            *(f"{each:.1f} s" for each in seconds.values()),
            f"{seconds[theirs] / seconds[ours]:.1f}x",
        )
    workspace.empty("tiled")


def clip(workspace, count, height, width):
    """A pan over a photo in H.264, with B-frames. One group of frames is encoded, and then repeated."""
    root = workspace.folder / f"clip-{count}-{height}"
    if root.exists():
        return root
    root.mkdir()
    photo = cv2.imread(str(min((workspace.data / "large-aerial-cars").glob("*.JPG"))))
    with av.open(str(root / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "veryfast", "g": str(GROUP), "sc_threshold": "0"})
        stream.codec_context.height, stream.codec_context.width = height, width
        packets = []
        for number in range(GROUP):
            pixels = np.ascontiguousarray(photo[2 * number :, 5 * number :][:height, :width])
            packets += stream.encode(av.VideoFrame.from_ndarray(pixels, "bgr24"))
        packets += stream.encode()
        for first, packet in itertools.product(range(0, count, GROUP), packets):
            copy = av.Packet(bytes(packet))
            copy.stream, copy.time_base, copy.is_keyframe = stream, packet.time_base, packet.is_keyframe
            copy.pts, copy.dts, copy.duration = packet.pts + first, packet.dts + first, 1
            container.mux(copy)
    (root / "gt.txt").write_text("".join(f"{number + 1},1,20,20,40,40,1,1,1\n" for number in range(count)))
    return root


def bare_frames(root, output, count):
    """Decode, resize and write, with an equal stretch for each thread."""

    def work(first):
        with av.open(str(root / "a.mp4")) as container, open(output / str(first), "wb") as file:
            stream = container.streams.video[0]
            stream.codec_context.thread_count = 1
            container.seek(round(first / 30 / stream.time_base), stream=stream)
            converter = av.video.reformatter.VideoReformatter()
            for frame in itertools.islice(container.decode(stream), share):
                file.write(cv2.resize(converter.reformat(frame, format="rgb24", threads=1).to_ndarray(), (640, 360)))
            file.flush()
            os.fsync(file.fileno())

    output.mkdir()
    share = count // usable_cores()
    with ThreadPoolExecutor(usable_cores()) as threads:
        list(threads.map(work, range(0, count, share)))


def video(workspace):
    count = 3000
    root = clip(workspace, count, 1080, 1920)
    ways = {
        "bare decoding": lambda: bare_frames(root, workspace.empty("frames"), count),
        "`yoloprep.build`": lambda: yoloprep.build(root, workspace.empty("frames")),
        "with one worker": lambda: yoloprep.build(root, workspace.empty("frames"), workers=1),
    }
    seconds = in_turns({title: partial(seconds_of, way) for title, way in ways.items()})
    heading(f"{count:,} frames of 1080p H.264 to 640 px", "time", "over bare")
    for title, each in seconds.items():
        report(title, f"{each:.1f} s", f"{each / seconds['bare decoding']:.2f}")
    workspace.empty("frames")


def grey(workspace):
    loaders = {
        channels: yoloprep.create_dataloader(
            workspace.cache("coco128", 1024, channels=channels), augment=yoloprep.Augment()
        )
        for channels in (3, 1)
    }
    rates = in_turns({channels: partial(images_per_second, endless(each)) for channels, each in loaders.items()})
    heading("RGB, images/s", "one channel", "ratio")
    report(f"{rates[3]:,.0f}", f"{rates[1]:,.0f}", f"{rates[1] / rates[3]:.1f}x")


def huge(workspace, suffix):
    root = workspace.folder / f"huge{suffix}"
    if not root.exists():
        root.mkdir()
        photo = cv2.imread(str(min((workspace.data / "large-aerial-cars").glob("*.JPG"))))
        cv2.imwrite(str(root / f"0{suffix}"), cv2.resize(photo, (20_000, 20_000), interpolation=cv2.INTER_NEAREST))
        shutil.copyfile(root / f"0{suffix}", root / f"1{suffix}")
        for number in range(2):
            (root / f"{number}.txt").write_text("0 0.5 0.5 0.01 0.01")
    return root


def media_memory(workspace):
    cases = {
        "two JPEGs of 20,000 px, in tiles": (huge(workspace, ".jpg"), "--tile=640"),
        "two PNGs of 20,000 px, in tiles": (huge(workspace, ".png"), "--tile=640"),
        "two TIFFs of 20,000 px, in tiles": (huge(workspace, ".tif"), "--tile=640"),
        "an hour of 360p video, at 160 px": (clip(workspace, 108_000, 360, 640), "--img-size=160"),
    }
    heading("build of", "time", "peak memory")
    for title, (root, option) in cases.items():
        started = time.perf_counter()
        _, peak = python("-m", "yoloprep", "build", root, "-o", workspace.empty("large"), option)
        report(title, f"{time.perf_counter() - started:.0f} s", f"{peak / 1e9:.2f} GB")
    workspace.empty("large")
