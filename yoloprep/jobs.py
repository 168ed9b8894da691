"""The jobs that users start."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from yoloprep.building.job import Job
from yoloprep.building.monitor import Monitor
from yoloprep.building.reuse.losses import loss_message
from yoloprep.cache.inventory import SCRATCH, remove_temporary_files
from yoloprep.cache.locks import writing
from yoloprep.cache.manifest import UnreadableManifest, read_manifest
from yoloprep.cache.summary import info
from yoloprep.errors import TEMPORARY_PREFIX, CacheError, StorageError, UsageError, explained, require_whole
from yoloprep.formats import require_format
from yoloprep.settings import Names, PathLike, Settings, Sources, paths_of
from yoloprep.storage import pathnames
from yoloprep.storage.machine import usable_cores
from yoloprep.support.keywords import public
from yoloprep.support.opencv import require_opencv
from yoloprep.transforms.quiet import quiet_beam
from yoloprep.transforms.runner_names import DATAFLOW_RUNNER, LOCAL_RUNNER, full_runner_name

CLUSTER_WORKERS = 64  # a split is dealt into a multiple of this many shards, if it has the images
MAX_WORKERS = 4096

Graph = Callable[[Any, Job], Any]


@public()
def build(
    source: Sources,
    cache: PathLike,
    *,
    train: Sources = None,
    val: Sources = None,
    test: Sources = None,
    images: PathLike | None = None,
    labels: PathLike | None = None,
    label_format: str | None = None,
    img_size: int = Settings.img_size,
    resize: str = Settings.resize,
    pixels: str = Settings.pixels,
    jpeg_quality: int = Settings.jpeg_quality,
    batch_size: int = Settings.batch_size,
    stride: int = Settings.stride,
    max_megapixels: float = Settings.max_megapixels,
    bit_depth: int | None = None,
    value_range: str | Sequence[float] | None = None,
    channels: int | None = None,
    tile: int | None = None,
    tile_overlap: float = Settings.tile_overlap,
    empty_tiles: float = Settings.empty_tiles,
    tile_seed: int = Settings.tile_seed,
    every: int = Settings.every,
    first_frame: int | None = None,
    task: str | None = None,
    names: Names = None,
    label_units: str = Settings.label_units,
    labels_drawn_on: str | None = None,
    kpt_shape: str | Sequence[int] | None = None,
    first_class: int = Settings.first_class,
    remap: str | Mapping[Any, Any] | None = None,
    strict: bool = False,
    max_rejected: str | float | None = None,
    workers: int | None = None,
    force: bool = False,
    dry_run: bool = False,
    runner: str = LOCAL_RUNNER,
    beam_options: Sequence[str] = (),
    wait: bool = True,
    graph: Graph | None = None,
    monitor: Monitor | None = None,
) -> dict[str, Any]:
    """Verify a dataset, and bring its cache up to date. Only what has changed is done again.

    Args:
        source: A data.yaml, a dataset folder, a list or an annotation file. Several are joined by class name. It
            may be None if `train` is given.
        cache: A new folder or an existing cache, local or a gs:// or s3:// URL.
        train, val, test: A source, or several, in place of that split of `source`.
        images: The folder of the images that an annotation file names.
        labels: The folder of the label files, if it is not found.
        label_format: Which labels to read, if there are several kinds.
        img_size: The long side of the stored images, in pixels.
        resize: "linear", as inference does; "area", which is anti-aliased; or "stretch", for `keep_aspect=False`.
        pixels: "npy", the fastest to train on, or "jpeg", a fifth of the size.
        jpeg_quality: For the images that `pixels="jpeg"` has to encode.
        batch_size, stride: Of the stored rect shapes.
        max_megapixels: Larger images are rejected.
        bit_depth: The bits in use in all 16-bit images.
        value_range: The 16-bit or floating-point values that become 0 and 255. By default, taken from the data.
        channels: 1 for grey, or a count of bands. By default, what the YAML says, or 3.
        tile, tile_overlap: Cut each image into tiles of this side, which overlap by this share or these pixels.
        empty_tiles, tile_seed: The share of the tiles with no object that train keeps, and the seed that draws them.
        every: Take every Nth frame of a video.
        first_frame: 0 or 1: the number that labels give a video's first frame, where they leave it in doubt.
        task: "detect", "segment", "pose" or "obb", to verify the labels for. By default, what they show.
        names: The class names: a list, "cat,dog", or a file.
        label_units: "normalized" or "pixels", for YOLO text.
        labels_drawn_on: "upright" or "stored": how the labelling tool showed photos that EXIF turns.
        kpt_shape: The keypoints in a YOLO row, such as (17, 3), or "none".
        first_class: The number that the labels give their first class.
        remap: Such as {3: 1, "van": "car", "dog": None}, or "3=1,van=car,dog=drop".
        strict: Fail on any warning or error.
        max_rejected: Fail past this many rejected images in a split: 20, or "2%".
        workers: How many images are worked on at once. By default, one for each usable core.
        force: Reuse nothing.
        dry_run: Only say what would change.
        runner, beam_options: A Beam runner's name, and its options.
        wait: With False, leave a Dataflow job running.
        graph: `graph(pipeline, job)`, in place of the usual chain of `yoloprep.transforms.steps`.
        monitor: An object that is told of the build's progress and warnings.

    Returns:
        What `info` does, with `changes`, `changed_options`, `relabelled_by_options`, `losses` and `reclaimable_bytes`.
        A dry run returns the first four of those, and `current`. A job that is not waited for returns an empty dict.

    Example:
        >>> yoloprep.build("data.yaml", "cache", img_size=640)["splits"]["train"]["images"]
    """
    settings = Settings(
        train=train,
        val=val,
        test=test,
        images=images,
        labels=labels,
        label_format=label_format,
        img_size=img_size,
        resize=resize,
        pixels=pixels,
        jpeg_quality=jpeg_quality,
        batch_size=batch_size,
        stride=stride,
        max_megapixels=max_megapixels,
        bit_depth=bit_depth,
        value_range=value_range,
        channels=channels,
        tile=tile,
        tile_overlap=tile_overlap,
        empty_tiles=empty_tiles,
        tile_seed=tile_seed,
        every=every,
        first_frame=first_frame,
        task=task,
        names=names,
        label_units=label_units,
        labels_drawn_on=labels_drawn_on,
        kpt_shape=kpt_shape,
        first_class=first_class,
        remap=remap,
        strict=strict,
        max_rejected=max_rejected,
    )
    runner = full_runner_name(runner)
    monitor = monitor or Monitor()
    with _new_job(source, workers, settings) as job:
        job = replace(job, cache=pathnames.absolute(cache), force=force, custom_graph=graph is not None)
        if dry_run:
            result = _run_here(graph, replace(job, mode="dry-run"), monitor)  # it decodes nothing, so needs no cluster
        else:
            job = replace(job, mode="build")
            if runner != LOCAL_RUNNER:
                job = replace(job, scratch=f"{job.cache}/{SCRATCH}/{job.run_id}", workers=workers or CLUSTER_WORKERS)
            result = _run_build(graph, job, runner, beam_options, monitor, wait)
    if result.get("losses"):
        monitor.warn(loss_message(result["losses"], "Until you run yoloprep clean, what comes back needs no decoding."))
    return result


@public(forwards_to=build, without=("source",))
def rebuild(cache: PathLike, **changes: Any) -> dict[str, Any]:
    """Build a cache again, from the source and with the options that its last build had.

    Args:
        cache: An existing cache.
        **changes: Any keywords of `build`. Those that are left out keep their recorded values, not their defaults.

    Returns:
        What `build` does.

    Example:
        >>> yoloprep.rebuild("cache")["changes"]["relabelled"]
    """
    with explained():
        recipe = read_manifest(pathnames.absolute(cache)).recipe
    if recipe is None:
        raise CacheError(
            f"{cache} does not record how it was built. Run yoloprep build with its source and options once."
        )
    if any(map(pathnames.is_of_another_system, recipe.sources)):
        raise UsageError(
            f"{cache} was built on Windows, from {recipe.sources[0]}. Run yoloprep build with its path here."
        )
    if recipe.custom_graph and not changes.get("graph"):
        raise UsageError(f"{cache} was built with a pipeline of its own. Run that again, or pass it as graph=.")
    try:
        recorded = Settings(**recipe.options).as_options()
    except (TypeError, ValueError, AttributeError) as error:
        raise CacheError(f"{cache} records options that this yoloprep does not have ({error}). Upgrade it.") from None
    return build(recipe.sources, cache, **recorded | changes)


@public(forwards_to=Settings)
def check(
    source: Sources,
    *,
    workers: int | None = None,
    details: bool = True,
    monitor: Monitor | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Verify a dataset as `build` does, and keep nothing.

    Args:
        source, workers, monitor: As for `build`.
        details: List every finding.
        **settings: The keywords of `build` that say how to read and judge the dataset.

    Returns:
        What `info` would of its cache, with `ok`, whether the build would pass, and `failure`, the reason why not.

    Example:
        >>> yoloprep.check("data.yaml", strict=True)["ok"]
    """
    with checked_into_scratch(source, Settings(**settings), workers, monitor) as (scratch, verdict):
        summary = info(scratch, details)
    del summary["bytes"]
    return verdict | summary


