"""What trainers ask of a loader's `sampler`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sampler:
    """This rank's images in the next epoch, as a DataLoader's sampler would give them."""

    images: Callable[[], np.ndarray]
    set_epoch: Callable[[int], None]

    def __iter__(self) -> Iterator[int]:
        return iter(self.images().tolist())

    def __len__(self) -> int:
        return len(self.images())

    def __bool__(self) -> bool:
        """Without this, a mere `if sampler:` would plan an epoch."""
        return True
