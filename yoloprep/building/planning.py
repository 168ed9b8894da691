"""Before any image is decoded: refuse a hopeless job, settle the class names, and deal the images into shards."""

import itertools
import math
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from yoloprep.building.image_files import start_of
from yoloprep.building.job import Job
from yoloprep.building.objects import Objects
from yoloprep.building.parts import Part, PendingImage, in_order
from yoloprep.building.spill import restore, spill
from yoloprep.building.tally import Tally, by_split, failure
from yoloprep.cache.shards import SHARD_BYTES
from yoloprep.errors import CacheError, DataError
from yoloprep.geometry.sizes import resized_hw
from yoloprep.sources.names import renamed
from yoloprep.storage import files
from yoloprep.text import byte_size, counted
from yoloprep.verify.decoders import size_in_header

SHARD_IMAGES = 4096
MAX_NEW_SHARDS = 16384  # a loader maps every shard, and Linux allows a process 65,530 mappings
HEADERS_PER_PART = 16  # sampled, to estimate the space needed
JPEG_COMPRESSION = 5  # cautious, for photos


@dataclass(frozen=True)
class Survey:
    """What planning needs to know of one part."""

    part: Part  # spilled
    tally: Tally
    names_in_use: list[str]
    highest_class: int
    polygon_lengths: set[int]
    polygons: int
    could_be_pose: int
    pending: int
    pending_bytes: int


class Deal(NamedTuple):
    """A split's images go round its shards like cards. This is where one part takes over."""

    part: Part
    first_shard: int
    shard_count: int
    dealt: int


def survey_part(part: Part, job: Job) -> Survey:
    part = spill(part, job)
    objects, pending = Objects(part, job.settings), part.pending("image")
    objects.ledger.adopt("image.findings")
    lengths = np.asarray(objects.fields.field("polygon").value_lengths())
    return Survey(
        replace(part, samples=None),
        Tally.of(objects, objects.classes >= 0),
        pc.unique(objects.fields.field("class_name").filter(objects.believed).drop_null()).to_pylist(),
        int(objects.classes[objects.believed].max(initial=-1)),
        set(np.unique(lengths[lengths > 0]).tolist()) if part.kpt_shape is None else set(),
        int((lengths > 0).sum()),
        int(np.asarray(objects.fields.field("could_be_pose")).sum()),
        len(pending),
        _estimate_bytes(part, pending, job.settings.img_size),
    )


def _estimate_bytes(part: Part, pending: np.ndarray, img_size: int) -> int:
    if not len(pending):
        return 0
    sampled = np.random.default_rng(0).permutation(pending)[:HEADERS_PER_PART]
    paths = map(os.fsdecode, part.column("path").take(sampled).to_pylist())
    sizes = list(map(size_in_header, files.overlapped(start_of, paths)))
    pixels = [int(resized_hw(size, img_size).prod()) for size in sizes if size] or [img_size**2]
    return 3 * len(pending) * sum(pixels) // len(pixels)


def plan_build(unordered: Iterable[Survey], job: Job) -> list[Deal]:
    surveys = in_order(unordered, lambda survey: survey.part.number)
    _refuse_unstated_keypoints(surveys)
    tallies, first = by_split((survey.part.split, survey.tally) for survey in surveys), surveys[0].part
    if job.mode != "check" and (reason := failure(tallies, first.findings, first.names, job.settings)):
        raise DataError(reason)
    pending, raw_bytes = sum(survey.pending for survey in surveys), sum(survey.pending_bytes for survey in surveys)
    if pending and job.mode == "build":
        _require_space(job, pending, raw_bytes)
    job.monitor.expect("images", 0 if job.mode == "dry-run" else pending)
    return list(_deals(surveys, first.names or _names_from_labels(surveys, job), job))


def _names_from_labels(surveys: list[Survey], job: Job) -> list[str]:
    named = sorted(renamed((name for survey in surveys for name in survey.names_in_use), job.settings))
    return named + [f"class{n}" for n in range(len(named), max(survey.highest_class for survey in surveys) + 1)]


def _refuse_unstated_keypoints(surveys: list[Survey]) -> None:
    """One row can be either. A whole dataset of rows of one length that all read as poses is no coincidence."""
    lengths = set().union(*(survey.polygon_lengths for survey in surveys))
    if len(lengths) == 1 and sum(s.could_be_pose for s in surveys) >= 0.8 * sum(s.polygons for s in surveys):
        values = lengths.pop() - 4
        shapes = " or ".join(f"{values // dims},{dims}" for dims in (2, 3) if values % dims == 0)
        raise DataError(
            f"The label rows of {values + 5} columns look like boxes with keypoints, but could be polygons. "
            f"Pass --kpt-shape {shapes} for keypoints, or --kpt-shape none for polygons."
        )


def _require_space(job: Job, images: int, raw_bytes: int) -> None:
    encoded_bytes = raw_bytes / JPEG_COMPRESSION
    needed, free = raw_bytes if job.settings.pixels == "npy" else encoded_bytes, ""
    if not files.is_remote(job.cache):
        free = byte_size(space := shutil.disk_usage(job.cache).free)
        if needed > space:
            smaller = f"With --pixels jpeg they need about {byte_size(encoded_bytes)}. " * (needed > encoded_bytes)
            raise CacheError(
                f"{counted(images, 'image')} need about {byte_size(needed)}, but {job.cache} has {free} free. "
                f"{smaller}Free some space, choose another disk, or lower --img-size."
            )
    job.monitor.say(f"Decoding {counted(images, 'image')} into about {byte_size(needed)}{free and f' ({free} free)'}.")


def _deals(surveys: list[Survey], names: list[str], job: Job) -> Iterator[Deal]:
    """Local workers get the shards in turn and never swap, so each gets as many, of one size."""
    first_shard, workers, pixels = 0, job.workers, job.settings.pixels
    raw_per_shard = SHARD_BYTES[pixels] * (JPEG_COMPRESSION if pixels == "jpeg" else 1)
    for _, group in itertools.groupby(surveys, lambda survey: survey.part.split):
        split = list(group)
        images, size = sum(survey.pending for survey in split), sum(survey.pending_bytes for survey in split)
        wanted = min(max(size / raw_per_shard, images / SHARD_IMAGES), MAX_NEW_SHARDS)
        shard_count, dealt = max(min(math.ceil(wanted / workers) * workers, images), 1), 0
        for survey in split:
            yield Deal(replace(survey.part, names=names, decoded=survey.pending), first_shard, shard_count, dealt)
            dealt += survey.pending
        first_shard += shard_count


def deal_images(deal: Deal, job: Job) -> list[tuple[int, list[PendingImage]]]:
    """By shard. Each gets an even sample of the split, however the source is sorted, and as many bytes to decode."""
    if job.mode == "dry-run" or not deal.part.decoded:
        return []
    part, shards = restore(deal.part, job), dict[int, list[PendingImage]]()
    paths, rows = part.column("path").to_pylist(), np.random.default_rng(part.number).permutation(part.pending("image"))
    sizes = part.numbers("file_bytes")
    rows = rows[np.argsort(sizes[rows], kind="stable")]
    for turn, row in enumerate(rows.tolist(), deal.dealt):
        shards.setdefault(deal.first_shard + turn % deal.shard_count, []).append(
            PendingImage(part.number, row, paths[row], int(sizes[row]))
        )
    return list(shards.items())
