"""Videos, through PyAV. Frame n is the nth that a player shows, whatever the order and the timing in the file."""

import contextlib
import errno
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash

from yoloprep.storage.seekable import open_seekable

# No playlists: one that is named like a video would lead to other files, or to the network.
CONTAINERS = "mov,mp4,m4v,avi,matroska,webm,mpeg,mpegvideo,mpegts,asf"
TIMED_CONTAINERS = ("mov", "matroska")  # they state when each frame is shown, even if it is stored out of order
MOST_REORDERED = 16  # frames that any codec may hold back
LONGEST_WALK = 300  # frames that are decoded for nothing, before seeking is quicker
SECONDS_OF_SLACK = 0.5  # by which a whole video may end before it says
MATROSKA_BYTES_BETWEEN = 128  # more than the headers that precede a frame
_ORIENTATIONS = {0: 1, 90: 8, 180: 3, 270: 6}  # EXIF's, by the degrees that a frame is to be turned to the left


class BadVideo(Exception):
    """It cannot be read at all."""


class Clip(NamedTuple):
    """What reading through a video without decoding it shows."""

    identity: int  # a digest of all its frames' bytes
    frame_count: int
    times: np.ndarray | None  # by frame, in the stream's units. None if frames can only be counted from the start.
    key_frames: np.ndarray
    size_hw: tuple[int, int]
    lost: str | None  # how much is missing, if it is cut off
    steady_count: int  # frames before the first jump in time that could be a loss


class Frame(NamedTuple):
    pixels: np.ndarray  # RGB, as stored
    orientation: int  # as EXIF's


@contextlib.contextmanager
def _opened(path: str) -> Iterator[tuple[Any, Any]]:
    """Python reads the file, so that a failing disk or bucket is never taken for a damaged video."""
    import av  # few datasets need it

    with open_seekable(path) as file:
        try:
            # With sortdts an AVI is read by its index, so that a damaged frame keeps its place.
            container = av.open(file, container_options={"format_whitelist": CONTAINERS, "fflags": "+sortdts"})
        except (av.FFmpegError, OSError) as error:
            if not isinstance(error, av.FFmpegError) and error.errno != errno.EINVAL:  # a seek to before its start
                raise
            raise BadVideo("it is no video, or it lacks its index, as a recording that was cut off does") from None
        with container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise BadVideo("it has no picture that can be decoded")
            yield container, stream


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    """As far as they can be read, or up to a hole, which is None: the later frames' numbers are unknown."""
    import av

    has_holes = container.format.name.startswith("matroska")  # FFmpeg passes over damage there without a word
    expected_at = None
    latest_time = 0
    with contextlib.suppress(av.FFmpegError):
        for packet in container.demux():
            if not packet.size:
                continue
            if has_holes and packet.stream_index == stream.index:
                skips_bytes = expected_at is not None and packet.pos > expected_at
                if skips_bytes and (packet.pts or 0) > latest_time + 1.5 * (packet.duration or 0):
                    yield None
                    return
                expected_at = packet.pos
                latest_time = max(latest_time, packet.pts or 0)
            if expected_at is not None:
                expected_at += packet.size + MATROSKA_BYTES_BETWEEN
            if packet.stream_index == stream.index:
                yield packet


def read_clip(path: str) -> Clip:
    digest = xxhash.xxh3_64()
    rows = []  # of each packet: when it is shown, and whether it is a key frame
    decoding_times = []
    bad_ending = None
    with _opened(path) as (container, stream):
        for packet in _packets(container, stream):
            if packet is None:
                bad_ending = "damage has swallowed some of its frames"
                break
            digest.update(packet)
            decoding_times.append(packet.dts or 0)
            bad_ending = "its last frame is a part" if packet.is_corrupt else None
            if not packet.is_discard:  # as the frames that an edit trimmed away are
                rows.append((packet.pts, packet.is_keyframe))
        if not rows:
            raise BadVideo("it has no frames")
        digest.update(repr(len(rows)).encode())
        codec = stream.codec_context
        is_reordered = bool(codec.has_b_frames)
        stated_times = [time for time, _ in rows]
        is_timed = container.format.name.startswith(TIMED_CONTAINERS) or (
            container.format.name in ("avi", "asf") and not is_reordered
        )
        is_timed &= None not in stated_times and len(set(stated_times)) == len(rows)
        last_time = max(filter(None, stated_times), default=decoding_times[-1])
        lost = _lost(container, stream, len(decoding_times), last_time) or bad_ending
        size_hw = codec.height, codec.width
        has_index = container.format.name.startswith(("mov", "avi"))

    times = np.sort(np.array(stated_times, np.int64)) if is_timed else None
    count = len(rows)
    if lost:  # its last packet may be a part, and a lost frame may belong between the last ones that are here
        count = max(count - 1 - (MOST_REORDERED if is_reordered and times is None else 0), 1)
        if times is not None and is_reordered:
            count = max(min(count, int(np.searchsorted(times, decoding_times[-1] or times[-MOST_REORDERED:][0]))), 1)
    key_frames = np.zeros(1, int) if times is None else np.searchsorted(times, [time for time, key in rows if key])
    steady = count if has_index else _steady_count(decoding_times if times is None else times.tolist(), is_reordered)
    return Clip(digest.intdigest(), count, times, key_frames, size_hw, lost, min(steady, count))


