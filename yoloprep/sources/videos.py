"""Videos as sources: a reference for each frame that is taken."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from yoloprep.errors import DataError
from yoloprep.model.image_names import VIDEO_SUFFIXES
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.layout import split_of_folder
from yoloprep.sources.names import merged
from yoloprep.sources.references import InClip, Reference, References
from yoloprep.sources.search import Search
from yoloprep.sources.video_labels import VideoLabels, labels_of
from yoloprep.storage import files
from yoloprep.storage.video import BadVideo, Clip, read_clip
from yoloprep.support.text import counted

SHORTEST_RUN = 128  # frames that one worker takes, once it has opened a video
MOST_RUNS = 256  # of one video, since each makes a shard


class _Video(NamedTuple):
    path: str
    clip: Clip
    labels: VideoLabels | None


def videos_below(search: Search, top: str) -> list[str]:
    return [f"{folder}/{name}" for folder, names in search.tree.walk(top) for name in names.ending(*VIDEO_SUFFIXES)]


def any_is_labelled(search: Search, paths: Sequence[str]) -> bool:
    return any(labels_of(search.attempt(), path) for path in paths)


def read_videos(search: Search, paths: Sequence[str], split: str | None = None) -> Dataset:
    """Without a `split`, their folders say. Beside labelled videos, one with no labels is only for `test`."""
    all_labels = {path: labels_of(search, path) for path in paths}
    splits = {path: split or split_of_folder(search, path.rpartition("/")[0]) or "train" for path in paths}
    has_labels = any(all_labels.values())
    taken = [path for path in paths if all_labels[path] or splits[path] == "test" or not has_labels]
    for path in sorted(set(paths) - set(taken)):
        search.note("video-unlabelled", path)
    videos = [
        _Video(*each) for each in zip(taken, files.overlapped(_clip, taken), map(all_labels.get, taken), strict=True)
    ]
    first_frame = _first_frame_of_numbered_files(search, videos)
    parts = []
    for video in videos:
        dataset = Dataset({}, video.labels.facts) if video.labels else Dataset({})
        dataset.names_from = video.labels.place if video.labels and dataset.names else None
        dataset.add(splits[video.path], References.of(_references(search, video, first_frame)), video.path)
        parts.append((video.path, dataset))
    return merged(parts)


def _clip(path: str) -> Clip:
    try:
        return read_clip(path)
    except BadVideo as error:
        raise DataError(f"{path} cannot be read: {error}. Repair it, or move it out of the dataset.") from None


def _first_frame_of_numbered_files(search: Search, videos: list[_Video]) -> int:
    """Tools differ, and a label on its neighbour's frame is wrong in a way that nobody sees."""
    numbered = [(video.clip, video.labels) for video in videos if video.labels and video.labels.own_files]
    if search.settings.first_frame is not None or not numbered:
        return search.settings.first_frame or 0
    from_0 = any(0 in labels.own_files for _, labels in numbered)
    from_1 = any(clip.frame_count in labels.own_files and not clip.lost for clip, labels in numbered)
    if from_0 == from_1:
        labels = numbered[0][1]
        raise DataError(
            f"The labels in {labels.place} do not show whether a video's first frame is number 0 or 1. "
            "Say which with --first-frame. CVAT counts from 0, and Ultralytics and FFmpeg count from 1."
        )
    return int(from_1)


def _references(search: Search, video: _Video, first_frame: int) -> Iterator[Reference]:
    path, clip, labels = video
    if clip.lost:
        search.note("video-cut-off", path, clip.lost)
    frames = range(clip.frame_count)
    if labels:
        first_frame = _first_frame(search, labels, first_frame)
        beyond = [number for number in labels.numbers if number - first_frame not in frames]
        if beyond and not clip.lost:
            problem = f"{counted(len(beyond), 'frame')}, such as {min(beyond)}, where {path} has {clip.frame_count:,}"
            search.note("frames-missing", labels.place, problem)
        if beyond and clip.steady_count < clip.frame_count:  # they were lost there, so later labels would be shifted
            frames = range(clip.steady_count)
            if not clip.lost:
                search.note("video-cut-off", path, f"frames seem to be lost after the first {clip.steady_count:,}")
        if labels.labelled:
            frames = range(labels.labelled.start, min(labels.labelled.stop, len(frames)), labels.labelled.step)
    frames = frames[:: search.settings.every]
    for frame, run in zip(frames, _runs(clip, frames), strict=True):
        time = None if clip.times is None else int(clip.times[frame])
        reference = Reference(path, frame=frame, in_clip=InClip(clip.identity, time, run, *clip.size_hw))
        number = frame + first_frame
        if labels and labels.no_objects is not None:
            share = labels.shares.get(number, labels.no_objects)
            reference = reference._replace(label=labels.place, label_format=labels.label_format, label_data=share)
        elif labels and number in labels.own_files:
            reference = reference._replace(label=labels.own_files[number], label_format=labels.label_format)
        yield reference


def _first_frame(search: Search, labels: VideoLabels, of_numbered_files: int) -> int:
    if labels.label_format == "mot" and search.settings.first_frame is not None:
        return search.settings.first_frame
    return of_numbered_files if labels.first_frame is None else labels.first_frame


def _runs(clip: Clip, frames: range) -> list[int]:
    """For each frame, the key frame where its run begins. Runs that begin there decode nothing twice."""
    shortest = max(SHORTEST_RUN * frames.step, clip.frame_count // MOST_RUNS)
    starts = [0]
    for key_frame in np.sort(clip.key_frames).tolist():
        if key_frame - starts[-1] >= shortest:
            starts.append(key_frame)
    return list(np.take(starts, np.searchsorted(starts, frames, side="right") - 1).tolist())
