"""Noticing that resizing leaves too little of the objects."""

from collections import Counter

import numpy as np
import pyarrow as pa

from yoloprep.findings import Finding
from yoloprep.geometry.sizes import TINY_BOX_PX
from yoloprep.settings import Settings
from yoloprep.support.ragged import lengths_of, owners_from

SIZE_STEP = 160  # suggested sizes are multiples of this
LARGEST_SUGGESTED = 1920  # past this, tiles are the only way
FEWEST = 10
LEAST_SHARE = 0.1  # of all the boxes
RESCUED_SHARE = 0.9


def sizes_needed(index: pa.Table, settings: Settings) -> Counter[int]:
    """For the boxes that only resizing makes tiny: how many need each size to stay whole."""
    by_image = index["boxes_xyxy"].combine_chunks()
    boxes = np.asarray(by_image.flatten().flatten()).reshape(-1, 4)
    files_wh = np.column_stack([index[f"original_{side}"].fill_null(1) for side in ("width", "height")])
    files_wh = files_wh[owners_from(lengths_of(by_image))]
    shares_wh = boxes[:, 2:] - boxes[:, :2]
    sides_px = (shares_wh * files_wh).min(axis=1)
    shares_of_the_size = shares_wh.min(axis=1) if settings.stretches() else sides_px / files_wh.max(axis=1)
    needed = TINY_BOX_PX / shares_of_the_size
    shrunk = needed[(needed > settings.img_size) & (sides_px >= TINY_BOX_PX)]
    return Counter((np.ceil(shrunk / SIZE_STEP).astype(int) * SIZE_STEP).tolist())


def small_box_findings(needed: Counter[int], box_count: int, place: str, settings: Settings) -> list[Finding]:
    count = needed.total()
    if count < max(FEWEST, LEAST_SHARE * box_count):
        return []
    sizes = sorted(needed)
    size = sizes[np.searchsorted(np.cumsum([needed[each] for each in sizes]), RESCUED_SHARE * count)]
    remedies = [f"--img-size {size}"] if size <= LARGEST_SUGGESTED else []
    remedies.append(f"--tile {settings.img_size}")
    problem = f"{count:,} of {box_count:,} boxes at {settings.img_size} px"
    return [Finding("boxes-too-small", problem, ", or ".join(remedies), file=place)]
