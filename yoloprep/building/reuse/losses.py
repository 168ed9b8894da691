"""Noticing that a rebuild holds much less than the version before it. A drive may not be mounted."""

from yoloprep.cache.manifest import Manifest
from yoloprep.support.text import counted

TOLERATED_SHARE = 0.1


def describe_losses(old: Manifest | None, new: Manifest) -> list[str]:
    """A sentence for each split that has lost over a tenth of its images or of its boxes."""
    losses = []
    for name, before in old.splits.items() if old else ():
        after = new.splits.get(name)
        images, boxes = (after.images, after.boxes) if after else (0, 0)
        if before.images - images > TOLERATED_SHARE * before.images:
            losses.append(f"{name} has {counted(images, 'image')}, and had {before.images:,} before this build.")
        if before.boxes - boxes > TOLERATED_SHARE * before.boxes:
            losses.append(f"{name} has {counted(boxes, 'box', 'boxes')}, and had {before.boxes:,} before this build.")
    return losses


def loss_message(losses: list[str], advice: str) -> str:
    lines = "".join(f"  {loss}\n" for loss in losses)
    return f"Over a tenth of a split is gone:\n{lines}Check that all of the source is there. {advice}"