@contextlib.contextmanager
def checked_into_scratch(
    source: Sources, settings: Settings, workers: int | None, monitor: Monitor | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """A temporary cache with an index but no pixels, and the verdict."""
    with _new_job(source, workers, settings) as job:
        yield job.scratch, _run_here(None, job, monitor or Monitor())


@contextlib.contextmanager
def _new_job(source: Sources, workers: int | None, settings: Settings) -> Iterator[Job]:
    """A check, until it is told more."""
    settings = settings.normalised()
    if not (source or settings.train or settings.val or settings.test):
        raise UsageError("Give a source, or --train.")
    if settings.label_format:
        require_format(settings.label_format)
    require_opencv()
    workers = usable_cores() if workers is None else workers
    require_whole("workers", workers, 1, MAX_WORKERS)
    with explained(), quiet_beam(), tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX) as temporary:
        scratch = pathnames.absolute(temporary)
        yield Job(
            [pathnames.absolute(path) for path in paths_of(source)],
            cache=scratch,
            scratch=scratch,
            settings=settings,
            workers=workers,
            mode="check",
        )


def _run_here(graph: Graph | None, job: Job, monitor: Monitor) -> dict[str, Any]:
    from yoloprep.transforms import runners  # Beam takes a second to import, so mistakes are found first

    runners.run_locally(graph, job, (), monitor)
    return job.outcome()


def _run_build(
    graph: Graph | None, job: Job, runner: str, beam_options: Sequence[str], monitor: Monitor, wait: bool
) -> dict[str, Any]:
    from yoloprep.transforms import dataflow, runners

    if runner == DATAFLOW_RUNNER:
        dataflow.refuse_early(job, beam_options)
    with writing(job.cache):
        with contextlib.suppress(UnreadableManifest):
            read_manifest(job.cache)  # refuses a newer format
        remove_temporary_files(job.cache)
        if runner == LOCAL_RUNNER:
            runners.run_locally(graph, job, beam_options, monitor)
        elif not runners.run_elsewhere(graph, job, runner, beam_options, monitor, wait):
            return {}
        result = info(job.cache) | job.outcome()
        with contextlib.suppress(StorageError):  # the next build will
            remove_temporary_files(job.cache)
        return result