def _steady_count(times: list[int], is_reordered: bool) -> int:
    if len(times) == 1:
        return 1
    steps = np.diff(times)
    jumps = np.flatnonzero(steps > 1.75 * np.median(steps))
    return max(int(jumps[0]) - MOST_REORDERED * is_reordered, 1) if len(jumps) else len(times)


def _lost(container: Any, stream: Any, stored: int, last_time: int) -> str | None:
    if container.format.name.startswith("mov"):
        return f"{stored:,} of {stream.frames:,} frames" if stored < stream.frames else None
    seconds = float((last_time - (stream.start_time or 0)) * stream.time_base)
    tag = re.fullmatch(r"(\d+):(\d+):([\d.]+)", stream.metadata.get("DURATION", ""))
    stated = float(max(stream.duration or 0, stream.frames) * stream.time_base)
    if tag:
        stated = (
            3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) - float((stream.start_time or 0) * stream.time_base)
        )
    if not stated and len(container.streams) == 1:  # sound may outlast the picture
        stated = (container.duration or 0) / 1e6 - float((stream.start_time or 0) * stream.time_base)
    slack = SECONDS_OF_SLACK + 2 * seconds / stored
    return f"{seconds:.1f} of {stated:.1f} seconds" if seconds + slack < stated else None


def read_frames(path: str, numbers: Sequence[int], times: Sequence[int] | None) -> Iterator[Frame | None]:
    """Those frames, which are in order, with None for each that does not decode. `times` are theirs in the Clip."""
    from av.video.reformatter import VideoReformatter

    converter = VideoReformatter()
    for frame in _counted(path, numbers) if times is None else _sought(path, numbers, times):
        if frame is None:
            yield None
        else:
            pixels = converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
            yield Frame(pixels, _ORIENTATIONS.get(round(frame.rotation) % 360, 1))


def _decoded(container: Any, stream: Any) -> Iterator[Any]:
    """None stands for a packet that the decoder refused."""
    import av

    for packet in (each for packets in (_packets(container, stream), [None]) for each in packets):
        try:
            yield from stream.codec_context.decode(packet)
        except av.FFmpegError:
            yield None


def _counted(path: str, numbers: Sequence[int]) -> Iterator[Any]:
    """After a frame is lost, the numbers of the others are unknown."""
    with _opened(path) as (container, stream):
        stream.codec_context.thread_type = "AUTO"  # no other worker can help with this video
        stream.codec_context.options = {"err_detect": "explode"}  # or it would pass over a lost frame
        frames = itertools.takewhile(lambda frame: frame and not frame.is_corrupt, _decoded(container, stream))
        position = 0
        for number in numbers:
            yield next(itertools.islice(frames, number - position, None), None)
            position = number + 1


def _sought(path: str, numbers: Sequence[int], times: Sequence[int]) -> Iterator[Any]:
    with _opened(path) as (container, stream):
        stream.codec_context.thread_count = 1
        frames = _timed(container, stream)
        frame = None
        position = 0
        for number, time in zip(numbers, times, strict=True):
            if number - position > (LONGEST_WALK if position else 0):
                frame, frames = _from_before(container, stream, time)
            while frame is None or frame.pts < time:
                frame = next(frames, None)
                if frame is None:
                    break
            position = number + 1
            yield frame if frame is not None and frame.pts == time else None


def _timed(container: Any, stream: Any) -> Iterator[Any]:
    """Without a damaged frame and those that are built on it, in which objects may be in the wrong place."""
    is_sound = True
    for frame in _decoded(container, stream):
        is_sound = frame is not None and not frame.is_corrupt and (is_sound or frame.key_frame)
        if is_sound and frame.pts is not None:
            yield frame


def _from_before(container: Any, stream: Any, time: int) -> tuple[Any, Iterator[Any]]:
    """A frame that is not after that time, and those that follow. Seeking may land too late, so it backs off."""
    import av

    back = 0
    while True:
        with contextlib.suppress(av.FFmpegError):
            container.seek(time - back, stream=stream)
        stream.codec_context.flush_buffers()
        frames = _timed(container, stream)
        first = next(frames, None)
        if (first is not None and first.pts <= time) or time - back < (stream.start_time or 0):
            return first, frames
        back = 2 * back or round(1 / stream.time_base)
