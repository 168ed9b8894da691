"""How many images a second this machine can feed."""

import itertools
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from yoloprep.augment.settings import Augment
from yoloprep.cache.selection import Caches
from yoloprep.storage.machine import usable_cores
from yoloprep.support.keywords import public
from yoloprep.training.creating import create_dataloader
from yoloprep.training.loader import Loader

WARM_UP_BATCHES_PER_THREAD = 4  # they compile the renderer, and use up the threads' head start
DEFAULT_RECIPE = Augment()


@public(forwards_to=create_dataloader, without=("workers",))
def bench(
    cache: Caches,
    split: str = "train",
    seconds: float = 3.0,
    *,
    augment: Augment | None = DEFAULT_RECIPE,
    **options: Any,
) -> Iterator[tuple[int, float]]:
    """Measure how fast this machine can feed a model.

    Args:
        cache, split, augment: As for `create_dataloader`, but the default recipe is on.
        seconds: For each number of threads.
        **options: Other keywords of `create_dataloader`.

    Yields:
        (threads, images a second) for 1, 2, 4... threads, up to the usable cores.

    Example:
        >>> rates = dict(yoloprep.bench("cache", seconds=0.1))
    """
    cores = usable_cores()
    powers_of_two = (2**power for power in range(cores.bit_length()))
    for threads in sorted({*powers_of_two, cores}):
        with closing(create_dataloader(cache, split, augment=augment, workers=threads, **options)) as loader:
            rate = _images_per_second(loader, seconds)
        yield threads, rate


def _images_per_second(loader: Loader, seconds: float) -> float:
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    for _ in range(WARM_UP_BATCHES_PER_THREAD * loader.num_workers):
        next(batches)
    images = 0
    started = time.perf_counter()
    while not images or time.perf_counter() - started < seconds:
        images += len(next(batches).paths)
    return images / (time.perf_counter() - started)
