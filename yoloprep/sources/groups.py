"""Which images were made from one source, and so must stay on one side of a split."""

import re
from functools import lru_cache

from yoloprep.sources.layout import is_images_folder, split_named

_ROBOFLOW_COPY = re.compile(r"(.+?)\.rf\.[0-9a-zA-Z]+[._]")


def group_of(path: str) -> str | None:
    """Roboflow calls each augmented copy of an image NAME.rf.HASH.jpg. Another set's NAME is another image."""
    if ".rf." not in path:
        return None
    folder, _, name = path.rpartition("/")
    found = _ROBOFLOW_COPY.match(name)
    return f"{without_splits(folder)}/{found[1]}" if found else None


@lru_cache(1024)
def without_splits(folder: str) -> str:
    """The same for all the splits of a set."""
    return "/".join(part for part in folder.split("/") if not (split_named(part) or is_images_folder(part)))
